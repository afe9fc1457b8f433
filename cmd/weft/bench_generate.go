package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/speed"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

type generateFlags struct {
	sharedFlags
	workloadFlags
	sampling      models.Request
	runs          int
	randomWeights bool
}

func benchGenerateCommand() *cobra.Command {
	var f generateFlags
	c := &cobra.Command{
		Use:   "generate MODEL",
		Short: "Time prefill and decode",
		Long: "Time prefill and decode of random prompts, as the median of some runs after one to warm up.\n" +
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
	registerSampling(c, &f.sampling)
	flags := c.Flags()
	flags.IntVar(&f.runs, "runs", 3, "timed runs")
	flags.BoolVar(&f.randomWeights, "random-weights", false, "make the weights up; needs only config.json")
	return c
}

func (f *generateFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	if err = cmp.Or(err, f.check(c), parseSampling(c, &f.sampling)); err != nil {
		return err
	}
	if f.runs < 1 || f.runs > maxCount {
		return errRuns
	}
	const slack = 64 // a sequence takes whole pages of the cache
	opt.Context, opt.MaxBatch = f.promptTokens+f.maxTokens-1, f.batch
	opt.CacheTokens = f.batch * (opt.Context + slack)
	// No prompt is reused, and all are read at the pace of a lone one, so that the batch decodes together.
	opt.NoPrefixCache, opt.PromptChunk = true, engine.PromptChunk(opt.Mesh.Device == mesh.CUDA)
	opt.RandomWeights, opt.Progress = f.randomWeights, downloadBars(c.ErrOrStderr())
	m, err := models.Load(c.Context(), args[0], opt)
	if err != nil {
		return err
	}
	if !m.Leads() {
		return m.Close() // which serves rank 0 until it is done
	}
	defer m.Close()

	batch := speed.Batch{Requests: f.batch, PromptTokens: f.promptTokens, MaxTokens: f.maxTokens, Sampling: f.sampling}
	var prefill, decode []float64
	for run := range f.runs + 1 {
		s, err := batch.Measure(c.Context(), m, rand.New(rand.NewPCG(uint64(run), 0)))
		if err != nil {
			return err
		}
		prefill, decode = append(prefill, s.Prefill), append(decode, s.Decode)
	}
	result := speed.Rates{Prefill: median(prefill[1:]), Decode: median(decode[1:])}
	if f.json {
		return printJSON(c, result)
	}
	_, err = fmt.Fprintln(c.OutOrStdout(), result)
	return err
}
