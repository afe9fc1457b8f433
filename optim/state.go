package optim

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/tensor"
)

// Kind names one of the arrays that an optimiser has for each leaf.
type Kind string

// The kinds.
const (
	Weight       Kind = "weight"        // the leaf, or its float32 master
	FirstMoment  Kind = "first_moment"  // AdamW's, or SGD's momentum
	SecondMoment Kind = "second_moment" // AdamW's
)

// Leaves is those that the optimiser was made with.
func (o *Optimizer) Leaves() (leaves []*tensor.Tensor) {
	for _, s := range o.slots {
		leaves = append(leaves, handle(s.values))
	}
	return leaves
}

// Kinds lists the state that it has. With [Optimizer.Steps], that is all that a later step depends on.
func (o *Optimizer) Kinds() []Kind { return []Kind{Weight, FirstMoment, SecondMoment}[:1+o.moments] }

// array is nil for the weight of a float32 leaf.
func (o *Optimizer) array(kind Kind, leaf int) (slot, *core.Tensor) {
	i := slices.Index(o.Kinds(), kind)
	if i < 0 || leaf < 0 || leaf >= len(o.slots) {
		core.PanicMisuse("%s: there is no %q of leaf %d, among %v of %d leaves", o.op, kind, leaf, o.Kinds(), len(o.slots))
	}
	s := o.slots[leaf]
	return s, [...]*core.Tensor{s.master, s.first, s.second}[i]
}

// State is a float32 tensor that lies as the leaf of that index does. It is for reading, before the next step.
// All ranks call it.
func (o *Optimizer) State(kind Kind, leaf int) *tensor.Tensor {
	s, held := o.array(kind, leaf)
	if held == nil {
		return handle(s.values.View(o.op, s.values.Shape, s.values.Layout))
	}
	scope, state := tensor.Enter(o.steps.Rank()), handle(held.View(o.op, held.Shape, held.Layout))
	if s.spread {
		state = o.replicas.gather(state, s.values)
	}
	if kind == Weight { // a master that does not round to its value is stale
		values := tensor.Cast(handle(s.values), dtype.F32)
		state = tensor.Where(tensor.Equal(tensor.Cast(state, s.values.Type), handle(s.values)), state, values)
	}
	return scope.Return(state)
}

// SetState is the inverse of [Optimizer.State]. Setting the weight changes the leaf.
func (o *Optimizer) SetState(kind Kind, leaf int, state *tensor.Tensor) {
	s, held := o.array(kind, leaf)
	checkGradients(o.op+", for its state", []slot{s}, []*tensor.Tensor{state})
	defer tensor.Enter(o.steps.Rank()).Exit()
	if kind == Weight {
		tensor.Assign(handle(s.values), tensor.Cast(state, s.values.Type))
	}
	if held == nil {
		return
	}
	if s.spread {
		state = o.replicas.share(state)
	}
	tensor.Assign(handle(held), state)
}
