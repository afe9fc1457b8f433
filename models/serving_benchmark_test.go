package models_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

// served loads WEFT_BENCH_MODEL, by default SmolLM2, on WEFT_BENCH_DEVICE, and warms it up.
func served(b *testing.B, opt models.Options) *models.Model {
	opt.Mesh.Device = mesh.Device(os.Getenv("WEFT_BENCH_DEVICE"))
	m, err := models.Load(b.Context(), cmp.Or(os.Getenv("WEFT_BENCH_MODEL"), "HuggingFaceTB/SmolLM2-135M-Instruct"), opt)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, m.Close()) })
	timed(b, m, models.Request{IDs: freshIDs(m, 64), MaxTokens: 4, IgnoreEOS: true})
	return m
}

func freshIDs(m *models.Model, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = rand.IntN(m.Vocabulary())
	}
	return ids
}

func timed(b *testing.B, m *models.Model, r models.Request) (models.Result, time.Duration) {
	began := time.Now()
	result, err := ranktest.Must(m.Generate(b.Context(), r)).Result()
	require.NoError(b, err)
	return result, time.Since(began)
}

func middle[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkSecondTurn times the first token after 2,000, and then after those, a reply of 32 and 24 more.
func BenchmarkSecondTurn(b *testing.B) {
	m := served(b, models.Options{})
	var first, second []time.Duration
	for b.Loop() {
		prompt := freshIDs(m, 2000)
		reply, took := timed(b, m, models.Request{IDs: prompt, MaxTokens: 32, IgnoreEOS: true})
		first = append(first, took-reply.Decode)
		_, took = timed(b, m, models.Request{IDs: slices.Concat(prompt, reply.IDs, freshIDs(m, 24)), MaxTokens: 1})
		second = append(second, took)
	}
	b.ReportMetric(middle(first).Seconds()*1e3, "first-ms")
	b.ReportMetric(middle(second).Seconds()*1e3, "second-ms")
	b.ReportMetric(100*float64(middle(second))/float64(middle(first)), "%")
}

// BenchmarkGaps is a stream's usual gap, and its longest while a prompt of 2,000 tokens is read.
func BenchmarkGaps(b *testing.B) {
	m := served(b, models.Options{})
	var usual, longest, prefill []time.Duration
	for b.Loop() {
		ctx, cancel := context.WithCancel(b.Context())
		stream := ranktest.Must(m.Generate(ctx, models.Request{IDs: freshIDs(m, 16), IgnoreEOS: true}))
		var gaps []time.Duration
		var prompt *models.Stream
		const before = 64
		last := time.Now()
		for range stream.Tokens() {
			gaps, last = append(gaps, time.Since(last)), time.Now()
			if len(gaps) == before {
				prompt = ranktest.Must(m.Generate(ctx, models.Request{IDs: freshIDs(m, 2000), MaxTokens: 1}))
			} else if stats := m.Stats(); prompt != nil && stats.Running+stats.Waiting == 1 && len(gaps) > before+2 {
				break
			}
		}
		// The mean, since a reader that waits for a core finds several tokens at once.
		var quiet time.Duration
		for _, gap := range gaps[1:before] {
			quiet += gap
		}
		usual, longest = append(usual, quiet/(before-1)), append(longest, slices.Max(gaps[before:]))
		prefill = append(prefill, ranktest.Must(prompt.Result()).Prefill)
		cancel()
	}
	b.ReportMetric(middle(usual).Seconds()*1e3, "usual-ms")
	b.ReportMetric(middle(longest).Seconds()*1e3, "longest-ms")
	b.ReportMetric(float64(middle(longest))/float64(middle(usual)), "longest/usual")
	b.ReportMetric(middle(prefill).Seconds()*1e3, "prompt-ms")
}

const passage = `The warp is stretched on the loom before any weaving starts, and it stays under tension until the cloth is cut free. ` +
	`A shuttle then carries the weft from one edge to the other, passing over some threads and under the rest. After each pass the weaver ` +
	`beats the new thread against the last, lifts a different set of threads, and sends the shuttle back. Which threads are lifted decides ` +
	`whether the result is a plain weave, a twill or a satin. Wool forgives an uneven beat, but linen shows every mistake, so a beginner ` +
	`is usually given wool, a narrow loom and a long afternoon.`

// BenchmarkPromptLookup is the speed of decoding with lookup over that without.
func BenchmarkPromptLookup(b *testing.B) {
	plain, lookup := served(b, models.Options{}), served(b, models.Options{PromptLookup: true})
	// The reply is held to 8 ids. In the prompt, any three of those are followed by another id. So there is
	// always a draft, and it is wrong unless the reply happens to repeat more of itself.
	var decoys []int
	only := map[int]float64{}
	for i := range 8 * 8 * 8 {
		decoys, only[1000+i%8] = append(decoys, 1000+i%8, 1000+i/8%8, 1000+i/64, 2000), 1e4
	}
	for _, c := range []struct {
		name    string
		request models.Request
	}{
		{"copying", models.Request{Prompt: "Original:\n" + passage + "\n\nExact copy:\nThe warp is", Raw: true, MaxTokens: 100}},
		{"free", models.Request{Prompt: "Tell me a story.", MaxTokens: 256, Temperature: 1}},
		{"decoys", models.Request{IDs: decoys, MaxTokens: 256, Temperature: 100, Bias: only}},
	} {
		b.Run(c.name, func(b *testing.B) {
			before, r := lookup.Stats(), c.request
			r.IgnoreEOS = true
			var speedUps []float64
			for b.Loop() {
				without, _ := timed(b, plain, r)
				with, _ := timed(b, lookup, r)
				speedUps = append(speedUps, float64(without.Decode)/float64(with.Decode))
			}
			b.ReportMetric(middle(speedUps), "speed/plain")
			b.ReportMetric(float64(lookup.Stats().Drafted-before.Drafted)/float64(b.N), "drafted")
			b.ReportMetric(float64(lookup.Stats().Accepted-before.Accepted)/float64(b.N), "accepted")
		})
	}
}
