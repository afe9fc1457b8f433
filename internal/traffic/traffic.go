// Package traffic has many clients stream from a server at once, and reports what they saw.
package traffic

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Load is a closed loop: each client sends its next request when its last has ended.
type Load struct {
	Clients, Requests       int
	PromptTokens, MaxTokens int
	// Seed decides the prompts. A server that has seen it before may have them cached.
	Seed uint64
}

// A Sender makes one request, and calls arrived for each part of the reply as it comes.
type Sender func(ctx context.Context, prompt []int, maxTokens int, arrived func()) (Usage, error)

// Usage counts tokens. A server that does not say leaves it zero.
type Usage struct{ Prompt, Cached, Output int }

// Report is a load's outcome.
type Report struct {
	Clients      int     `json:"clients"`
	Requests     int     `json:"requests"`
	Seconds      float64 `json:"seconds"`
	PromptTokens int     `json:"prompt_tokens"`
	CachedTokens int     `json:"cached_tokens"`
	OutputTokens int     `json:"output_tokens"`
	// The rates are over the whole run, prompts and all.
	RequestRate float64     `json:"requests_per_s"`
	OutputRate  float64     `json:"output_tokens_per_s"`
	FirstToken  Percentiles `json:"first_token_ms"`
	Gap         Percentiles `json:"gap_ms"`
}

func (r Report) String() string {
	return fmt.Sprintf("%d requests from %d clients in %.2f s: %d prompt tokens, of which %d were cached, and %d output tokens\n"+
		"throughput   %.1f output tokens/s, %.2f requests/s\nfirst token  %v\ngap          %v",
		r.Requests, r.Clients, r.Seconds, r.PromptTokens, r.CachedTokens, r.OutputTokens, r.OutputRate, r.RequestRate, r.FirstToken, r.Gap)
}

// Percentiles are in milliseconds, by the nearest rank. Those of nothing are 0.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

func (p Percentiles) String() string {
	return fmt.Sprintf("p50 %.1f ms, p90 %.1f ms, p99 %.1f ms, max %.1f ms", p.P50, p.P90, p.P99, p.Max)
}

func percentiles(times []time.Duration) Percentiles {
	if len(times) == 0 {
		return Percentiles{}
	}
	slices.Sort(times)
	at := func(percent int) float64 {
		return float64(times[int(math.Ceil(float64(percent*len(times))/100))-1]) / float64(time.Millisecond)
	}
	return Percentiles{at(50), at(90), at(99), at(100)}
}

// A prompt's ids are in every vocabulary, and past the control tokens that start some.
const firstID, idCount = 32, 224

func (l Load) prompt(request int) []int {
	rng, ids := rand.New(rand.NewPCG(l.Seed, uint64(request))), make([]int, l.PromptTokens)
	for i := range ids {
		ids[i] = firstID + rng.IntN(idCount)
	}
	return ids
}

// Run stops at the first request that fails, since a rate without it would flatter the server.
func (l Load) Run(ctx context.Context, send Sender) (Report, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		report       = Report{Clients: min(l.Clients, l.Requests), Requests: l.Requests}
		firsts, gaps []time.Duration
		mu           sync.Mutex
		taken        atomic.Int64
		clients      sync.WaitGroup
	)
	start := time.Now()
	for range report.Clients {
		clients.Go(func() {
			for request := int(taken.Add(1)); request <= l.Requests && ctx.Err() == nil; request = int(taken.Add(1)) {
				var waits []time.Duration
				prompt := l.prompt(request)
				last := time.Now()
				usage, err := send(ctx, prompt, l.MaxTokens, func() {
					now := time.Now()
					waits, last = append(waits, now.Sub(last)), now
				})
				if err != nil {
					fail(fmt.Errorf("request %d: %w", request, err))
					return
				}
				if usage.Output == 0 {
					usage.Output = len(waits)
				}
				mu.Lock()
				report.PromptTokens += usage.Prompt
				report.CachedTokens += usage.Cached
				report.OutputTokens += usage.Output
				if len(waits) > 0 {
					firsts, gaps = append(firsts, waits[0]), append(gaps, waits[1:]...)
				}
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	report.Seconds = max(time.Since(start), 1).Seconds()
	report.RequestRate, report.OutputRate = float64(l.Requests)/report.Seconds, float64(report.OutputTokens)/report.Seconds
	report.FirstToken, report.Gap = percentiles(firsts), percentiles(gaps)
	return report, context.Cause(ctx)
}
