package optim

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Optimizer is one rank's state for some leaves. That lies as they do, is in no scope, and
// lasts until Free. A leaf of f16 or bf16 has float32 master weights here, so that small steps
// add up. A value that is written to such a leaf replaces its master.
type Optimizer struct {
	op       string
	rule     device.Update // without its arrays
	rate     Schedule
	maxNorm  float64
	steps    *tensor.Tensor
	slots    []slot
	moments  int
	replicas *Replicas // nil if there is only one
}

// A slot is a leaf and its state, of which any may be nil.
type slot struct {
	values, master, first, second *core.Tensor
	decay                         float32
	spread                        bool // the state is this replica's share, as a vector
}

func handle(t *core.Tensor) *tensor.Tensor { return core.Handle[tensor.Tensor](t) }

func (o *Optimizer) start(leaves []*tensor.Tensor, moments int, decay float64, spared []*tensor.Tensor) *Optimizer {
	r := checkLeaves(o.op, leaves)
	if o.rate == nil {
		core.PanicMisuse("%s: there is no Rate: give optim.Constant or optim.Cosine", o.op)
	}
	checkRange(o.op, "WeightDecay", decay, 0, math.MaxFloat32)
	checkRange(o.op, "MaxNorm", o.maxNorm, 0, math.MaxFloat32)
	if i := slices.IndexFunc(spared, func(t *tensor.Tensor) bool { return !slices.Contains(leaves, t) }); i >= 0 {
		core.PanicMisuse("%s: element %d of NoDecay is not among the leaves", o.op, i)
	}
	if o.moments = moments; o.replicas != nil {
		if o.replicas.check(r); o.replicas.line.Size(mesh.All) == 1 {
			o.replicas = nil
		}
	}
	o.steps = handle(lastingZeros(r, core.Spec{Type: dtype.I32}))
	o.Rate().Free() // refuses a bad schedule before any work is spent
	for _, leaf := range leaves {
		s := slot{values: core.Inside(leaf)}
		r, spec := r, s.values.As(dtype.F32)
		if s.spread = o.replicas.spreads(s.values); s.spread {
			r, spec = core.Inside(o.replicas.line), o.replicas.shareSpec(s.values)
		}
		if !slices.Contains(spared, leaf) {
			s.decay = float32(decay)
		}
		if leaf.Type() != dtype.F32 {
			s.master = lastingZeros(r, spec) // which the first step takes from the values
		}
		for _, moment := range []**core.Tensor{&s.first, &s.second}[:moments] {
			*moment = lastingZeros(r, spec)
		}
		o.slots = append(o.slots, s)
	}
	return o
}

// checkLeaves returns their rank.
func checkLeaves(op string, leaves []*tensor.Tensor) *core.Rank {
	if len(leaves) == 0 {
		core.PanicMisuse("%s: there are no leaves", op)
	}
	all, seen := core.Insides(leaves), map[*core.Tensor]bool{}
	for i, t := range all {
		core.Expect(op+", for a leaf", core.Floats, t)
		t.RequireSummed(op)
		if all[0].Rank.PanicOtherRank(op, "the leaves", t); seen[t] {
			core.PanicMisuse("%s: leaf %d (%v) is given twice", op, i, t)
		}
		seen[t] = true
	}
	all[0].Rank.RequireEager("making the state of " + op)
	return all[0].Rank
}

func lastingZeros(r *core.Rank, spec core.Spec) *core.Tensor {
	t := r.NewLasting(spec)
	t.Clear()
	return t
}

// Step changes the leaves by their gradients, and returns the [Norm] that those had before any clipping.
// If that is not finite, nothing changes, not even the count of steps. All ranks call it.
// Replicas count equally.
func (o *Optimizer) Step(grads []*tensor.Tensor) (norm *tensor.Tensor) { return o.step(grads, nil) }

// StepWeighted is Step for the weighted mean of the replicas' gradients. The weight is as for [Accumulator.Add]:
// if it is each replica's number of tokens, the step is that of one large batch.
// If none has weight, finite gradients count as zeros.
func (o *Optimizer) StepWeighted(grads []*tensor.Tensor, weight *tensor.Tensor) (norm *tensor.Tensor) {
	core.Check(o.op+", for the weight", core.Inside(weight))
	return o.step(grads, weight)
}

