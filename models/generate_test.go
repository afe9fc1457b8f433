package models_test

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

// processed is what transformers gave under some settings; see testdata/sampling.py.
type processed struct {
	Request       models.Request
	IDs           []int
	LogProbs      []models.Likelihood
	Probabilities map[int]float64
}

func processedCases(t *testing.T) (greedy, sampled []processed) {
	data, err := os.ReadFile(folder("sampling.json"))
	require.NoError(t, err)
	var all []processed
	require.NoError(t, json.Unmarshal(data, &all))
	for _, c := range all {
		c.Request.IDs, c.Request.MaxTokens, c.Request.IgnoreEOS = expected(t, "llama").PromptIDs, max(len(c.IDs), 1), true
		if c.LogProbs != nil {
			c.Request.LogProbs, c.Request.TopLogProbs = true, 5
		}
		if c.IDs != nil {
			greedy = append(greedy, c)
		} else {
			sampled = append(sampled, c)
		}
	}
	require.NotEmpty(t, greedy)
	require.NotEmpty(t, sampled)
	return greedy, sampled
}

func asLikely(t *testing.T, want, got []models.Likelihood) {
	t.Helper()
	require.Len(t, got, len(want))
	for i, l := range want {
		require.InDelta(t, l.LogProb, got[i].LogProb, exact)
		require.Len(t, got[i].Top, len(l.Top))
		for n, c := range l.Top {
			require.Equal(t, c.ID, got[i].Top[n].ID)
			require.InDelta(t, c.LogProb, got[i].Top[n].LogProb, exact)
		}
	}
}

// processesAsTransformers runs the greedy cases side by side, and each bias again as a hook.
func processesAsTransformers(t *testing.T, m *models.Model) {
	cases, _ := processedCases(t)
	for _, c := range cases {
		if bias := c.Request.Bias; bias != nil && c.Request.RepetitionPenalty == 0 {
			c.Request.Bias, c.Request.Hook = nil, func(_ []int, logits []float32) {
				for id, add := range bias {
					logits[id] += float32(add)
				}
			}
			cases = append(cases, c)
		}
	}
	var streams []*models.Stream
	for _, c := range cases {
		streams = append(streams, start(t.Context(), t, m, c.Request))
	}
	for i, c := range cases {
		got, err := streams[i].Result()
		require.NoError(t, err)
		require.Equal(t, c.IDs, got.IDs, "case %d", i)
		if asLikely(t, c.LogProbs, got.LogProbs); c.LogProbs == nil {
			continue
		}
		scores, err := m.ScoreTop(t.Context(), models.Input{IDs: slices.Concat(got.PromptIDs, got.IDs)}, 5)
		require.NoError(t, err)
		require.Empty(t, scores.Top[0])
		var echoed []models.Likelihood
		for at := len(got.PromptIDs); at < len(scores.IDs); at++ {
			echoed = append(echoed, models.Likelihood{LogProb: scores.LogProbs[at], Top: scores.Top[at]})
		}
		asLikely(t, c.LogProbs, echoed)
	}
}

func TestPenaltiesBiasAndLogProbsMatchTransformers(t *testing.T) {
	ranktest.Configs(t, []mesh.Shape{{1}, {3}, {2, 2}}, func(t *testing.T, config mesh.Config) {
		opt := inFloat32(config)
		processesAsTransformers(t, load(t, folder("llama"), opt))
		opt.PromptLookup, opt.DraftModel = true, folder("llama")
		m := load(t, folder("llama"), opt)
		processesAsTransformers(t, m)
		require.Positive(t, m.Stats().Accepted)
		require.Greater(t, m.Stats().Drafted, m.Stats().Accepted)
	})
}

func TestProcessesPenalizeAndHook(t *testing.T) {
	ranktest.Processes(t, []mesh.Shape{{2}}, func(t *testing.T, config mesh.Config) {
		if m := load(t, folder("llama"), inFloat32(config)); m.Leads() {
			processesAsTransformers(t, m)
		}
	})
}

func samples(t *testing.T, m *models.Model, r models.Request, n int) (results []models.Result) {
	t.Helper()
	streams, err := m.Samples(t.Context(), r, n)
	require.NoError(t, err)
	require.Len(t, streams, n)
	for _, stream := range streams {
		result, err := stream.Result()
		require.NoError(t, err)
		results = append(results, result)
	}
	return results
}

