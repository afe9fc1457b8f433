package tensor

import (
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
	t := core.Inside(x)
	for axis, a := range t.Layout {
		if a.State == core.Sharded && core.Overlap(a.Ranges) {
			t = t.Disjoint(op, core.Axis(axis))
		}
	}
	return handle(t)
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
