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
			total = tensor.Add(total, wide(g))
		}
		if total != nil {
			rounded := core.Inside(tensor.Cast(total, sum.Type))
			n.Give(inX, rounded)
			n.Give(inResidual, rounded)
		}
	}
}

// backward gives the gradients of the weight and bias, and returns that of x as float32s if it is needed.
func (c *call) backward(n *core.Node, x, g *tensor.Tensor) *tensor.Tensor {
	x, g = wide(x), wide(g)
	if c.kind == device.LayerNorm {
		x = tensor.Sub(x, rowMean(x))
	}
	scale := tensor.Rsqrt(tensor.AddScalar(rowMean(tensor.Mul(x, x)), float32(c.Eps)))
	x = tensor.Mul(x, scale)
	if n.Needs(inBias) {
		n.Give(inBias, sumRows(g))
	}
	if n.Needs(inWeight) {
		n.Give(inWeight, sumRows(tensor.Mul(g, x)))
	}
	if !n.Needs(inX) && !n.Needs(inResidual) {
		return nil
	}
	if c.Weight != nil {
		g = tensor.Mul(g, tensor.AddScalar(wide(c.Weight), c.Offset))
	} else if c.Offset != 0 {
		g = tensor.MulScalar(g, 1+c.Offset)
	}
	d := tensor.Sub(g, tensor.Mul(rowMean(tensor.Mul(g, x)), x))
	if c.kind == device.LayerNorm {
		d = tensor.Sub(d, rowMean(g))
	}
	return tensor.Mul(d, scale)
}

func wide(x *tensor.Tensor) *tensor.Tensor {
	if x.Type() == dtype.F32 {
		return x
	}
	return tensor.Cast(x, dtype.F32)
}

// rowMean is a column of means, which the ranks that share a row sum.
func rowMean(x *tensor.Tensor) *tensor.Tensor {
	mean, t := tensor.Unsqueeze(tensor.Mean(x, -1), -1), core.Inside(x)
	if axis, split := t.Layout.Splitting(len(t.Shape) - 1); split {
		return ccl.AllReduce(mean, core.PublicAxis[mesh.Axis](axis))
	}
	return mean
}

func sumRows(x *tensor.Tensor) *core.Tensor {
	for len(core.Inside(x).Shape) > 1 {
		x = tensor.Sum(x, 0)
	}
	return core.Inside(x)
}
