// Package speed times prefill and decode, in one way for every back end.
package speed

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weft/weft/models"
)

// Rates is in tokens a second.
type Rates struct {
	Prefill float64 `json:"prefill_tokens_per_s"`
	Decode  float64 `json:"decode_tokens_per_s"`
}

func (r Rates) String() string {
	return fmt.Sprintf("prefill %.1f tokens/s, decode %.1f tokens/s", r.Prefill, r.Decode)
}

// Of is the rates of one request.
func Of(r models.Result) Rates {
	return Rates{rate(len(r.PromptIDs), r.Prefill), rate(len(r.IDs)-1, r.Decode)}
}

// rate is 0 if no time has passed, since JSON has no NaN.
func rate(tokens int, d time.Duration) float64 {
	if d <= 0 {
		return 0
	}
	return float64(tokens) / d.Seconds()
}

// Batch is requests with random prompts, all sent at once. None finds its prefix in a cache.
type Batch struct {
	Requests, PromptTokens, MaxTokens int
	// Sampling has their sampling settings. Their seeds count up from its own.
	Sampling models.Request
}

// Measure runs the batch. Prefill lasts until every request has its first token,
// and decode counts the tokens that come after that.
func (b Batch) Measure(ctx context.Context, m *models.Model, rng *rand.Rand) (Rates, error) {
	requests := make([]models.Request, b.Requests)
	for i := range requests {
		r := b.Sampling
		r.IDs, r.MaxTokens, r.IgnoreEOS, r.Seed = make([]int, b.PromptTokens), b.MaxTokens, true, r.Seed+uint64(i)
		r.CacheSalt = strconv.FormatUint(rand.Uint64(), 36) // not from rng, which a caller may seed alike again
		requests[i] = r
		for t := range requests[i].IDs {
			requests[i].IDs[t] = rng.IntN(m.Vocabulary())
		}
	}
	timings, errs := make([]requestTiming, b.Requests), make([]error, b.Requests)
	var callers sync.WaitGroup
	start := time.Now()
	for i, request := range requests {
		callers.Go(func() { timings[i], errs[i] = timeRequest(ctx, m, request, start) })
	}
	callers.Wait()
	if err := cmp.Or(errs...); err != nil {
		return Rates{}, err
	}
	return batchRates(b.Requests*b.PromptTokens, timings), nil
}

type requestTiming struct {
	arrivals []time.Duration // when its caller read each token
	decode   time.Duration   // from its first token to its last, by the model's own clock
}

func timeRequest(ctx context.Context, m *models.Model, r models.Request, start time.Time) (t requestTiming, err error) {
	stream, err := m.Generate(ctx, r)
	if err != nil {
		return t, err
	}
	for range stream.Tokens() {
		t.arrivals = append(t.arrivals, time.Since(start))
	}
	result, err := stream.Result()
	if err == nil && len(t.arrivals) != r.MaxTokens {
		err = fmt.Errorf("a request ended after %d of its %d tokens", len(t.arrivals), r.MaxTokens)
	}
	t.decode = result.Decode
	return t, err
}

// batchRates does not take the end of prefill from the first tokens' arrivals.
// While the ranks hold every core a caller reads late, which would shorten the
// decode. It counts back from the end, when the cores are free, by the shortest
// decode: that of the last request to begin, which no prompt slowed.
func batchRates(promptTokens int, timings []requestTiming) Rates {
	steps := len(timings[0].arrivals) - 1
	end, decode := time.Duration(0), timings[0].decode
	for _, t := range timings {
		end, decode = max(end, t.arrivals[steps]), min(decode, t.decode)
	}
	prefilled, decoded := end-decode, 0
	for _, t := range timings {
		before, _ := slices.BinarySearch(t.arrivals[1:], prefilled+1)
		decoded += steps - before
	}
	return Rates{rate(promptTokens, prefilled), rate(max(decoded, steps), decode)}
}
