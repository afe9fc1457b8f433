package optim

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

const normOp = "optim.Norm"

// Norm is the root of the sum of the squares of all the gradients, as a replicated float32 of no dimensions.
// An element that several ranks hold counts once. All ranks call it, and get the same bits.
func Norm(grads []*tensor.Tensor) *tensor.Tensor {
	const op = normOp
	if len(grads) == 0 {
		core.PanicMisuse("%s: there are no gradients", op)
	}
	for _, g := range core.Insides(grads) {
		core.Expect(op, core.Floats, g)
		g.RequireSummed(op)
	}
	r := grads[0].Rank()
	scope := tensor.Enter(r)
	return scope.Return(root(squares(r, grads)))
}

// squares is a partial sum over all ranks.
func squares(r *mesh.Rank, grads []*tensor.Tensor) *tensor.Tensor {
	const op = normOp
	scope, total := tensor.Enter(r), tensor.Full(r, dtype.F32, nil, 0, tensor.Partial(mesh.All))
	for _, g := range grads {
		if g.Type() != dtype.F32 {
			g = tensor.Cast(g, dtype.F32)
		}
		total = tensor.Add(total, handle(core.Apply(op, sumSquares{}, core.Inside(g).WithoutOverlaps(op))))
		scope.Sweep(total)
	}
	return scope.Return(total)
}

// root names an algorithm, which keeps the sum from a default wire format that could overflow.
func root(squares *tensor.Tensor) *tensor.Tensor {
	return tensor.Sqrt(ccl.AllReduce(squares, mesh.All, ccl.Options{Algorithm: ccl.OneShot}))
}

// sumSquares is the primitive that reads float32 shards once, and leaves a partial sum where they are sharded.
type sumSquares struct{ core.OnFloats }

func (sumSquares) Infer(s *core.Signature) {
	if s.Rank.Exact {
		s.PanicMisuse("in exact mode the sum would depend on the mesh")
	}
	var layout core.Layout
	for axis, a := range s.In[0].Layout {
		if a.State == core.Sharded {
			layout[axis].State = core.Partial
		}
	}
	s.Result(core.Spec{Type: dtype.F32, Layout: layout})
}

func (sumSquares) Emit(e *core.Emitter) {
	op := &device.Squares{Src: e.Ptr(e.In[0]), Count: e.In[0].Count()}
	op.Dst = e.Scratch(dtype.F32, op.Runs())
	e.Queue(op)
	e.Queue(&device.Reduce{Dst: e.Ptr(e.Out[0]), Lines: device.Lines{Src: op.Dst, Type: dtype.F32, Outer: 1, Size: op.Runs(), Inner: 1}, Reduction: device.Sum})
}
