package tensor

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// Gradient shares that of a maximum or minimum evenly among equal elements.
func (r reduce) Gradient(n *core.Node) core.GradientRule {
	in := n.In[0]
	dim := core.Dim(in.Shape, r.dim)
	return chained(n, func(int) chain {
		if r.how == device.Sum || r.how == device.Mean {
			return func(g *Tensor) *Tensor {
				if r.how == device.Mean {
					g = MulScalar(g, 1/float32(in.Shape[dim]))
				}
				return apply(n.Op, expand{dim: dim, like: &in.Spec}, Unsqueeze(g, dim))
			}
		}
		x, y := save(n, in), save(n, n.Out[0])
		return func(g *Tensor) *Tensor {
			chosen := Cast(Equal(x, Unsqueeze(y, dim)), dtype.F32)
			return Mul(chosen, Unsqueeze(Div(wide(g), Sum(chosen, dim)), dim))
		}
	})
}

// expand repeats a dimension of 1, to have the size and the shards that it has in another tensor.
type expand struct {
	core.OnFloats
	dim  int
	like *core.Spec
}

func (p expand) Infer(s *core.Signature) {
	layout := s.In[0].Layout
	if axis, ok := p.like.Layout.Splitting(p.dim); ok {
		layout.Set(axis, p.like.Layout[axis])
	}
	s.Result(s.In[0].Like(p.like.Shape, layout))
}

func (expand) Emit(e *core.Emitter) {
	x, out := e.In[0], e.Out[0]
	e.Queue(&device.Elementwise{Dst: e.Ptr(out), A: device.Array(e.Ptr(x), strides(x.Local, len(out.Local))...), Type: x.Type, Shape: out.Local})
}

// Gradient sums from the other end. Taking the running sum from the total would cancel.
func (c cumSum) Gradient(n *core.Node) core.GradientRule {
	return func() {
		g := handle(n.Deferred(0))
		dim := core.Dim(n.In[0].Shape, c.dim)
		reversed := Arange(g.Rank(), dtype.I32, n.In[0].Shape[dim]-1, -1, -1)
		n.Give(0, core.Inside(Gather(CumSum(Gather(g, dim, reversed), dim), dim, reversed)))
	}
}

func (p softmax) Gradient(n *core.Node) core.GradientRule {
	dim := core.Dim(n.In[0].Shape, p.dim)
	total := func(x *Tensor) *Tensor { return Unsqueeze(Sum(x, dim), dim) }
	return chained(n, func(int) chain {
		if p.form == device.LogSumExp {
			x := save(n, n.In[0])
			return func(g *Tensor) *Tensor { return Mul(Unsqueeze(wide(g), dim), SoftmaxDim(wide(x), dim)) }
		}
		result := save(n, n.Out[0])
		return func(g *Tensor) *Tensor {
			y := wide(result)
			if g = wide(g); p.form == device.LogProbabilities {
				return Sub(g, Mul(total(g), Exp(y)))
			}
			return Mul(Sub(g, total(Mul(g, y))), y)
		}
	})
}
