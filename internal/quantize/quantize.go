// Package quantize fills a quantised tensor whose rows may be sharded. It is
// the part of quantising that communicates, which norms and layers share.
package quantize

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Tensor quantises floats that are not a partial sum.
func Tensor(x *core.Tensor, q core.Quant) *core.Tensor {
	y := x.Rank.NewQuantized(q, x.Shape, x.Layout)
	Into(y, func() *core.RowMove { return core.RowsOf(x) })
	return y
}

// Into sends the rows of a move to y, which need not be quantised. It calls
// begin a second time if a scale spans shards. Such a scale grows with the
// largest value, so it is the largest of its parts' scales, on any mesh.
func Into(y *core.Tensor, begin func() *core.RowMove) {
	r, m := y.Rank, begin()
	axis, split := y.Layout.Splitting(len(y.Shape) - 1)
	if q := y.Quant; q.NeedsWholeRows() && split && r.Size(axis) > 1 {
		scales, measure := y.Scales, begin()
		own := r.New(scales.Type, scales.Shape, scales.Layout.With(axis, core.Along{State: core.Partial}))
		defer own.Free()
		measure.Move.Rows.Quant = q.Quant
		measure.Move.Rows.DstScales = []device.Operand{measure.Bind(device.Scales, own)}
		r.Run(&measure.Local)
		ccl.AllReduce(core.Handle[tensor.Tensor](own), core.PublicAxis[mesh.Axis](axis),
			ccl.Options{Reduce: ccl.Max, Into: core.Handle[tensor.Tensor](scales)})
		m.Move.Rows.GivenScales = m.Bind(device.Scales, scales)
	}
	r.Run(&m.To(y).Local)
}