// Each count is allowed five standard deviations, and a token that is cut off none.
func TestSamplesFollowTheProcessorsOfTransformers(t *testing.T) {
	const seeds, draws = 8, 8 * models.MaxSamples
	_, cases := processedCases(t)
	ranktest.Configs(t, []mesh.Shape{{2}}, func(t *testing.T, config mesh.Config) {
		m := load(t, folder("llama"), inFloat32(config))
		for _, c := range cases {
			counts := make([]float64, m.Vocabulary())
			for c.Request.Seed = range uint64(seeds) {
				for _, got := range samples(t, m, c.Request, models.MaxSamples) {
					counts[got.IDs[0]]++
				}
			}
			for id, count := range counts {
				p := c.Probabilities[id]
				require.InDelta(t, draws*p, count, 5*math.Sqrt(draws*p*(1-p)), "token %d", id)
			}
		}
	})
}

func TestSamplesDifferAndRepeat(t *testing.T) {
	m := load(t, folder("llama"), models.Options{})
	r := models.Request{IDs: []int{5, 6}, MaxTokens: 12, IgnoreEOS: true, Temperature: 1, FrequencyPenalty: 1, Seed: 7}
	first, again := samples(t, m, r, 5), samples(t, m, r, 3)
	require.Equal(t, generate(t, m, r).IDs, first[0].IDs)
	for i, got := range first {
		require.Equal(t, i, slices.IndexFunc(first, func(other models.Result) bool { return slices.Equal(other.IDs, got.IDs) }))
	}
	for i, got := range again {
		require.Equal(t, first[i].IDs, got.IDs)
	}
}

func TestPreemptionChangesNoPenalty(t *testing.T) {
	r := models.Request{IDs: []int{5, 6}, MaxTokens: 100, IgnoreEOS: true, Temperature: 1, RepetitionPenalty: 1.3, FrequencyPenalty: 1, LogProbs: true}
	tight := load(t, folder("llama"), models.Options{CacheTokens: 256})
	want := samples(t, load(t, folder("llama"), models.Options{}), r, 4)
	for i, got := range samples(t, tight, r, 4) {
		require.Equal(t, want[i].IDs, got.IDs)
		require.Equal(t, want[i].LogProbs, got.LogProbs)
	}
	require.Positive(t, tight.Stats().Preemptions)
}

func TestExactLogProbsIgnoreRanksAndAreThoseOfScore(t *testing.T) {
	r := models.Request{IDs: []int{5, 6}, MaxTokens: 8, IgnoreEOS: true, Temperature: 1, RepetitionPenalty: 1.2, LogProbs: true, TopLogProbs: 3}
	m := load(t, folder("llama"), inExactMode(3))
	got := generate(t, m, r)
	require.Equal(t, generate(t, load(t, folder("llama"), onOneThread(dtype.F32)), r).LogProbs, got.LogProbs)
	for i, logProb := range score(t, m, models.Input{IDs: slices.Concat(r.IDs, got.IDs)}).LogProbs[2:] {
		require.Equal(t, math.Float32bits(logProb), math.Float32bits(got.LogProbs[i].LogProb))
	}
}

func TestAStopIDEndsTheTextBeforeIt(t *testing.T) {
	m, want := load(t, folder("llama"), models.Options{}), expected(t, "llama")
	r := want.greedy()
	r.MaxTokens = 5
	before := generate(t, m, r)
	r.MaxTokens, r.StopIDs = 6, []int{7, want.GreedyIDs[5]}
	got := generate(t, m, r)
	require.Equal(t, want.GreedyIDs[:6], got.IDs)
	require.Equal(t, before.Text, got.Text)
	require.Equal(t, models.FinishStop, got.Finish)
}

