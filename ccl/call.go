package ccl

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/schedule"
	"github.com/weft/weft/tensor"
)

// A call is one collective on its way from a tensor to a schedule.
type call struct {
	schedule.Collective
	op      string
	x, into *core.Tensor
	named   bool // the caller chose the method
}

// begin checks all that can be checked before any rank waits.
func begin(op string, kind schedule.Kind, x *tensor.Tensor, axis core.Axis, options []Options) call {
	c := call{op: op, x: core.Inside(x)}
	core.Check(op, c.x.Summand())
	c.Kind, c.Axis = kind, axis
	if len(options) == 0 {
		return c
	}
	o, links := options[0], c.x.Rank.Groups[axis].Pool.Links
	switch {
	case len(options) > 1:
		core.Refuse("%s takes at most one Options", op)
	case o.Links < 0 || o.Links > links:
		core.Refuse("%s: %d links were asked for, and %v has %d", op, o.Links, axis, links)
	case o.Reduce > Mean:
		core.Refuse("%s: there is no reduction %d", op, o.Reduce)
	case o.Reduce != Sum && kind != schedule.AllReduce && kind != schedule.ReduceScatter:
		core.Refuse("%s combines nothing, so it takes no reduction", op)
	}
	c.setMethod(Defaults{o.Algorithm, o.Wire})
	c.Reduce, c.Links = device.Reduction(o.Reduce), o.Links
	if c.into = core.Inside(o.Into); c.into != nil {
		core.Check(op, c.x.Summand(), c.into)
	}
	return c
}

// expect refuses an input that is not in the state that the collective starts from.
func (c *call) expect(state core.State) {
	if !c.x.Layout.Is(c.Axis, state) {
		want := [...]string{core.Sharded: "sharded", core.Partial: "a partial sum"}[state]
		core.Refuse("%s: the tensor (%v) is not %s along %v; ccl.Redistribute picks the collective that it needs", c.op, c.x, want, c.Axis)
	}
}

// run changes the input's placement along the axis.
func (c *call) run(to core.Along) *tensor.Tensor {
	x, r := c.x, c.x.Rank
	if x.Steps != nil {
		return c.runExactly(to)
	}
	if from := x.Layout[c.Axis]; c.Kind == schedule.AllToAll && from.Dim != to.Dim && core.Overlap(from.Ranges) {
		// A piece would be cut on two dimensions, so drop the overlaps first.
		x = x.Disjoint(c.Axis)
		defer x.Free()
	}
	layout, out := x.Layout.With(c.Axis, to), c.into
	switch {
	case out != nil && x.Scales != nil:
		core.Refuse("%s: a quantised tensor cannot be given a destination", c.op)
	case out != nil:
		out.CheckDestination(c.op, x.Type, x.Shape, &layout)
	case r.Size(c.Axis) == 1:
		return core.Handle[tensor.Tensor](x.View(x.Shape, layout))
	default:
		out = x.Like(x.Shape, layout)
	}
	c.exchange(out, x)
	if x.Scales != nil {
		c.exchangeScales(out.Scales, x.Scales)
	}
	return core.Handle[tensor.Tensor](out)
}

func (c *call) exchange(out, x *core.Tensor) {
	r, s := x.Rank, c.Collective
	dst := out.WritePtr()
	if r.Size(c.Axis) == 1 {
		x.CopyTo(dst)
		return
	}
	src := x.Ptr()
	s.Describe(x.Packed())
	s.To = out.Packed().Layout[c.Axis]
	if c.Kind != schedule.AllReduce && !c.Algorithm.Relays() {
		s.Algorithm = core.Auto // there is only one direct way
	}
	if out == x {
		s.InHeap = false // peers would read it while it changes
	}
	s.Run(r, device.Buffers{device.Input: src, device.Output: dst})
	c.Queued = s.Queued
}

// exchangeScales follows the codes. A row's scale is replicated over the ranks
// that split the row, so it may need less than they did, or nothing.
func (c *call) exchangeScales(out, scales *core.Tensor) {
	from, to := scales.Layout[c.Axis], out.Layout[c.Axis]
	switch {
	case c.Kind == schedule.Broadcast:
	case from.State == core.Replicated:
		s := scales.Rank.Enter()
		scales.Conform(c.op, out.Layout).CopyTo(out.Ptr())
		s.Return(nil)
		return
	case to.State == core.Replicated:
		c.Kind = schedule.AllGather
	}
	c.exchange(out, scales)
}
