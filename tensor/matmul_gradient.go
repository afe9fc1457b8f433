package tensor

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

func (m matMul) Gradient(n *core.Node) core.GradientRule {
	shared := len(n.In[0].Shape) > len(n.In[1].Shape) // one right side serves the whole batch
	product := func(left, right bool, a, b *Tensor) *Tensor {
		return apply(n.Op, matMul{transposes: transposes{left, right}}, disjoint(n.Op, a), disjoint(n.Op, b))
	}
	return chained(n, func(input int) chain {
		other := save(n, n.In[1-input])
		return func(g *Tensor) *Tensor {
			switch {
			case input == 0 && !m.left:
				return product(false, !m.right, g, other)
			case input == 0 && shared:
				return Transpose(product(false, !m.right, g, other), -2, -1)
			case input == 0:
				return product(m.right, true, other, g)
			case shared:
				a, b := other, g
				if m.left {
					a = Transpose(a, -2, -1)
				}
				if m.right {
					a, b = b, a
				}
				return apply(n.Op, outerProducts{}, disjoint(n.Op, a), disjoint(n.Op, b))
			case m.right:
				return product(true, m.left, g, other)
			}
			return product(!m.left, false, other, g)
		}
	})
}

// disjoint drops the copies in overlapping shards, which a product would count twice.
func disjoint(op string, x *Tensor) *Tensor {
	return handle(core.Inside(x).WithoutOverlaps(op))
}

// outerProducts is aᵀ·b, where all dimensions but the last number the rows. Those lie alike in both.
type outerProducts struct{ core.OnFloats }

func (outerProducts) Infer(s *core.Signature) {
	var layout core.Layout
	shape := make([]int, 2)
	for i, x := range s.In[:2] {
		last := len(x.Shape) - 1
		shape[i] = x.Shape[last]
		for axis, a := range x.Layout {
			if a.State == core.Sharded && a.Dim == last {
				layout[axis] = a.On(i)
			} else if a.State != core.Replicated {
				layout[axis] = core.AxisPlacement{State: core.Partial}
			}
		}
	}
	s.Result(s.In[0].Like(shape, layout))
}

func (outerProducts) Emit(e *core.Emitter) {
	a, b, out := e.In[0], e.In[1], e.Out[0]
	rows, _ := a.Rows()
	e.Queue(&device.MatMul{
		Dst: e.Ptr(out), A: e.Ptr(a), B: e.Ptr(b), Type: a.Type, TransposedA: true, Batch: 1, M: out.Local[0], N: out.Local[1], K: rows,
	})
}

func (p groupedMatMul) Gradient(n *core.Node) core.GradientRule {
	offsets := save(n, n.In[2])
	return chained(n, func(input int) chain {
		other := save(n, n.In[1-input])
		return func(g *Tensor) *Tensor {
			switch weights := &n.In[1].Spec; {
			case input == 0:
				return apply(n.Op, groupedMatMul{transposes{right: !p.right}}, disjoint(n.Op, g), disjoint(n.Op, other), offsets)
			case p.right:
				return apply(n.Op, groupedOuterProducts{like: weights}, g, other, offsets)
			default:
				return apply(n.Op, groupedOuterProducts{like: weights}, other, g, offsets)
			}
		}
	})
}

// groupedOuterProducts is aᵀ·b over each group's rows, as float32s that are sharded like a stack of
// weights. A group with no rows gives zeros.
type groupedOuterProducts struct {
	core.OnPlain
	like *core.Spec
}

func (p groupedOuterProducts) Infer(s *core.Signature) {
	result := p.like.As(dtype.F32)
	for axis, a := range result.Layout {
		if a.State == core.Sharded {
			continue
		}
		if result.Layout[axis].State = core.Replicated; s.In[0].Layout[axis].State == core.Partial || s.In[1].Layout[axis].State == core.Partial {
			result.Layout[axis].State = core.Partial
		}
	}
	s.Result(result)
}

func (groupedOuterProducts) Emit(e *core.Emitter) {
	a, b, out := e.In[0], e.In[1], e.Out[0]
	for group := range out.Local[0] {
		e.Queue(&device.WeightGradient{
			Dst: e.Ptr(out).Add(dtype.F32.Bytes(group * out.Local[1] * out.Local[2])), Grad: e.Ptr(a), X: e.Ptr(b),
			Span: e.Ptr(e.In[2]).Add(dtype.I32.Bytes(out.Held(0).Start + group)), Share: 1 / float64(out.Shape[0]),
			Rows: a.Local[0], Outputs: out.Local[1], Inputs: out.Local[2], Stride: out.Local[1], Type: a.Type,
		})
	}
}
