package ccl

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/schedule"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// AllReduce sums a tensor that is partial along the axis, and gives every rank
// there the result.
func AllReduce(x *tensor.Tensor, axis mesh.Axis, options ...Options) *tensor.Tensor {
	const op = "ccl.AllReduce"
	if repeat(op, x, core.AxisOf(axis), options) {
		return options[0].Into
	}
	c := begin(op, schedule.AllReduce, x, core.AxisOf(axis), options)
	out := c.reduce(core.Along{})
	if c.into != nil && c.Queued != nil {
		c.x.Rank.LastSum = core.Repeat{Request: requestOf(c.x, c.Axis, &options[0]), Op: c.Queued}
	}
	return out
}

// ReduceScatter sums a tensor that is partial along the shard's axis, and
// gives each rank its part:
//
//	ccl.ReduceScatter(x, tensor.Shard(mesh.Axis0, 0))
func ReduceScatter(x *tensor.Tensor, to tensor.Placement, options ...Options) *tensor.Tensor {
	c := begin("ccl.ReduceScatter", schedule.ReduceScatter, x, core.Inside(&to).Axis, options)
	return c.reduce(c.shard(to))
}

func (c *call) shard(to tensor.Placement) core.Along {
	p := core.Inside(&to)
	if p.State != core.Sharded {
		core.Refuse("%s: the placement must be a tensor.Shard", c.op)
	}
	return p.Apply(c.x.Rank, c.x.Shape)
}

func (c *call) reduce(to core.Along) *tensor.Tensor {
	c.expect(core.Partial)
	if t := c.x.Type; !t.IsFloat() && !t.IsInteger() {
		core.Refuse("%s: values of %v cannot be combined", c.op, t)
	}
	if !c.named && (c.Reduce == device.Sum || c.Reduce == device.Mean) {
		c.Method = c.x.Rank.SumMethod(c.x.Type)
	}
	if c.Wire.Compresses() && c.Kind == schedule.ReduceScatter {
		return c.reduceAndKeep(to)
	}
	return c.run(to)
}

// reduceAndKeep is a reduce-scatter by way of an all-reduce.
func (c *call) reduceAndKeep(to core.Along) *tensor.Tensor {
	s, all := c.x.Rank.Enter(), *c
	all.Kind, all.into = schedule.AllReduce, nil
	return c.deliver(s, core.Inside(all.run(core.Along{})).Conform(c.op, c.x.Layout.With(c.Axis, to)))
}

// deliver ends the scope of a call that took several steps, and copies its
// result to the destination if it has one.
func (c *call) deliver(s core.Scope, out *core.Tensor) *tensor.Tensor {
	if c.into != nil {
		out.RefuseExact(c.op + ", with a destination")
		c.into.CheckDestination(c.op, out.Type, out.Shape, &out.Layout)
		tensor.Assign(core.Handle[tensor.Tensor](c.into), core.Handle[tensor.Tensor](out))
		out = c.into
	}
	return core.Handle[tensor.Tensor](s.Return(out))
}

// AllGather gives every rank along the axis the whole of the dimension that is
// sharded there.
func AllGather(x *tensor.Tensor, axis mesh.Axis, options ...Options) *tensor.Tensor {
	c := begin("ccl.AllGather", schedule.AllGather, x, core.AxisOf(axis), options)
	c.expect(core.Sharded)
	return c.run(core.Along{})
}

// AllToAll takes a tensor that is sharded along the given shard's axis, and
// shards it that way instead.
func AllToAll(x *tensor.Tensor, to tensor.Placement, options ...Options) *tensor.Tensor {
	c := begin("ccl.AllToAll", schedule.AllToAll, x, core.Inside(&to).Axis, options)
	c.expect(core.Sharded)
	return c.run(c.shard(to))
}

// Broadcast gives every rank along the axis the values held by the one whose
// index there is root. The result is replicated; the input is not sharded there.
func Broadcast(x *tensor.Tensor, axis mesh.Axis, root int, options ...Options) *tensor.Tensor {
	c := begin("ccl.Broadcast", schedule.Broadcast, x, core.AxisOf(axis), options)
	c.x.RefuseExact(c.op)
	if w := c.x.Rank.Size(c.Axis); root < 0 || root >= w {
		core.Refuse("%s: there is no root %d among the %d ranks along %v", c.op, root, w, c.Axis)
	}
	for a, along := range c.x.Layout {
		if a := core.Axis(a); along.State == core.Sharded && (a == c.Axis || a == core.All || c.Axis == core.All) {
			core.Refuse("%s: the tensor (%v) is sharded: call ccl.AllGather along %v", c.op, c.x, a)
		}
	}
	c.Root = root
	return c.run(core.Along{})
}

// Barrier holds back the rank's later operations until every rank along the
// axis has finished its earlier ones. It is queued like any other; follow it
// with [mesh.Rank.Sync] to wait for it.
func Barrier(r *mesh.Rank, axis mesh.Axis) {
	rank, c := core.Inside(r), schedule.Collective{Kind: schedule.Barrier, Axis: core.AxisOf(axis)}
	if rank.Size(c.Axis) > 1 {
		c.Run(rank, device.Buffers{})
	}
}
