package norm

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// begin starts the one node of a call, whatever its route. It is nil if nothing is tracked.
func (c *call) begin(x, residual *core.Tensor) *core.Node {
	return core.Begin(c.op, x, residual, core.Inside(c.Weight), core.Inside(c.Bias))
}

// gradient is the rule of a node whose results are the normalised rows, and perhaps their sum. It
// works where that sum lies, so under sequence parallelism each rank has only its own rows.
func (c call) gradient(n *core.Node, sum *core.Tensor) core.GradientRule {
	sum, c.Weight = n.Save(sum), handle(n.Save(core.Inside(c.Weight)))
	return func() {
		var total *tensor.Tensor
		if g := n.Deferred(0); g != nil {
			want := sum.Layout
			for axis := range core.All {
				if want.Is(axis, core.Replicated) && g.Layout[axis].State == core.Partial {
					want[axis] = g.Layout[axis]
				}
			}
			total = c.backward(n, handle(sum), handle(place(g, want)))
		}
		if g := handle(n.Deferred(1)); total == nil {
			total = g
		} else if g != nil {
			total = tensor.Add(total, g)
		}
		n.Give(inX, core.Inside(total))
		n.Give(inResidual, core.Inside(total))
	}
}

// backward gives the gradients of the weight and bias, and returns that of x.
func (c *call) backward(n *core.Node, x, g *tensor.Tensor) *tensor.Tensor {
	if n.Needs(inBias) {
		n.Give(inBias, sumRows(wide(g)))
	}
	t := core.Inside(x)
	weight := c.Weight
	if weight == nil {
		weight = tensor.Full(x.Rank(), dtype.F32, t.Shape[len(t.Shape)-1:], 1)
	}
	weight = tensor.AddScalar(wide(weight), c.Offset)
	var d, terms *tensor.Tensor
	if _, split := splitRows(t, &t.Layout); split {
		d, terms = c.splitBackward(wide(x), wide(g), weight)
	} else {
		out := t.Rank.Apply(c.op, wholeBackward{kind: c.kind, eps: c.Eps, terms: n.Needs(inWeight)}, t, core.Inside(g), core.Inside(weight))
		d, terms = handle(out[0]), handle(out[1])
	}
	if n.Needs(inWeight) {
		n.Give(inWeight, sumRows(terms))
	}
	return tensor.Cast(d, t.Type)
}

// splitBackward is [wholeBackward] in general operations, for ranks that share each row.
func (c *call) splitBackward(x, g, weight *tensor.Tensor) (d, terms *tensor.Tensor) {
	if c.kind == device.LayerNorm {
		x = tensor.Sub(x, rowMean(x))
	}
	scale := tensor.Rsqrt(tensor.AddScalar(rowMean(tensor.Mul(x, x)), float32(c.Eps)))
	x = tensor.Mul(x, scale)
	terms, g = tensor.Mul(g, x), tensor.Mul(g, weight)
	d = tensor.Sub(g, tensor.Mul(rowMean(tensor.Mul(g, x)), x))
	if c.kind == device.LayerNorm {
		d = tensor.Sub(d, rowMean(g))
	}
	return tensor.Mul(d, scale), terms
}

// wholeBackward is the primitive that takes whole rows, the gradient of their norm and its weight. It gives
// the gradient of the rows, and perhaps each row's term of the weight's.
type wholeBackward struct {
	core.OnFloats
	kind  device.NormKind
	eps   float64
	terms bool
}

func (b wholeBackward) Infer(s *core.Signature) {
	g := s.In[1]
	if s.Result(g.Spec); b.terms {
		s.Result(g.As(dtype.F32))
	}
}

func (b wholeBackward) Emit(e *core.Emitter) {
	x := e.In[0]
	op := &device.NormGradient{
		Dst: e.Ptr(e.Out[0]), X: e.Ptr(x), Grad: e.Ptr(e.In[1]), Weight: e.Ptr(e.In[2]), Eps: b.eps, Type: x.Type, Centered: b.kind == device.LayerNorm,
	}
	if op.Rows, op.Cols = x.Rows(); b.terms {
		op.Terms = e.Ptr(e.Out[1])
	}
	e.Queue(op)
}

func wide(x *tensor.Tensor) *tensor.Tensor {
	if x.Type() == dtype.F32 {
		return x
	}
	return tensor.Cast(x, dtype.F32)
}

// rowMean is a column of means, which the ranks that share a row sum. Like the statistics of
// the forward pass, they take no default wire format.
func rowMean(x *tensor.Tensor) *tensor.Tensor {
	t := core.Inside(x)
	axis, _ := t.Layout.Splitting(len(t.Shape) - 1)
	return ccl.AllReduce(tensor.Unsqueeze(tensor.Mean(x, -1), -1), core.PublicAxis[mesh.Axis](axis), ccl.Options{Algorithm: ccl.OneShot})
}

func sumRows(x *tensor.Tensor) *core.Tensor {
	for len(core.Inside(x).Shape) > 1 {
		x = tensor.Sum(x, 0)
	}
	return core.Inside(x)
}