func TestAHookSeesEachPrefixOnceAndHarmsOnlyItsOwnRequest(t *testing.T) {
	want := expected(t, "llama")
	ranktest.Configs(t, []mesh.Shape{{2}}, func(t *testing.T, config mesh.Config) {
		m, watched := load(t, folder("llama"), inFloat32(config)), want.greedy()
		var seen [][]int
		watched.Hook = func(ids []int, _ []float32) {
			seen = append(seen, slices.Clone(ids))
			clear(ids)
		}
		bystander := start(t.Context(), t, m, watched)
		for text, harm := range map[string]func([]float32){
			"the hook panicked: ouch":      func([]float32) { panic("ouch") },
			"index out of range":           func(logits []float32) { logits[m.Vocabulary()] = 0 },
			"the hook ended its goroutine": func([]float32) { runtime.Goexit() },
			"hook may have made them so":   func(logits []float32) { logits[3] = float32(math.NaN()) },
			"forbids every token":          func(logits []float32) { copy(logits, slices.Repeat([]float32{float32(math.Inf(-1))}, len(logits))) },
		} {
			r := want.greedy()
			r.Hook = func(ids []int, logits []float32) {
				if len(ids) == len(r.IDs)+2 {
					harm(logits)
				}
			}
			got, err := start(t.Context(), t, m, r).Result()
			require.ErrorContains(t, err, text)
			require.Equal(t, want.GreedyIDs[:2], got.IDs)
		}
		require.Equal(t, want.GreedyIDs, ranktest.Must(bystander.Result()).IDs)
		require.Len(t, seen, len(want.GreedyIDs))
		for i, ids := range seen {
			require.Equal(t, slices.Concat(want.PromptIDs, want.GreedyIDs[:i]), ids)
		}
	})
}

func TestErrorsNameTheirField(t *testing.T) {
	m, ctx := load(t, folder("gpt2"), models.Options{}), t.Context()
	blames := func(field string, err error) {
		t.Helper()
		var bad *models.RequestError
		require.ErrorAs(t, err, &bad)
		require.Equal(t, field, bad.Field, err)
	}
	crowded := map[int]float64{}
	for id := range models.MaxBias + 1 {
		crowded[id] = 1
	}
	for field, requests := range map[string][]models.Request{
		"IDs":               {{Prompt: "a"}},
		"MaxTokens":         {{MaxTokens: -1}},
		"Temperature":       {{Temperature: -1}},
		"TopK":              {{TopK: -1}},
		"TopP":              {{TopP: 2}},
		"MinP":              {{MinP: -0.1}, {MinP: 1.1}, {MinP: math.NaN()}},
		"RepetitionPenalty": {{RepetitionPenalty: -1}, {RepetitionPenalty: 1e-40}, {RepetitionPenalty: math.Inf(1)}, {RepetitionPenalty: math.NaN()}},
		"PresencePenalty":   {{PresencePenalty: math.NaN()}, {PresencePenalty: -1e39}},
		"FrequencyPenalty":  {{FrequencyPenalty: math.Inf(-1)}},
		"TopLogProbs":       {{TopLogProbs: 1}, {LogProbs: true, TopLogProbs: -1}, {LogProbs: true, TopLogProbs: models.MaxTopLogProbs + 1}},
		"StopIDs":           {{StopIDs: []int{-1}}, {StopIDs: []int{1, 257}}, {StopIDs: make([]int, models.MaxStopIDs+1)}},
		"Bias": {
			{Bias: map[int]float64{-1: 1}}, {Bias: map[int]float64{257: 1}}, {Bias: map[int]float64{1: math.Inf(1)}}, {Bias: map[int]float64{1: math.NaN()}}, {Bias: crowded},
		},
	} {
		for _, r := range requests {
			r.IDs = []int{1}
			_, err := m.Generate(ctx, r)
			blames(field, err)
		}
	}
	for _, n := range []int{0, -1, models.MaxSamples + 1} {
		_, err := m.Samples(ctx, models.Request{IDs: []int{1}}, n)
		blames("N", err)
	}
	for field, in := range map[string]models.Input{
		"Text": {Text: "a"}, "Prompt": {Completion: "a"}, "Messages": {Messages: []tokenizer.Message{{Role: "user", Content: "a"}}}, "IDs": {IDs: []int{257}},
	} {
		_, err := m.Score(ctx, in)
		blames(field, err)
	}
	_, err := m.ScoreTop(ctx, models.Input{IDs: []int{1}}, models.MaxTopLogProbs+1)
	blames("TopLogProbs", err)
	_, err = m.Embed(ctx, models.EmbedRequest{Texts: []string{"a"}})
	blames("Texts", err)
	_, err = m.Score(ctx, models.Input{IDs: make([]int, m.Context()+1)})
	require.ErrorIs(t, err, models.ErrTooLong)

	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, err = load(t, folder("llama"), models.Options{}).Embed(ended, models.EmbedRequest{Texts: []string{"a"}})
	require.Equal(t, context.Canceled, err)
}
