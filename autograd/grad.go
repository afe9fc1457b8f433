package autograd

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/tensor"
)

func handle(t *core.Tensor) *tensor.Tensor { return core.Handle[tensor.Tensor](t) }

// Grad calls f, which computes a loss of one element, and returns that loss, replicated, and
// its gradient by each of some tensors of floats, the leaves. All ranks call it, and it can be captured.
//
// A gradient is float32, has its leaf's shape and shards, and is never a partial sum. It is
// zero if the loss does not depend on that leaf. A loss that depends on none is refused.
func Grad(leaves []*tensor.Tensor, f func() *tensor.Tensor) (loss *tensor.Tensor, grads []*tensor.Tensor) {
	const op = "autograd.Grad"
	if len(leaves) == 0 {
		core.PanicMisuse("%s: there are no leaves", op)
	}
	core.Check(op, core.Inside(leaves[0]))
	tape := core.Inside(leaves[0]).Rank.OpenTape(op, algebra{}, core.Insides(leaves))
	defer tape.Close()
	result := core.Inside(f())
	switch core.Expect(op+", for the loss", core.Floats, result); {
	case core.Product(result.Shape) != 1:
		core.PanicMisuse("%s: the loss (%v) must have one element: call tensor.Sum or tensor.Mean", op, result)
	case !result.Tracked():
		core.PanicMisuse("%s: the loss was not computed from any leaf inside the function", op)
	}
	seed := tensor.Full(handle(result).Rank(), result.Type, result.Shape, 1)
	defer seed.Free()
	for i, g := range tape.Backward(result, core.Inside(seed)) {
		if g == nil {
			g = core.Inside(leaves[i]).Zeros(op, dtype.F32)
		}
		grads = append(grads, handle(g))
	}
	return ccl.Redistribute(handle(result)), grads
}

type algebra struct{}

func (algebra) Add(a, b *core.Tensor) *core.Tensor {
	return core.Inside(tensor.Add(handle(a), handle(b)))
}

func (algebra) Cast(t *core.Tensor, to dtype.Type) *core.Tensor {
	return core.Inside(tensor.Cast(handle(t), to))
}

func (algebra) Redistribute(t *core.Tensor, l core.Layout) *core.Tensor {
	return core.Inside(ccl.Redistribute(handle(t), core.Placements[tensor.Placement](l)...))
}
