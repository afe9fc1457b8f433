package plan

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tensor"
)

// Options says what to predict. Only the profile has no default.
type Options struct {
	Profile *Profile
	Mesh    mesh.Shape // at most 65,536 ranks; the default is one

	// These are as in [models.Options].
	Precision   layers.Precision
	Collectives ccl.Defaults

	// Batch requests, at most 4,096, arrive together. Each has a prompt of
	// PromptTokens and generates MaxTokens. The defaults are 1, 128 and 64.
	Batch, PromptTokens, MaxTokens int
}

const (
	maxBatch  = 1 << 12 // these three are a layers.Cache's
	maxLength = 1 << 24
	maxTokens = 1 << 28
)

// Model predicts a batch of requests to a model, which is named as for
// [models.Load]. It reads only config.json.
func Model(ctx context.Context, name string, opt Options) (*Report, error) {
	m, err := newMachine(opt.Profile, opt.Mesh)
	if err != nil {
		return nil, err
	}
	w, err := openWorkload(ctx, name, opt)
	if err != nil {
		return nil, err
	}
	defer w.ckpt.Close()
	return w.predict(ctx, m)
}

// Layer predicts one pass of your own code. Build makes the layer and its input
// on a rank of [mesh.Meta], and returns the pass. The report has what build
// allocated as Weights, and the pass as Prefill. Of the options, only Profile,
// Mesh and Collectives apply.
//
// Build is called once for each kind of rank, one after another. Neither it nor
// the pass can read a tensor.
func Layer(ctx context.Context, build func(*mesh.Rank) (pass func(), err error), opt Options) (*Report, error) {
	m, err := newMachine(opt.Profile, opt.Mesh)
	if err != nil {
		return nil, err
	}
	report, err := m.survey(ctx, opt.Collectives, func(s *solo) error {
		forward, err := build(s.rank)
		if err == nil {
			s.loaded()
			s.prefill.add(s.Profile, step{pass: s.record(false, forward)})
		}
		return err
	})
	if err == nil {
		report.Seconds = report.Prefill.Seconds
	}
	return report, err
}

// A workload is a model and its requests.
type workload struct {
	Options
	ckpt *checkpoint.Checkpoint
}

func openWorkload(ctx context.Context, name string, opt Options) (*workload, error) {
	w := &workload{Options: opt}
	w.Batch, w.PromptTokens, w.MaxTokens = cmp.Or(w.Batch, 1), cmp.Or(w.PromptTokens, 128), cmp.Or(w.MaxTokens, 64)
	switch {
	case w.Batch < 1 || w.Batch > maxBatch:
		return nil, fmt.Errorf("a batch has from 1 to %d requests, not %d", maxBatch, w.Batch)
	case min(w.PromptTokens, w.MaxTokens) < 1 || max(w.PromptTokens, w.MaxTokens, w.context()) > maxLength || w.Batch*w.context() > maxTokens:
		return nil, fmt.Errorf("%d requests of %d + %d tokens: both counts must be positive, with at most 2^24 in a request and 2^28 in all",
			w.Batch, w.PromptTokens, w.MaxTokens)
	}
	dir, err := hub.Fetch(ctx, name, hub.Options{SkipWeights: true})
	if err != nil {
		return nil, err
	}
	if w.ckpt, err = checkpoint.Open(dir, checkpoint.Options{RandomWeights: true}); err != nil {
		return nil, err
	}
	if w.Profile.accelerator() {
		w.Precision.Activations = cmp.Or(w.Precision.Activations, w.ckpt.Type())
	}
	return w, nil
}

// context leaves out the last token, which the model never reads.
func (w *workload) context() int { return w.PromptTokens + w.MaxTokens - 1 }

func (w *workload) predict(ctx context.Context, m *machine) (*Report, error) {
	report, err := m.survey(ctx, w.Collectives, func(s *solo) error {
		network, err := models.NewNetwork(s.rank, w.ckpt, w.Precision)
		if err != nil {
			return err
		}
		if w.context() > network.Context() {
			return fmt.Errorf("a prompt of %d tokens and an output of %d need a context of %d, but the model's is %d",
				w.PromptTokens, w.MaxTokens, w.context(), network.Context())
		}
		s.loaded()
		e := &engine{w, s, network, layers.NewCache(s.rank, layers.CacheConfig{Context: w.context(), Sequences: w.Batch})}
		e.readPrompts(ctx)
		e.generate(ctx)
		return nil
	})
	if err == nil {
		report.Seconds = report.Prefill.Seconds + float64(w.MaxTokens-1)*report.Decode.Seconds
	}
	return report, err
}

// engine takes one rank through the steps that package models would.
type engine struct {
	*workload
	solo    *solo
	network models.Network
	cache   *layers.Cache
}

func (e *engine) forward(batch *layers.Batch) {
	scope := tensor.Enter(e.solo.rank)
	defer scope.Exit()
	tensor.ArgMax(ccl.Redistribute(e.network.Forward(batch)))
}

func (e *engine) record(replays bool, f func()) *pass {
	p := e.solo.record(replays, f)
	if host := e.Profile.Overhead.Step; host > 0 {
		p.add(item{cost: cost{name: "host", seconds: host, overhead: host}})
	}
	return p
}

// readPrompts packs the prompts into chunks, and runs each shape of chunk once.
func (e *engine) readPrompts(ctx context.Context) {
	type shape struct{ tokens, outputs int }
	passes, chunk := map[shape]*pass{}, core.PromptChunk(e.Profile.accelerator())
	for fed, total := 0, e.Batch*e.PromptTokens; fed < total && ctx.Err() == nil; {
		var runs []run
		var s shape
		for ; s.tokens < chunk && fed < total; fed += runs[len(runs)-1].tokens {
			r := run{sequences: 1, past: fed % e.PromptTokens}
			r.tokens = min(e.PromptTokens-r.past, chunk-s.tokens)
			runs, s = append(runs, r), shape{s.tokens + r.tokens, s.outputs + e.outputs(r)}
		}
		if passes[s] == nil {
			passes[s] = e.record(false, func() { e.readChunk(runs) })
		}
		e.solo.prefill.add(e.Profile, step{passes[s], runs})
	}
}

// outputs is 1 for a run that ends its prompt.
func (e *engine) outputs(r run) int { return (r.past + r.tokens) / e.PromptTokens }

func (e *engine) readChunk(runs []run) {
	scope := tensor.Enter(e.solo.rank)
	defer scope.Exit()
	entries := make([]layers.Entry, len(runs))
	for i, r := range runs {
		entries[i] = layers.Entry{Sequence: e.cache.Add(r.tokens), IDs: make([]int, r.tokens), Outputs: e.outputs(r)}
		defer entries[i].Sequence.Free()
	}
	e.forward(e.cache.Batch(entries...))
}

// generate prices one step even for an output of one token, which needs none.
func (e *engine) generate(ctx context.Context) {
	batch := e.cache.DecodeBatch(core.DecodeRows(e.Batch))
	p := e.record(true, tensor.Capture(e.solo.rank, func() { e.forward(batch) }).Replay)
	for i := 0; i < max(e.MaxTokens-1, 1) && ctx.Err() == nil; i++ {
		e.solo.decode.add(e.Profile, step{p, []run{{e.Batch, e.PromptTokens + i, 1}}})
	}
}
