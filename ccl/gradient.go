package ccl

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/schedule"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Gradient passes through whatever keeps the global value. The tape then places it, and so
// finds the opposite collective.
func (c collective) Gradient(n *core.Node) core.GradientRule {
	x := n.In[0]
	switch whole := x.Layout.With(c.axis, core.AxisPlacement{}); {
	case c.kind == schedule.Broadcast && !whole.Equal(&x.Layout):
		return func() { n.GiveTerm(0, c.toRoot(n.Grad(0), x)) }
	case c.reduce == Sum:
		return n.Pass
	case c.reduce == Mean:
		return func() {
			n.Give(0, core.Inside(tensor.MulScalar(handle(n.Deferred(0)), 1/float32(x.Rank.Size(c.axis)))))
		}
	}
	term, result := n.Save(x), n.Save(n.Out[0])
	return func() { n.GiveTerm(0, c.toChosen(n.Op, n.Grad(0), term, result)) }
}

// toRoot is the gradient of a broadcast term, which only the root gets. Its peers along an
// axis where x is replicated hold the same term, so there it is a sum.
func (c collective) toRoot(g, x *core.Tensor) *core.Tensor {
	const op = "ccl.Broadcast"
	if x.Rank.Index(c.axis) != c.root {
		g = g.Zeros(op, g.Type)
	}
	layout := g.Layout
	for axis := range core.Axis(x.Rank.Axes) {
		if c.axis == core.All && !x.IsPartial(axis) {
			layout[axis].State = core.Partial
		}
	}
	return g.View(op, g.Shape, layout)
}

// toChosen shares the gradient of a maximum or minimum among the ranks whose terms equal it.
func (c collective) toChosen(op string, g, term, result *core.Tensor) *core.Tensor {
	axis := core.PublicAxis[mesh.Axis](c.axis)
	whole := func(t *core.Tensor) *tensor.Tensor {
		if c.to != nil {
			return AllGather(handle(t), axis)
		}
		return handle(t)
	}
	// Along another axis these may be terms too, of which each rank compares its own.
	own := func(t *tensor.Tensor) *tensor.Tensor {
		layout := core.Inside(t).Layout
		for a := range layout {
			if layout[a].State == core.Partial {
				layout[a] = core.AxisPlacement{}
			}
		}
		return handle(core.Inside(t).View(op, term.Shape, layout))
	}
	chosen := tensor.Cast(tensor.Equal(own(handle(term)), own(whole(result))), dtype.F32)
	count := AllReduce(handle(core.Inside(chosen).View(op, term.Shape, term.Layout)), axis, Options{Algorithm: TwoShot})
	return core.Inside(tensor.Mul(tensor.Cast(whole(g), dtype.F32), tensor.Div(chosen, own(count))))
}
