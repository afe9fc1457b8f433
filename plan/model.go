package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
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
	// An encoder takes no MaxTokens, and its report has no Decode.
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
	if len(opt.Mesh) > 2 {
		return nil, fmt.Errorf("mesh %v: a model is split over one or two axes; plan one replica, %v", opt.Mesh, opt.Mesh[:2])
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
	ckpt        *checkpoint.Checkpoint
	wantsOutput bool // MaxTokens was given
}

func openWorkload(ctx context.Context, name string, opt Options) (*workload, error) {
	w := &workload{Options: opt, wantsOutput: opt.MaxTokens != 0}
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
		if errors.Is(err, models.ErrEncoder) {
			return w.encode(s)
		} else if err != nil {
			return err
		}
		if w.context() > network.Context() {
			return fmt.Errorf("a prompt of %d tokens and an output of %d need a context of %d, but the model's is %d",
				w.PromptTokens, w.MaxTokens, w.context(), network.Context())
		}
		s.loaded()
		g := &generation{w, s, network, layers.NewCache(s.rank, layers.CacheConfig{Context: w.context(), Sequences: w.Batch, Rewind: engine.Rewind})}
		g.readPrompts(ctx)
		g.decode(ctx)
		return nil
	})
	if err == nil {
		report.Seconds = report.Prefill.Seconds + float64(w.MaxTokens-1)*report.Decode.Seconds
	}
	return report, err
}
