package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

// sharedFlags is what every command that opens a mesh takes.
type sharedFlags struct {
	mesh, device, dtype, algorithm, wire, log string
	quant                                     quantFlags
	threads                                   int
	timeout                                   time.Duration
	json, exact                               bool
}

func (f *sharedFlags) register(c *cobra.Command) {
	flags := c.Flags()
	flags.StringVar(&f.mesh, "mesh", "", "ranks, as 4 or as rows x columns like 2x4 (default: the number launched, or 1)")
	flags.StringVar(&f.device, "device", "cpu", "cpu or cuda")
	flags.IntVar(&f.threads, "threads", 0, "CPU threads per rank (default: the cores, shared out)")
	flags.StringVar(&f.dtype, "dtype", "", "activations: f32, bf16 or f16 (default: f32, or for a model on a GPU its own type)")
	flags.StringVar(&f.algorithm, "algorithm", "auto", "for sums across ranks: auto, one-shot, two-shot, ring or line")
	flags.StringVar(&f.wire, "wire", "plain", "what sums across ranks travel as: plain, f16, bf16, q8, q6 or q4")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "the longest that a rank waits for another")
	flags.StringVar(&f.log, "log", "", "log to standard error: error for faults, info for start-up too, debug for algorithms too")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
}

// registerForModel adds the flags that mean nothing without a model.
func (f *sharedFlags) registerForModel(c *cobra.Command) {
	f.register(c)
	c.Flags().BoolVar(&f.exact, "exact", false, "give the same bits on any number of ranks and threads (CPU, one column)")
	f.quant.register(c)
}

// options turns the flags into everything that they decide.
func (f *sharedFlags) options(c *cobra.Command) (opt models.Options, err error) {
	opt.Mesh = mesh.Config{Device: mesh.Device(f.device), Threads: f.threads, Timeout: f.timeout, Exact: f.exact}
	if opt.Mesh.Device != mesh.CPU && opt.Mesh.Device != mesh.CUDA {
		return opt, fmt.Errorf("--device %q: use cpu or cuda", f.device)
	}
	if f.timeout <= 0 {
		return opt, errors.New("--timeout must be positive")
	}
	if f.log != "" {
		level, err := zapcore.ParseLevel(f.log)
		if err != nil {
			return opt, fmt.Errorf("--log %q: use error, info or debug", f.log)
		}
		opt.Mesh.Logger = newLogger(c, level)
	}
	if f.mesh != "" {
		if opt.Mesh.Shape, err = mesh.ParseShape(f.mesh); err != nil {
			return opt, err
		}
	}
	if f.dtype != "" {
		if opt.Precision.Activations, err = dtype.Parse(f.dtype); err != nil || !opt.Precision.Activations.IsFloat() {
			return opt, fmt.Errorf("--dtype %q: use f32, bf16 or f16", f.dtype)
		}
	}
	if err := f.quant.apply(&opt.Precision); err != nil {
		return opt, err
	}
	if opt.Collectives.Algorithm, err = ccl.ParseAlgorithm(f.algorithm); err != nil {
		return opt, err
	}
	if opt.Collectives.Wire, err = ccl.ParseWire(f.wire); err != nil {
		return opt, err
	}
	if f.exact && opt.Collectives.Wire != ccl.Plain {
		return opt, fmt.Errorf("--exact cannot be combined with --wire %s, whose rounding depends on the number of ranks", f.wire)
	}
	return opt, nil
}

func newLogger(c *cobra.Command, level zapcore.Level) *zap.Logger {
	lines := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(lines, zapcore.Lock(zapcore.AddSync(c.ErrOrStderr())), level))
}

// workloadFlags is a batch of requests, to time or to plan.
type workloadFlags struct{ batch, promptTokens, maxTokens int }

// maxCount is the longest that a context can be, and far more runs than anyone waits for.
const maxCount = 1 << 24

func (f *workloadFlags) register(c *cobra.Command) {
	flags := c.Flags()
	flags.IntVar(&f.batch, "batch", 1, "requests at once")
	flags.IntVar(&f.promptTokens, "prompt-tokens", 128, "the length of each prompt")
	flags.IntVar(&f.maxTokens, "max-tokens", 64, "tokens to generate for each")
}

func (f *workloadFlags) check(c *cobra.Command) error {
	if longest := max(f.promptTokens, f.maxTokens); longest > maxCount {
		return fmt.Errorf("--prompt-tokens and --max-tokens are at most 2^24, not %d", longest)
	}
	return atLeastOne(c, "batch", "prompt-tokens", "max-tokens")
}

// atLeastOne checks the named flags, which are counts.
func atLeastOne(c *cobra.Command, names ...string) error {
	for _, name := range names {
		if n, _ := c.Flags().GetInt(name); n < 1 {
			return fmt.Errorf("--%s must be at least 1, not %d", name, n)
		}
	}
	return nil
}
