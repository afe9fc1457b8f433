package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/models"
)

type generateFlags struct {
	sharedFlags
	workloadFlags
	runs          int
	randomWeights bool
}

func benchGenerateCommand() *cobra.Command {
	var f generateFlags
	c := &cobra.Command{
		Use:   "generate MODEL",
		Short: "Time prefill and decode",
		Long: "Time prefill and greedy decode of random prompts, as the median of some runs after one to warm up.\n" +
			"Prefill lasts until every request has its first token. Decode counts the tokens that come after that.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("bench generate takes one model, a folder or a Hugging Face name, but got %d arguments", len(args))
			}
			return nil
		},
		RunE: f.run,
	}
	f.registerForModel(c)
	f.workloadFlags.register(c)
	flags := c.Flags()
	flags.IntVar(&f.runs, "runs", 3, "timed runs")
	flags.BoolVar(&f.randomWeights, "random-weights", false, "make the weights up; needs only config.json")
	return c
}

func (f *generateFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	if err = cmp.Or(err, f.check(c)); err != nil {
		return err
	}
	if f.runs < 1 || f.runs > maxCount {
		return errRuns
	}
	const slack = 64 // a sequence takes whole pages of the cache
	opt.Context, opt.MaxBatch = f.promptTokens+f.maxTokens-1, f.batch
	opt.CacheTokens = f.batch * (opt.Context + slack)
	opt.RandomWeights, opt.Progress = f.randomWeights, downloadBars(c.ErrOrStderr())
	m, err := models.Load(c.Context(), args[0], opt)
	if err != nil {
		return err
	}
	if !m.Leads() {
		return m.Close() // which serves rank 0 until it is done
	}
	defer m.Close()

	var prefill, decode []float64
	for run := range f.runs + 1 {
		s, err := f.measure(c.Context(), m, rand.New(rand.NewPCG(uint64(run), 0)))
		if err != nil {
			return err
		}
		prefill, decode = append(prefill, s.Prefill), append(decode, s.Decode)
	}
	result := speeds{median(prefill[1:]), median(decode[1:])}
	if f.json {
		return printJSON(c, result)
	}
	_, err = fmt.Fprintln(c.OutOrStdout(), result)
	return err
}

// measure times one batch.
func (f *generateFlags) measure(ctx context.Context, m *models.Model, rng *rand.Rand) (speeds, error) {
	requests := make([]models.Request, f.batch)
	for i := range requests {
		requests[i] = models.Request{IDs: make([]int, f.promptTokens), MaxTokens: f.maxTokens, IgnoreEOS: true}
		for t := range requests[i].IDs {
			requests[i].IDs[t] = rng.IntN(m.Vocabulary())
		}
	}
	timings, errs := make([]requestTiming, f.batch), make([]error, f.batch)
	var callers sync.WaitGroup
	start := time.Now()
	for i, request := range requests {
		callers.Go(func() { timings[i], errs[i] = timeRequest(ctx, m, request, start) })
	}
	callers.Wait()
	if err := cmp.Or(errs...); err != nil {
		return speeds{}, err
	}
	return batchSpeeds(f.batch*f.promptTokens, timings), nil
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
	t.decode = result.Decode
	return t, err
}

// batchSpeeds does not take the end of prefill from the first tokens' arrivals.
// While the ranks hold every core a caller reads late, which would shorten the
// decode. It counts back from the end, when the cores are free, by the shortest
// decode: that of the last request to begin, which no prompt slowed.
func batchSpeeds(promptTokens int, timings []requestTiming) speeds {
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
	return speeds{rate(promptTokens, prefilled), rate(max(decoded, steps), decode)}
}