func (o *Optimizer) step(grads []*tensor.Tensor, weight *tensor.Tensor) *tensor.Tensor {
	checkGradients(o.op, o.slots, grads)
	r := o.steps.Rank()
	scope := tensor.Enter(r)
	var norm *tensor.Tensor
	scale := tensor.Full(r, dtype.F32, nil, 1)
	switch {
	case o.replicas != nil:
		grads = o.replicas.reduce(o.slots, grads, cmp.Or(weight, scale))
		norm = o.replicas.norm(o.slots, grads)
	case weight != nil:
		scale = tensor.Cast(nonzero(scalar(o.op+", for the weight", weight)), dtype.F32)
		norm = tensor.Mul(Norm(grads), scale)
	default:
		norm = Norm(grads)
	}
	if o.maxNorm > 0 {
		scale = tensor.Minimum(scale, tensor.Div(tensor.Full(r, dtype.F32, nil, o.maxNorm), tensor.AddScalar(norm, 1e-6)))
	}
	rate, finite := o.Rate(), tensor.Less(norm, tensor.Full(r, dtype.F32, nil, math.Inf(1)))
	for i, s := range o.slots {
		if s.spread {
			o.updateShare(s, grads[i], rate, scale, finite)
		} else {
			s.update(o.op, o.rule, grads[i], rate, scale, o.steps, finite)
		}
	}
	tensor.Assign(o.steps, tensor.Add(o.steps, finite))
	return scope.Return(norm)
}

// updateShare changes this replica's share of a leaf, and takes the rest from the others.
func (o *Optimizer) updateShare(s slot, grad, rate, scale, finite *tensor.Tensor) {
	p, leaf := o.replicas, s.values
	defer tensor.Enter(p.line).Exit()
	s.values = core.Inside(p.share(handle(leaf)))
	s.update(o.op, o.rule, grad, p.flat(rate), p.flat(scale), p.flat(o.steps), p.flat(finite))
	tensor.Assign(handle(leaf), p.gather(handle(s.values), leaf))
}

// Steps is the int32 count of the steps taken. Write to it to move along the schedule.
func (o *Optimizer) Steps() *tensor.Tensor { return o.steps }

// Rate is the learning rate of the next step, as a float32 of no dimensions.
func (o *Optimizer) Rate() *tensor.Tensor {
	scope := tensor.Enter(o.steps.Rank())
	return scope.Return(scalar(o.op+", for its rate", o.rate(tensor.Cast(o.steps, dtype.F32))))
}

// Free gives up the state, and leaves the leaves.
func (o *Optimizer) Free() {
	o.steps.Free()
	for _, s := range o.slots {
		for _, t := range [...]*core.Tensor{s.master, s.first, s.second} {
			if t != nil {
				t.Free()
			}
		}
	}
}

// scalar is a new float32 of no dimensions, from a number that every rank has.
func scalar(op string, x *tensor.Tensor) *tensor.Tensor {
	t := core.Inside(x)
	if core.Expect(op, core.Floats|core.Integers, t); core.Product(t.Shape) != 1 {
		core.PanicMisuse("%s: the tensor (%v) must have one element", op, t)
	}
	return tensor.Reshape(tensor.Cast(handle(t.RedistributeLocal(op, core.Layout{})), dtype.F32), nil)
}

// checkGradients comes before any leaf changes.
func checkGradients(op string, slots []slot, grads []*tensor.Tensor) {
	if len(grads) != len(slots) {
		core.PanicMisuse("%s: there are %d gradients for %d leaves", op, len(grads), len(slots))
	}
	for i, g := range core.Insides(grads) {
		core.Check(op, g)
		core.Check(op, slots[i].values)
		if want := slots[i].values.As(dtype.F32); !g.Equal(&want) {
			core.PanicMisuse("%s: gradient %d (%v) must be as autograd.Grad gives it for its leaf: %v", op, i, g, &want)
		}
	}
}
