package ccl

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/schedule"
	"github.com/weft/weft/tensor"
)

// collective is the primitive that changes a tensor's placement along an axis. Its
// inputs are the tensor, and its destination if it has one.
type collective struct {
	kind        schedule.Kind
	axis        core.Axis
	to          *core.AxisPlacement // nil for replicated
	root, links int
	reduce      Reduction
	named       Defaults    // by the caller
	defaults    core.Method // the rank's
}

// A call is a collective and what it is applied to.
type call struct {
	collective
	op      string
	x, into *core.Tensor
}

func (c *call) begin(op string, kind schedule.Kind, x *tensor.Tensor, axis core.Axis, options []Options) {
	c.op, c.x = op, core.Inside(x)
	core.Check(op, c.x)
	c.kind, c.axis, c.defaults = kind, c.x.Rank.Need(axis), c.x.Rank.Defaults
	if len(options) > 1 {
		core.PanicMisuse("%s takes at most one Options", op)
	}
	for i := range options {
		o := &options[i]
		c.into, c.links, c.reduce, c.named = core.Inside(o.Into), o.Links, o.Reduce, Defaults{o.Algorithm, o.Wire}
	}
}

func (c *call) run() *tensor.Tensor {
	if c.into == nil {
		return handle(core.Apply(c.op, c.collective, c.x))
	}
	if c.x.Exact {
		return c.inSteps(func(c call) *tensor.Tensor { return c.run() }) // the destination takes the rounded sum
	}
	return handle(core.Repeat(c.op, &c.collective, c.x, c.into))
}

// inSteps makes a call that is more than one primitive, and then copies its result to
// the destination if it has one.
func (c *call) inSteps(steps func(call) *tensor.Tensor) *tensor.Tensor {
	scope, bare := c.x.Rank.Enter(), *c
	bare.into = nil
	out := core.Inside(steps(bare))
	if c.into != nil {
		out = out.AssignTo(c.op+", with a destination", c.into)
	}
	return handle(scope.Return(out))
}

func handle(t *core.Tensor) *tensor.Tensor { return core.Handle[tensor.Tensor](t) }

func (c collective) reduces() bool {
	return c.kind == schedule.AllReduce || c.kind == schedule.ReduceScatter
}

func (c collective) Accepts(input int) core.Form {
	switch {
	case input == 1:
		return core.AnyPlain
	case c.kind == schedule.Broadcast || c.reduce != Sum:
		return core.Movable &^ core.ExactSum
	}
	return core.Movable
}

// Infer checks all that can be checked before any rank waits.
func (c collective) Infer(s *core.Signature) {
	x, links := s.In[0], s.Rank.Groups[c.axis].Pool.Links
	switch {
	case c.links < 0 || c.links > links:
		s.PanicMisuse("%d links were asked for, and %v has %d", c.links, c.axis, links)
	case c.reduce > Mean:
		s.PanicMisuse("there is no reduction %d", c.reduce)
	case c.reduce != Sum && !c.reduces():
		core.PanicMisuse("%s combines nothing, so it takes no reduction", s.Op)
	}
	c.checkMethod(s.Op, x)
	c.checkPlacement(s, x)

	result := x.Spec
	result.Layout.Set(c.axis, c.target())
	switch {
	case len(s.In) == 2 && x.Quant.Present():
		s.PanicMisuse("a quantised tensor cannot be given a destination")
	case len(s.In) == 2:
		s.Into(1, result)
		s.Repeatable()
	case s.Rank.Size(c.axis) == 1:
		s.View(0, result)
	default:
		s.Result(result)
	}
}

// RowWise implements [core.RowWise].
func (c collective) RowWise(*core.Tensor) bool {
	return c.reduce == Sum && (c.kind == schedule.AllReduce || c.kind == schedule.AllGather)
}

func (c collective) target() core.AxisPlacement {
	if c.to == nil {
		return core.AxisPlacement{}
	}
	return *c.to
}

// checkPlacement refuses an input that is not in the state that the collective starts from.
func (c collective) checkPlacement(s *core.Signature, x *core.Tensor) {
	const advice = "the tensor (%v) is not %s along %v; ccl.Redistribute picks the collective that it needs"
	switch w := s.Rank.Size(c.axis); {
	case c.kind == schedule.Broadcast:
		if c.root < 0 || c.root >= w {
			s.PanicMisuse("there is no root %d among the %d ranks along %v", c.root, w, c.axis)
		}
		for a, placement := range x.Layout {
			if a := core.Axis(a); placement.State == core.Sharded && (a == c.axis || a == core.All || c.axis == core.All) {
				s.PanicMisuse("the tensor (%v) is sharded: call ccl.AllGather along %v", x, a)
			}
		}
	case !c.reduces():
		if !x.Layout.Is(c.axis, core.Sharded) {
			s.PanicMisuse(advice, x, "sharded", c.axis)
		}
	case !x.IsPartial(c.axis):
		s.PanicMisuse(advice, x, "a partial sum", c.axis)
	case !x.Type.IsFloat() && !x.Type.IsInteger():
		s.PanicMisuse("values of %v cannot be combined", x.Type)
	}
}

func (c collective) Emit(e *core.Emitter) {
	x, out := e.In[0], e.Out[0]
	if e.Rank.Size(c.axis) == 1 {
		e.Copy(out, x)
		return
	}
	s := schedule.Collective{Kind: c.kind, Axis: c.axis, Method: c.method(x), Reduce: device.Reduction(c.reduce), Links: c.links, Root: c.root}
	if c.kind != schedule.AllReduce && !s.Algorithm.Relays() {
		s.Algorithm = core.Auto // there is only one direct way
	}
	results := e.Arrays(out)
	for i, src := range e.Arrays(x) {
		dst := &results[i]
		// A row's scale is replicated over the ranks that split the row, so it may
		// need less than the codes did, or nothing.
		switch from, to := &src.Layout[c.axis], &dst.Layout[c.axis]; {
		case i == 0 || c.kind == schedule.Broadcast:
		case from.State == core.Replicated && to.State == core.Replicated:
			e.Queue(src.CopyTo(dst.Ptr))
			continue
		case from.State == core.Replicated:
			e.CopyArray(dst, 0, &src, to.Dim, to.Ranges[e.Rank.Index(c.axis)])
			continue
		case to.State == core.Replicated:
			s.Kind = schedule.AllGather
		}
		src.InHeap = src.InHeap && out != x // or peers would read it while it changes
		src.InWholeBytes()
		dst.InWholeBytes()
		s.Describe(e.Rank, &src)
		s.To = dst.Layout[c.axis]
		s.Emit(e.Rank, e, device.Buffers{device.Input: src.Ptr, device.Output: dst.Ptr})
	}
}
