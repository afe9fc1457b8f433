package norm

import (
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/quantize"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// normalize norms x + residual, which lie alike and are not partial sums.
func (c *call) normalize(x, residual *core.Tensor) (y, sum *core.Tensor) {
	r, m := x.Rank, core.RowsOf(x)
	if sum = x; residual != nil {
		sum = r.New(x.Type, x.Shape, x.Layout)
		addStage(m, residual, sum)
	}
	axis, split := splitRows(x, &x.Layout)
	if !split {
		y = c.newResult(x, x.Layout)
		c.normStage(m, x.Shape, &x.Layout)
		r.Run(&m.To(y).Local)
		return y, sum
	}
	if r.Exact {
		if residual != nil {
			r.Run(&m.Local)
		}
		return c.normalizeWhole(sum, axis), sum
	}
	// The pass that adds the residual also measures this rank's part of each row.
	all := ccl.AllGather(handle(c.measure(x, m)), core.PublicAxis[mesh.Axis](axis))
	return c.apply(sum, core.Inside(all)), sum
}

// statisticsOf describes x's statistics: parts, then x's rows, then the numbers
// for one part of one row. Each rank holds its own part, or else all of them.
func (c *call) statisticsOf(x *core.Tensor) (shape []int, own, gathered core.Layout) {
	last := len(x.Shape) - 1
	shape = slices.Concat([]int{1}, x.Shape[:last], []int{c.kind.Statistics()})
	gathered = x.Layout.Renumber(func(dim int) int {
		if dim == last {
			return -1
		}
		return dim + 1
	})
	axis, split := x.Layout.Splitting(last)
	if !split {
		return shape, gathered, gathered
	}
	if core.Overlap(x.Layout[axis].Ranges) {
		core.Refuse("%s: the shards of the tensor (%v) overlap, so columns would count twice: call ccl.Redistribute", c.op, x)
	}
	shape[0] = x.Rank.Size(axis)
	return shape, gathered.With(axis, core.Along{State: core.Sharded, Ranges: core.Deal(shape[0], 1, shape[0])}), gathered
}

// measure ends a move over x's rows with their statistics.
func (c *call) measure(x *core.Tensor, m *core.RowMove) *core.Tensor {
	shape, layout, _ := c.statisticsOf(x)
	own := x.Rank.New(dtype.F64, shape, layout)
	m.Move.Rows.Norm, m.Move.Rows.Statistics = c.kind, m.Bind(device.Statistics, own)
	x.Rank.Run(&m.Local)
	return own
}

// apply normalises this rank's columns by the statistics of every part.
func (c *call) apply(x, statistics *core.Tensor) *core.Tensor {
	y := c.newResult(x, x.Layout)
	quantize.Into(y, func() *core.RowMove {
		m := core.RowsOf(x)
		c.normStage(m, x.Shape, &x.Layout)
		rows := m.Move.Rows
		rows.Statistics, rows.Parts, rows.FullWidth = m.Bind(device.Statistics, statistics), statistics.Shape[0], x.Shape[len(x.Shape)-1]
		return m
	})
	return y
}

// normalizeWhole gathers the rows to normalise them, and keeps this rank's
// columns. Statistics that were merged would round as the rows were cut.
func (c *call) normalizeWhole(x *core.Tensor, axis core.Axis) *core.Tensor {
	whole := *c
	for _, p := range [...]**tensor.Tensor{&whole.Weight, &whole.Bias} {
		if *p != nil {
			*p = handle(place(core.Inside(*p), core.Layout{}))
		}
	}
	c.statisticsOf(x) // refuses what the other route would
	y, _ := whole.normalize(place(x, x.Layout.With(axis, core.Along{})), nil)
	return y.Conform(c.op, x.Layout)
}
