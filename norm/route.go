package norm

import (
	"math"
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

// call is either norm.
type call struct {
	op   string
	kind device.NormKind
	Layer
	quant core.Quant // of the result, once it has been checked
}

func handle(t *core.Tensor) *tensor.Tensor { return core.Handle[tensor.Tensor](t) }

func (c *call) run(input, previous *tensor.Tensor, keepSum bool) (_, _ *tensor.Tensor) {
	x, residual := core.Inside(input), core.Inside(previous)
	c.check(x, residual)
	scope, n := tensor.Enter(input.Rank()), c.begin(x, residual)
	work, result := c.layouts(x, residual)
	if err := c.quant.Fits(x.Shape[len(x.Shape)-1]); err != nil { // before any rank waits
		core.PanicMisuse("%s: %v", c.op, err)
	}
	if residual != nil {
		residual = residual.RedistributeLocal(c.op, work)
	}
	y, sum, fused := c.fuse(x, residual, &work, &result, keepSum || n != nil)
	if !fused {
		y, sum = c.normalize(place(x, work), residual)
		result, _ = c.quant.WholeGroups(x.Shape, result)
		y = place(y, result)
	}
	var rule core.GradientRule
	if n != nil {
		rule = c.gradient(n, sum)
	}
	switch {
	case !keepSum:
		sum = nil
	case sum == x:
		sum = x.View(c.op, x.Shape, x.Layout) // the caller may free either
	}
	n.End(rule, y, sum)
	scope.Exit(handle(y), handle(sum))
	return handle(y), handle(sum)
}

func place(t *core.Tensor, l core.Layout) *core.Tensor {
	if t.Layout.Equal(&l) {
		return t
	}
	return core.Inside(ccl.Redistribute(handle(t), core.Placements[tensor.Placement](l)...))
}

func (c *call) check(x, residual *core.Tensor) {
	core.Expect(c.op, core.Floats|core.ExactSum, x)
	width := x.Shape[core.Dim(x.Shape, -1)]
	for _, p := range [...]*core.Tensor{core.Inside(c.Weight), core.Inside(c.Bias)} {
		if p == nil {
			continue
		}
		core.Expect(c.op, core.Floats, p)
		if !slices.Equal(p.Shape, []int{width}) {
			core.PanicMisuse("%s: a weight or bias of shape %v does not fit rows of %d", c.op, p.Shape, width)
		}
	}
	if residual != nil {
		core.Expect(c.op, core.Floats, residual)
		residual.RequireSummed(c.op + ", for its residual")
		if residual.Type != x.Type || !slices.Equal(residual.Shape, x.Shape) {
			core.PanicMisuse("%s: the residual (%v) differs in type or shape from the input (%v)", c.op, residual, x)
		}
	}
	if c.Eps < 0 || math.IsNaN(c.Eps) || math.IsInf(c.Eps, 0) {
		core.PanicMisuse("%s: Eps must be finite and not negative, not %v", c.op, c.Eps)
	}
	if c.Fusion.Quant != (quant.Format{}) {
		c.quant = core.Format(c.Fusion.Quant).Quant(c.op, x.Type)
	}
}

// layouts says how the sum lies while it is normalised, and how the result does.
func (c *call) layouts(x, residual *core.Tensor) (work, result core.Layout) {
	for axis, placement := range x.Layout {
		switch {
		case placement.State == core.Sharded:
			work[axis], result[axis] = placement, placement
		case residual != nil:
			work[axis] = residual.Layout[axis]
		}
	}
	if axis, ok := summed(x); ok && residual == nil && c.Fusion.Scatter {
		work = work.With(axis, core.Placement{Axis: axis, AxisPlacement: core.AxisPlacement{State: core.Sharded}}.Apply(x.Rank, x.Shape))
	}
	if c.Fusion.NoGather {
		result = work
	}
	return work, result
}

// summed is the axis that one collective would reduce x along.
func summed(x *core.Tensor) (core.Axis, bool) {
	if x.IsPartial(core.All) {
		return core.All, true
	}
	return x.Layout.Find(core.Partial)
}

// splitRows is the axis, if any, along which several ranks share each row.
func splitRows(x *core.Tensor, l *core.Layout) (core.Axis, bool) {
	axis, ok := l.Splitting(len(x.Shape) - 1)
	return axis, ok && x.Rank.Size(axis) > 1
}
