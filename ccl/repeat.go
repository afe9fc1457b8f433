package ccl

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// A loop that sums into one destination makes the same call again and again, and
// for a small message the checks take longer than the exchange. A tensor's type,
// shape and placement never change, so they need not be repeated.

func requestOf(x *core.Tensor, axis core.Axis, o *Options) core.Request {
	return core.Request{
		X: x, Into: core.Inside(o.Into), Axis: axis, Reduce: device.Reduction(o.Reduce), Links: o.Links,
		Named: core.Method{Algorithm: core.Algorithm(o.Algorithm), Wire: core.Wire(o.Wire)}, Defaults: x.Rank.Defaults,
	}
}

// repeat queues the rank's last all-reduce again, if that is what was asked for.
func repeat(op string, input *tensor.Tensor, axis core.Axis, options []Options) bool {
	x := core.Inside(input)
	if x == nil || len(options) != 1 || x.Rank.LastSum.Request != requestOf(x, axis, &options[0]) {
		return false
	}
	last := &x.Rank.LastSum
	core.Check(op, x, last.Into)
	// Either may have moved, to part from a view of it.
	if dst, was := last.Into.WritePtr(), &last.Op.Buffers; dst != was[device.Output] || x.Ptr() != was[device.Input] {
		return false
	}
	x.Rank.Run(last.Op)
	return true
}
