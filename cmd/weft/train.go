package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/train"
)

type trainFlags struct {
	sharedFlags
	train.Config
	schedule string
	shuffle  bool
}

func trainCommand() *cobra.Command {
	var f trainFlags
	c := &cobra.Command{
		Use:   "train MODEL --data FILE --output DIR",
		Short: "Fine-tune a model, or a LoRA adapter for it",
		Long: "Fine-tune a model, or a LoRA adapter for it. FILE is JSON Lines, and each row has text, messages (of which the\n" +
			"assistant's count), prompt and completion, or input_ids. Ctrl-C saves first, and --resume carries on.",
		RunE: f.run,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || f.Data == "" || f.Output == "" {
				return errors.New("train takes a model, a file and a folder, as in: weft train HuggingFaceTB/SmolLM2-135M --data rows.jsonl --output tuned")
			}
			return nil
		},
	}
	f.register(c)
	f.quant.register(c)
	flags := c.Flags()
	flags.BoolVar(&f.exact, "exact", false, "not supported in training")
	flags.StringVar(&f.Data, "data", "", "the rows to train on: a `FILE` of JSON Lines")
	flags.StringVar(&f.EvalData, "eval-data", "", "a `FILE` of held-out rows, whose loss is taken after the last step")
	flags.IntVar(&f.EvalEvery, "eval-every", 0, "take the held-out loss after every so many steps too")
	flags.IntVar(&f.Context, "context", 0, "the most tokens in a row (default: the model's limit, up to 32768)")
	flags.StringVar(&f.Output, "output", "", "a new or empty `DIR` for the model or adapter, the loss curve and the state to resume from")
	flags.IntVar(&f.SaveEvery, "save-every", 0, "save after every so many steps, and not only at the end")
	flags.BoolVar(&f.Resume, "resume", false, "continue from the last save in --output, on any mesh")
	flags.IntVar(&f.Steps, "steps", 0, "the steps in all, in place of --epochs")
	flags.IntVar(&f.Epochs, "epochs", 0, "the passes over the data in all (default 1)")
	flags.IntVar(&f.Batch, "batch", 8, "the rows in a step, over all replicas")
	flags.IntVar(&f.MicroBatch, "micro-batch", 0, "the most rows that a replica reads at once (default: what fits 2048 tokens, or 8192 on a GPU)")
	flags.BoolVar(&f.shuffle, "shuffle", true, "shuffle the rows for each epoch")
	flags.Uint64Var(&f.Seed, "seed", 0, "decides the shuffling, and an adapter's first values")
	flags.Float64Var(&f.Rate, "lr", 0, "AdamW's learning rate (default: 2e-5, or 2e-4 with --lora-rank)")
	flags.StringVar(&f.schedule, "schedule", "constant", "the learning rate after the warm-up: constant, or cosine down to 0")
	flags.IntVar(&f.Warmup, "warmup", 0, "the steps over which the learning rate rises from 0")
	flags.Float64Var(&f.WeightDecay, "weight-decay", 0, "AdamW's weight decay, on every trained weight")
	flags.Float64Var(&f.Clip, "clip", 1, "the largest global norm of the gradients, or 0 for no clipping")
	flags.BoolVar(&f.NoDropout, "no-dropout", false, "train without the dropout that the model's config asks for")
	flags.IntVar(&f.LoRARank, "lora-rank", 0, "freeze the model, and train an adapter of this rank")
	flags.Float64Var(&f.LoRAAlpha, "lora-alpha", 0, "the adapter's scale, times its rank (default: twice the rank)")
	flags.StringSliceVar(&f.LoRATargets, "lora-targets", nil, "the layers to adapt, such as q_proj,v_proj (default: every linear layer but the head)")
	flags.IntVar(&f.Replicas, "replicas", 1, "copies of --mesh, which share out each step's rows")
	flags.BoolVar(&f.RandomWeights, "random-weights", false, "make up the weights, to measure speed from config.json alone")
	return c
}

func (f *trainFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	if err != nil {
		return err
	}
	// In a Config, 0 stands for the default.
	for _, name := range []string{"steps", "epochs", "batch", "micro-batch", "replicas", "lora-alpha"} {
		if flag := c.Flags().Lookup(name); flag.Changed && flag.Value.String() == "0" {
			return fmt.Errorf("--%s must be more than 0", name)
		}
	}
	if c.Flags().Changed("lr") && f.Rate == 0 {
		f.Rate = math.SmallestNonzeroFloat64 // which is 0 as a float32
	}
	if f.schedule != "constant" && f.schedule != "cosine" {
		return fmt.Errorf("--schedule %q: use constant or cosine", f.schedule)
	}
	if f.Data == fromInput || f.EvalData == fromInput {
		return errors.New("train cannot read standard input, which only one process gets, and only once: name a file")
	}
	f.Mesh, f.Precision, f.Collectives = opt.Mesh, opt.Precision, opt.Collectives
	f.Cosine, f.InOrder, f.Progress = f.schedule == "cosine", !f.shuffle, downloadBars(c.ErrOrStderr())
	f.OnStep = func(s train.Step) error { return f.report(c, s) }

	result, err := train.Run(c.Context(), args[0], f.Config)
	switch {
	case !firstProcess():
	case err != nil && c.Context().Err() != nil && !errors.Is(c.Context().Err(), err):
		say(c.ErrOrStderr(), err) // whether it saved, which the signal's own message would hide
	case err == nil && !f.json:
		_, err = fmt.Fprintf(c.OutOrStdout(), "%s is saved after %d steps, with the loss curve in %s\n", f.Output, result.Steps, result.Curve)
	}
	return err
}

// report prints a step. A terminal also has the time left, on a line that the next step erases.
func (f *trainFlags) report(c *cobra.Command, s train.Step) (err error) {
	if isTerminal(c.ErrOrStderr()) {
		fmt.Fprint(c.ErrOrStderr(), "\r\x1b[K")
		if s.Step < s.Steps {
			defer fmt.Fprintf(c.ErrOrStderr(), "%d%%, %v left", 100*s.Step/s.Steps, cmp.Or(s.Left.Round(time.Second), time.Second))
		}
	}
	if f.json {
		return printJSON(c, s)
	}
	line := fmt.Sprintf("step %d/%d  loss %.4f  grad norm %.3g  lr %.3g  %.0f tokens/s", s.Step, s.Steps, s.Loss, s.GradNorm, s.Rate, s.TokensPerSecond)
	if s.EvalLoss != nil {
		line += fmt.Sprintf("  held-out loss %.4f", *s.EvalLoss)
	}
	_, err = fmt.Fprintln(c.OutOrStdout(), line)
	return err
}
