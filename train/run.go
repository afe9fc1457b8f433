package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/folder"
	"github.com/weft/weft/internal/gguf"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/internal/process"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

// Step is what one step measured.
type Step struct {
	// Step counts from 1 to Steps.
	Step  int `json:"step"`
	Steps int `json:"steps"`
	// Loss is the mean over the step's counted tokens, before its update, or 0 if it has none.
	Loss float64 `json:"loss"`
	// GradNorm is the gradients' global norm, before clipping.
	GradNorm float64 `json:"grad_norm"`
	Rate     float64 `json:"lr"`
	// TokensPerSecond is of all the tokens in the step's rows, counted or not.
	TokensPerSecond float64 `json:"tokens_per_s"`
	// EvalLoss is the held-out loss after the update, if it was taken.
	EvalLoss *float64 `json:"eval_loss,omitempty"`
	// Left is how long the remaining steps would take at the pace so far.
	Left time.Duration `json:"left_ns"`
}

// Result describes a finished run.
type Result struct {
	// Steps includes those before a resumption.
	Steps int
	// Curve is the path of an SVG of the losses.
	Curve string
}

// ErrNotFinite stops a run whose loss or gradient is NaN or infinite. That step changes no weight, and saves nothing.
var ErrNotFinite = errors.New("not finite")

// Run fine-tunes a model, which is named as for [models.Load]. Under a launcher every process calls it.
//
// All the data is checked before the first step. If ctx ends after that, in any process, Run
// finishes its step, saves, and returns an error that wraps the cause.
func Run(ctx context.Context, model string, c Config) (_ Result, err error) {
	if err := c.complete(); err != nil {
		return Result{}, err
	}
	whole, err := c.wholeMesh()
	if err != nil {
		return Result{}, err
	}
	ranks, err := mesh.Open(ctx, whole)
	if err != nil {
		return Result{}, err
	}
	j := &job{Config: c, model: model}
	defer func() {
		if err = cmp.Or(err, ranks.Close()); j.ckpt != nil {
			err = cmp.Or(err, j.ckpt.Close())
		}
	}()
	trainers, err := j.load(ctx, ranks)
	if err != nil {
		// Other processes may have found nothing wrong, and learn the cause this way.
		_ = ranks.Do(ctx, func(*mesh.Rank) error { return err })
		return Result{}, err
	}
	// An early end is no fault of the mesh, which would cut the other ranks short.
	ends := make([]error, ranks.Size())
	err = ranks.Do(context.WithoutCancel(ctx), func(r *mesh.Rank) (fault error) {
		ends[r.Index(mesh.All)], fault = trainers[r.Index(mesh.All)].loop(ctx)
		return fault
	})
	if err = cmp.Or(err, cmp.Or(ends...)); err != nil {
		return Result{}, err
	}
	return Result{j.steps, filepath.Join(c.Output, curveFile)}, nil
}

// A job is what a process's ranks share. They do not change it.
type job struct {
	Config
	model         string
	ckpt          *checkpoint.Checkpoint
	data, heldOut *file
	steps         int
	start         record
}

func (j *job) load(ctx context.Context, ranks *mesh.Mesh) ([]*trainer, error) {
	ctx, loading := process.BeginLoading(ctx)
	defer loading.End()
	loading.Excuse() // one host may take far longer than another to download and tokenise
	err := j.prepare(loading.Context(), ranks.LocalRanks()[0] == 0)
	if loading.Resume(); err != nil {
		return nil, cmp.Or(context.Cause(loading.Context()), err)
	}
	trainers := make([]*trainer, ranks.Size())
	return trainers, ranks.Do(ctx, func(r *mesh.Rank) (err error) {
		trainers[r.Index(mesh.All)], err = newTrainer(r, j)
		return err
	})
}

// prepare does all that needs no rank, the quickest checks first.
func (j *job) prepare(ctx context.Context, writes bool) (err error) {
	if err := j.openOutput(writes); err != nil {
		return err
	}
	if j.data, err = readFile(j.Data); err != nil {
		return err
	}
	if j.heldOut, err = readFile(j.EvalData); err != nil {
		return err
	}
	dir, err := hub.Fetch(ctx, j.model, hub.Options{SkipWeights: j.RandomWeights, Accept: j.accept, Progress: j.Progress})
	if err != nil {
		return err
	}
	if err := j.accept(dir); err != nil { // which a local folder has not yet been given to
		return err
	}
	if j.ckpt, err = checkpoint.Open(dir, checkpoint.Options{RandomWeights: j.RandomWeights}); err != nil {
		return err
	}
	if j.Mesh.Device == mesh.CUDA {
		j.Precision.Activations = cmp.Or(j.Precision.Activations, j.ckpt.Type())
	}
	j.Precision.Activations = cmp.Or(j.Precision.Activations, dtype.F32)
	e, err := j.dryRun(ctx)
	if err != nil {
		return err
	}
	e.tokenizer = sync.OnceValues(func() (*tokenizer.Tokenizer, error) { return tokenizer.Load(dir) })
	if err := cmp.Or(j.data.encode(ctx, e), j.heldOut.encode(ctx, e)); err != nil {
		return err
	}
	if j.steps = cmp.Or(j.Steps, max(j.Epochs, 1)*j.sampler().stepsPerEpoch()); j.steps > maxCount {
		return fmt.Errorf("a run has at most 2^24 steps, not %d", j.steps)
	}
	return j.matchSave()
}

// accept refuses a model that could not be trained or saved, before its weights are downloaded.
func (j *job) accept(dir string) error {
	ckpt, err := checkpoint.Open(dir, checkpoint.Options{RandomWeights: true})
	if err != nil {
		return err
	}
	defer ckpt.Close()
	var keys struct {
		Quantization map[string]any `json:"quantization_config"`
	}
	if err := ckpt.Config(&keys); err != nil {
		return err
	}
	if file, _ := gguf.Find(dir); j.LoRARank == 0 && (file != "" || keys.Quantization != nil) {
		return errors.New("the model is quantised or GGUF, and cannot be trained whole: train an adapter (--lora-rank), or start from the model that it was made from")
	}
	if folder.Same(dir, j.Output) {
		return fmt.Errorf("%s is both the model and the output: to resume, name the model that the run began from", j.Output)
	}
	return j.checkModel(ckpt)
}

// dryRun builds the model where nothing is allocated, to check it and to learn what rows it takes.
func (j *job) dryRun(ctx context.Context) (e encoder, err error) {
	err = mesh.Run(ctx, mesh.Config{Device: mesh.Meta, Private: true}, func(r *mesh.Rank) error {
		network, err := models.NewNetwork(r, j.ckpt, j.Precision)
		if errors.Is(err, models.ErrEncoder) {
			return errors.New("the model is an encoder, and only those that predict the next token can be trained")
		} else if err != nil {
			return err
		}
		e.vocabulary, e.context = network.Vocabulary(), cmp.Or(j.Context, min(network.Context(), 32768))
		if e.context > network.Context() {
			return fmt.Errorf("a context of %d tokens was asked for, but the model's is %d", e.context, network.Context())
		}
		return nil
	})
	return e, cmp.Or(errors.Unwrap(err), err) // without the rank's number
}

func (j *job) sampler() *sampler {
	return &sampler{rows: j.data.rows, batch: j.Batch, inOrder: j.InOrder, seed: j.Seed}
}
