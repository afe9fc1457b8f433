package optim

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Norm is the root of the sum of the squares of all the gradients, as a replicated float32 of no dimensions.
// An element that several ranks hold counts once. All ranks call it, and get the same bits.
func Norm(grads []*tensor.Tensor) *tensor.Tensor {
	const op = "optim.Norm"
	if len(grads) == 0 {
		core.PanicMisuse("%s: there are no gradients", op)
	}
	for _, g := range core.Insides(grads) {
		core.Expect(op, core.Floats, g)
		g.RequireSummed(op)
	}
	r := grads[0].Rank()
	scope, total := tensor.Enter(r), tensor.Full(r, dtype.F32, nil, 0, tensor.Partial(mesh.All))
	for _, g := range grads {
		if g.Type() != dtype.F32 {
			g = tensor.Cast(g, dtype.F32)
		}
		squares := tensor.Mul(g, g)
		for range g.Shape() {
			squares = tensor.Sum(squares, -1)
		}
		total = tensor.Add(total, squares)
		scope.Sweep(total)
	}
	// Naming an algorithm keeps the sum from a default wire format, which could overflow.
	return scope.Return(tensor.Sqrt(ccl.AllReduce(total, mesh.All, ccl.Options{Algorithm: ccl.OneShot})))
}
