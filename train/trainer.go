package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// A trainer is one rank's part of a run.
type trainer struct {
	*job
	whole, rank *mesh.Rank // of the mesh, and of its replica
	replica     int
	replicas    *optim.Replicas // nil if there is one
	network     models.Network
	adapter     *layers.Adapter // or nil
	leaves      []*tensor.Tensor
	adam        *optim.Optimizer
	sum         *optim.Accumulator // nil until a step has several micro-batches
	record      record
}

func newTrainer(r *mesh.Rank, j *job) (t *trainer, err error) {
	ccl.SetDefaults(r, j.Collectives)
	t = &trainer{job: j, whole: r, rank: r, record: j.start}
	t.record.Losses, t.record.HeldOut = slices.Clone(j.start.Losses), slices.Clone(j.start.HeldOut)
	for _, own := range []int64{int64(j.start.Data), int64(j.heldOut.checksum()), int64(j.start.Model), int64(j.start.Step), int64(j.steps)} {
		if all, err := t.gather(own); err != nil || slices.Min(all) != slices.Max(all) {
			return nil, cmp.Or(err, errors.New("the processes have different data, models or saves: give every host the same files, and one output folder"))
		}
	}
	if j.Replicas > 1 {
		t.rank, t.replica, t.replicas = r.Sub(mesh.Axis0, mesh.Axis1), r.Index(mesh.Axis2), optim.NewReplicas(r, mesh.Axis2)
	}
	if t.network, err = models.NewNetwork(t.rank, j.ckpt, j.Precision); err != nil {
		return nil, err
	}
	trained := layers.Parameters(t.rank)
	if j.LoRARank > 0 {
		if t.adapter, err = layers.NewLoRA(t.rank, layers.LoRAConfig{Rank: j.LoRARank, Alpha: j.LoRAAlpha, Targets: j.LoRATargets, Seed: j.Seed}); err != nil {
			return nil, err
		}
		trained = t.adapter.Parameters()
	}
	config := j.adamW(j.steps)
	t.leaves, config.Replicas = layers.Train(trained...), t.replicas
	if t.adam = optim.NewAdamW(t.leaves, config); j.start.Step > 0 {
		return t, checkpoint.Resume(j.Output, t.adam)
	}
	return t, nil
}

// gather returns every rank's number.
func (t *trainer) gather(own int64) ([]int64, error) {
	defer tensor.Enter(t.whole).Exit()
	x := tensor.FromLocal(t.whole, []int64{own}, tensor.Shape{t.whole.Size(mesh.All)}, tensor.Shard(mesh.All, 0))
	return tensor.Read[int64](ccl.AllGather(x, mesh.All))
}

// loop takes the remaining steps. All ranks agree on an early end, and a fault is any rank's own.
func (t *trainer) loop(ctx context.Context) (end, fault error) {
	rows, began := t.sampler(), time.Now()
	for t.record.Step < t.steps {
		s, err := t.step(rows.take(t.record.Step))
		due := func(every int) bool { return s.Step == t.steps || every > 0 && s.Step%every == 0 }
		if err == nil && t.EvalData != "" && due(t.EvalEvery) {
			s.EvalLoss, err = t.evaluate()
		}
		if errors.Is(err, ErrNotFinite) {
			return fmt.Errorf("step %d: %w, so the run stops and its last save stands: %s", s.Step, err, t.remedy()), nil
		} else if err != nil {
			return nil, err
		}
		s.Left = time.Since(began) / time.Duration(s.Step-t.start.Step) * time.Duration(t.steps-s.Step)
		if t.OnStep != nil && t.whole.Index(mesh.All) == 0 {
			end = t.OnStep(s)
		}
		var vote int64
		if s.Step < t.steps {
			end = cmp.Or(end, context.Cause(ctx))
		}
		if end != nil {
			vote = 1
		}
		votes, err := t.gather(vote)
		stops := slices.Contains(votes, 1)
		if err == nil && (stops || due(t.SaveEvery)) {
			err = t.save()
		}
		if err != nil {
			return nil, err
		} else if stops {
			// The votes were cast a moment apart, so this process's context may have ended since.
			end = cmp.Or(end, context.Cause(ctx), errors.New("another process was stopped"))
			return fmt.Errorf("%s is saved after step %d of %d, and --resume continues from there: %w", t.Output, s.Step, t.steps, end), nil
		}
	}
	return nil, nil
}

