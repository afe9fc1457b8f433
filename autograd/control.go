package autograd

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Detach is x's values as a constant, through which no gradient passes. It makes no copy.
func Detach(x *tensor.Tensor) (constant *tensor.Tensor) {
	const op = "autograd.Detach"
	t := core.Inside(x)
	core.Check(op, t)
	t.Rank.Untracked(func() { constant = handle(t.View(op, t.Shape, t.Layout)) })
	return constant
}

// Recompute returns f(inputs...), and keeps only the inputs for the backward pass, which calls f
// again. That trades a second forward pass for the memory of f's activations.
//
// f may use leaves, layers and batches from outside, which must last and stay the same until
// [Grad] returns. Every activation that it uses is an input, and may be nil. All that f makes is
// freed but its results.
func Recompute(r *mesh.Rank, f func(inputs ...*tensor.Tensor) []*tensor.Tensor, inputs ...*tensor.Tensor) []*tensor.Tensor {
	return handles(core.Inside(r).Recompute("autograd.Recompute", core.Insides(inputs), func(inputs []*core.Tensor) []*core.Tensor {
		return core.Insides(f(handles(inputs)...))
	}))
}

func handles(tensors []*core.Tensor) []*tensor.Tensor {
	out := make([]*tensor.Tensor, len(tensors))
	for i, t := range tensors {
		out[i] = handle(t)
	}
	return out
}

// Backward takes the gradient of a result, and returns one for each input: nil for none, or floats
// of that input's shape that lie in any way. The result's is sharded as the result is, and is
// replicated along every other axis. Backward must not change or free it.
type Backward func(grad *tensor.Tensor) []*tensor.Tensor

// Save returns a tensor's values for a [Backward] to use. They last until it has run.
type Save func(*tensor.Tensor) *tensor.Tensor

// Custom calls f, which computes a result from some inputs and gives its own gradient. Nothing that
// f does goes on the tape, so a tensor that is not among the inputs is a constant.
//
//	// Rounds to bf16, and passes the gradient straight through.
//	y := autograd.Custom(func(autograd.Save) (*tensor.Tensor, autograd.Backward) {
//		return tensor.Cast(x, dtype.BF16), func(g *tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{g} }
//	}, x)
func Custom(f func(Save) (*tensor.Tensor, Backward), inputs ...*tensor.Tensor) *tensor.Tensor {
	const op = "autograd.Custom"
	n := core.Begin(op, core.Insides(inputs)...)
	y, backward := f(func(t *tensor.Tensor) *tensor.Tensor {
		if n == nil {
			return t
		}
		return handle(n.Save(core.Inside(t)))
	})
	if n == nil {
		return y
	}
	if backward == nil {
		core.PanicMisuse("%s: the function returned no Backward: for a constant, call autograd.Detach", op)
	}
	t := core.Inside(y)
	core.Check(op, t)
	t = t.View(op, t.Shape, t.Layout) // y may be an input, which keeps its own gradient
	n.End(func() { n.GiveAll(core.Insides(backward(handle(n.Grad(0))))) }, t)
	return handle(t)
}
