package layers

import (
	"cmp"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/tensor"
)

// Train returns the leaves that stand for some parameters, for autograd.Grad and an optimiser.
// Whatever changes a leaf changes the layers that hold its parameter. All ranks call it, and
// a second call returns the same leaves. Parameters that it is never given stay frozen.
//
// A weight or bias of a linear layer gets a float32 master copy for each view that a layer took
// of it, outputs × inputs and sharded as the layer is. Any other parameter is its own leaf.
// Integers and a router's CorrectionBias have no gradient, and so no leaves.
//
// Quantised weights are refused, and so is one array held twice, unless by linear layers
// that view and shard it alike.
func Train(parameters ...*Parameter) []*tensor.Tensor {
	const op = "layers.Train"
	var leaves []*tensor.Tensor
	seen := map[*core.Tensor]bool{}
	for _, p := range parameters {
		if !p.Type().IsFloat() {
			continue
		}
		uses := p.uses(op)
		if core.Inside(p).Rank.Taping() {
			core.PanicMisuse("%s is not possible inside autograd.Grad", op)
		}
		for i, use := range uses {
			if leafOf(use) == nil {
				p.addMaster(op, use, twinOf(op, p, uses[:i], use))
			} else if held, dense := use.Holder.(core.Dense); dense {
				if twinOf(op, p, uses[:i], use); held.Type != dtype.F32 && computesInFloat32(held.Rank) {
					held.Widen(op) // or the model would see it rounded more coarsely than its inputs
				}
			}
			if leaf := leafOf(use); leaf != nil && !seen[leaf] {
				leaves, seen[leaf] = append(leaves, handle(leaf)), true
			}
		}
	}
	return leaves
}

// computesInFloat32 goes by a rank's embeddings and heads, and is false if it has none.
func computesInFloat32(r *core.Rank) (all bool) {
	for _, p := range r.Parameters() {
		if w, ok := p.Uses[0].Holder.(*weightPart); ok && w.layer.head {
			if all = cmp.Or(w.layer.formats.activations, dtype.F32) == dtype.F32; !all {
				break
			}
		}
	}
	return all
}

// A mastered holder is one that needs a master copy to be trained.
type mastered interface {
	own() *part
	masterSpec() core.Spec
	// copyTo fills a master from the layer, and follow makes the layer's values the master's.
	copyTo(op string, master *core.Tensor)
	follow(op string)
}

// leafOf is nil for a use that has none, or none yet.
func leafOf(use core.Use) *core.Tensor {
	switch h := use.Holder.(type) {
	case core.Dense:
		return h.Tensor
	case mastered:
		return h.own().master
	}
	return nil
}

// twinOf is the master that a use must share with an earlier one, if any.
func twinOf(op string, p *Parameter, earlier []core.Use, use core.Use) *core.Tensor {
	for _, other := range earlier {
		if leafOf(other) == nil || !use.Overlaps(&other) {
			continue
		}
		own, packed := use.Holder.(mastered)
		if twin, both := other.Holder.(mastered); packed && both && use.Repeats(&other) && new(own.masterSpec()).Equal(&twin.own().master.Spec) {
			return twin.own().master
		}
		core.PanicMisuse("%s: parameter %q is held twice, and the copies would drift apart: load it once, and use that layer or tensor in both places", op, p.Name())
	}
	return nil
}

func (p *Parameter) addMaster(op string, use core.Use, master *core.Tensor) {
	h, ok := use.Holder.(mastered)
	if !ok {
		return
	}
	own, l := h.own(), h.own().layer
	if _, weight := h.(*weightPart); weight {
		if l.holding.Codes != 0 {
			core.PanicMisuse("%s: parameter %q is quantised, as %v, and can only stay frozen", op, p.Name(), l.holding.Format)
		}
		l.widen(op)
	}
	if master == nil {
		master = l.rank.NewLasting(h.masterSpec())
		h.copyTo(op, master)
	}
	others := master.AfterWrite
	master.AfterWrite = func() {
		if h.follow(op); others != nil {
			others()
		}
	}
	own.master, l.trained = master, append(l.trained, own)
}

// ReadGradient is [Parameter.Read] for its gradient, given leaves that include all of its own
// and what autograd.Grad returned for them. It reads any other tensors that lie as those do.
func (p *Parameter) ReadGradient(leaves, grads []*tensor.Tensor) ([]float32, error) {
	const op = "layers.Parameter.ReadGradient"
	if len(leaves) != len(grads) {
		core.PanicMisuse("%s: there are %d leaves and %d gradients", op, len(leaves), len(grads))
	}
	uses := p.uses(op)
	for i, use := range uses {
		leaf := leafOf(use)
		at := slices.IndexFunc(leaves, func(t *tensor.Tensor) bool { return core.Inside(t) == leaf })
		if leaf == nil || at < 0 {
			core.PanicMisuse("%s: parameter %q has no gradient, or its leaves are not among these: see layers.Train", op, p.Name())
		}
		g := core.Inside(grads[at])
		if core.Expect(op, core.Floats, g); !slices.Equal(g.Shape, leaf.Shape) {
			core.PanicMisuse("%s: gradient %d (%v) does not have the shape of its leaf (%v)", op, at, g, leaf)
		}
		uses[i].Holder = core.Dense{Tensor: g}
	}
	return p.gather(op, uses)
}

// fixed is the holder of a parameter that has no gradient.
type fixed struct{ core.Dense }

// withMasters is the inputs of a layer's node: the others, and then a master for each trained part.
func (l *Linear) withMasters(others ...*core.Tensor) []*core.Tensor {
	for _, p := range l.trained {
		others = append(others, p.master)
	}
	return others
}

// widen holds the weight as float32, unless it has the activations' type: a product would otherwise
// see the master rounded more coarsely than its inputs are.
func (l *Linear) widen(op string) {
	old := l.weight
	if old.Type == dtype.F32 || old.Type == l.formats.activations {
		return
	}
	if old.Captured() {
		core.PanicMisuse("%s: a weight of %v must become f32, and a capture uses it: call this first", op, old.Type)
	}
	spec := old.Spec
	spec.Type = dtype.F32
	l.weight = l.rank.NewLasting(spec)
	core.Apply(op, convertWeight{}, old, l.weight)
	old.Free()
}