func (t *trainer) remedy() string {
	if t.Precision.Activations == dtype.F16 || t.Collectives.Wire == ccl.F16 {
		return "f16 overflows past 65,504, so use bf16 or f32"
	}
	return "try a lower learning rate, or check the model's weights"
}

// step updates the weights by the mean loss of some rows.
func (t *trainer) step(rows []row) (s Step, err error) {
	defer tensor.Enter(t.rank).Exit()
	began, batches := time.Now(), t.packing().pack(rows, t.replica)
	s.Step, s.Steps = t.record.Step+1, t.steps
	var grads []*tensor.Tensor
	if len(batches) == 1 { // which needs no second copy of the gradients
		var loss *tensor.Tensor
		loss, grads = autograd.Grad(t.leaves, t.loss(batches[0]))
		s.Loss, err = t.mean(loss, t.counted(batches...))
	} else {
		if t.sum == nil {
			t.sum = optim.NewAccumulator(t.leaves)
		}
		s.Loss, err = t.meanOver(batches, func(batch []row) *tensor.Tensor {
			loss, grads := autograd.Grad(t.leaves, t.loss(batch))
			t.sum.Add(grads, t.counted(batch))
			return loss
		})
		grads = t.sum.Take()
	}
	if err != nil {
		return s, err
	}
	if s.Rate, err = read("the learning rate", t.adam.Rate()); err != nil {
		return s, err
	}
	if s.GradNorm, err = read("the gradient", t.adam.StepWeighted(grads, t.counted(batches...))); err != nil {
		return s, err
	}
	tokens, _ := count(rows)
	s.TokensPerSecond = float64(tokens) / max(time.Since(began), time.Microsecond).Seconds()
	t.record.Step, t.record.Losses = s.Step, appendPoint(t.record.Losses, point{s.Step, s.Loss})
	return s, nil
}

func (t *trainer) evaluate() (*float64, error) {
	defer tensor.Enter(t.rank).Exit()
	loss, err := t.meanOver(t.packing().pack(t.heldOut.rows, t.replica), func(batch []row) *tensor.Tensor { return t.loss(batch)() })
	t.record.HeldOut = appendPoint(t.record.HeldOut, point{t.record.Step, loss})
	return &loss, err
}

// loss packs some rows, and returns the pass that gives their mean loss.
func (t *trainer) loss(rows []row) func() *tensor.Tensor {
	entries, next := make([]layers.Entry, len(rows)), []int32(nil)
	for i, r := range rows {
		entries[i] = layers.Entry{IDs: make([]int, len(r.ids)), Outputs: len(r.targets), Prompt: r.length}
		for j, id := range r.ids {
			entries[i].IDs[j] = int(id)
		}
		next = append(next, r.targets...)
	}
	batch, targets := layers.NewBatch(t.rank, entries...), tensor.FromSlice(t.rank, next, tensor.Shape{len(next)})
	return func() *tensor.Tensor { return layers.CrossEntropy(t.network.Forward(batch), targets) }
}

func (t *trainer) counted(batches ...[]row) *tensor.Tensor {
	_, counted := count(slices.Concat(batches...))
	return tensor.Full(t.rank, dtype.F32, nil, float64(counted))
}

// meanOver is the mean over every replica's counted tokens, given that of each micro-batch.
func (t *trainer) meanOver(batches [][]row, loss func([]row) *tensor.Tensor) (float64, error) {
	_, all := count(slices.Concat(batches...))
	mean := tensor.Zeros(t.rank, dtype.F32, nil)
	for _, batch := range batches {
		scope := tensor.Enter(t.rank)
		_, own := count(batch)
		tensor.Assign(mean, tensor.Add(mean, tensor.MulScalar(loss(batch), float32(own)/float32(max(all, 1)))))
		scope.Exit()
	}
	return t.mean(mean, t.counted(batches...))
}

func (t *trainer) mean(loss, counted *tensor.Tensor) (float64, error) {
	if t.replicas != nil {
		loss = t.replicas.Mean(loss, counted)
	}
	return read("the loss", loss)
}

func read(what string, x *tensor.Tensor) (float64, error) {
	values, err := tensor.Read[float32](x)
	if err != nil {
		return 0, err
	}
	v := float64(values[0])
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return 0, fmt.Errorf("%s is %w", what, ErrNotFinite)
	}
	return v, nil
}
