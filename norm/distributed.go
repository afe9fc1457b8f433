package norm

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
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
	if core.Overlap(x.Layout[axis].Ranges) {
		core.Refuse("%s: the shards of the tensor (%v) overlap, so columns would count twice: call ccl.Redistribute", c.op, x)
	}
	if r.Exact {
		if residual != nil {
			r.Run(&m.Local)
		}
		return c.normalizeWhole(sum, axis), sum
	}

	// The pass that adds the residual also measures this rank's part of each row.
	w, rows := r.Size(axis), m.Move.Rows
	own := r.New(dtype.F64, []int{w, rows.Count, c.kind.Statistics()},
		core.Layout{}.With(axis, core.Along{State: core.Sharded, Ranges: core.Deal(w, 1, w)}))
	rows.Norm, rows.Statistics = c.kind, m.Bind(device.Statistics, own)
	r.Run(&m.Local)
	all := core.Inside(ccl.AllGather(handle(own), core.PublicAxis[mesh.Axis](axis)))

	normed := func() *core.RowMove {
		m := core.RowsOf(sum)
		c.normStage(m, x.Shape, &x.Layout)
		rows := m.Move.Rows
		rows.Statistics, rows.Parts, rows.FullWidth = m.Bind(device.Statistics, all), w, x.Shape[len(x.Shape)-1]
		return m
	}
	m, y = normed(), c.newResult(x, x.Layout)
	if y.Scales != nil {
		agreeScales(normed(), y.Scales, axis)
		m.Move.Rows.GivenScales = m.Bind(device.Scales, y.Scales)
	}
	r.Run(&m.To(y).Local)
	return y, sum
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
	y, _ := whole.normalize(place(x, x.Layout.With(axis, core.Along{})), nil)
	return y.Conform(c.op, x.Layout)
}

// agreeScales finds the scale of each whole row. A scale grows with the largest
// value, so that is the largest of its parts' scales, on any mesh.
func agreeScales(normed *core.RowMove, scales *core.Tensor, axis core.Axis) {
	r := scales.Rank
	own := r.New(scales.Type, scales.Shape, scales.Layout.With(axis, core.Along{State: core.Partial}))
	normed.Move.Rows.DstScales = []device.Operand{normed.Bind(device.Scales, own)}
	normed.Move.Rows.Quant.Codes = dtype.FP8E4M3
	r.Run(&normed.Local)
	ccl.AllReduce(handle(own), core.PublicAxis[mesh.Axis](axis), ccl.Options{Reduce: ccl.Max, Into: handle(scales)})
}
