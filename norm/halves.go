package norm

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/tensor"
)

// Measure is the first half of a distributed norm: the statistics of this rank's
// part of each row. They are float64, of shape parts × rows × 1, and hold the sum
// of squares. The parts are sharded along the axis that shards x's columns, so
//
//	n.Apply(x, ccl.AllGather(n.Measure(x), axis))
//
// has the bits of n.Forward(x), with room for other work in between. Exact mode
// refuses both halves, whose rounding depends on the number of parts.
func (n RMS) Measure(x *tensor.Tensor) *tensor.Tensor { return n.call().firstHalf(x) }

// Apply is the second half: it normalises x by the gathered statistics. It
// communicates only if Fusion.Quant needs the scale of a whole row, or of a group that a shard cuts.
// Its gradient is that of the whole norm, so the statistics must be those of x.
func (n RMS) Apply(x, statistics *tensor.Tensor) *tensor.Tensor {
	return n.call().secondHalf(x, statistics)
}

// Measure is as [RMS.Measure], with three numbers for each part of a row: its
// width, its mean, and the sum of squared distances from that mean.
func (n Layer) Measure(x *tensor.Tensor) *tensor.Tensor { return n.call().firstHalf(x) }

// Apply is as [RMS.Apply].
func (n Layer) Apply(x, statistics *tensor.Tensor) *tensor.Tensor {
	return n.call().secondHalf(x, statistics)
}

func (c *call) checkHalf(x *core.Tensor) {
	c.check(x, nil)
	x.RequireSummed(c.op)
	if x.Rank.Exact {
		core.PanicMisuse("%s: in exact mode a norm cannot be taken in halves: call Forward", c.op)
	}
}

func (c *call) firstHalf(input *tensor.Tensor) *tensor.Tensor {
	x := core.Inside(input)
	c.op += ".Measure"
	c.checkHalf(x)
	var statistics *core.Tensor
	x.Rank.Untracked(func() { statistics = core.Apply(c.op, measure{stages{kind: c.kind}}, x, nil) })
	return handle(statistics)
}

func (c *call) secondHalf(input, statistics *tensor.Tensor) *tensor.Tensor {
	x, s := core.Inside(input), core.Inside(statistics)
	c.op += ".Apply"
	c.checkHalf(x)
	core.Check(c.op, s)
	n := c.begin(x, nil)
	y := c.apply(x, s)
	if n != nil {
		n.End(c.gradient(n, x), y, nil)
	}
	return handle(y)
}
