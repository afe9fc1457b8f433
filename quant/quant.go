// Package quant stores tensors in fewer bits.
//
// A quantised tensor is an ordinary one whose elements are codes, and which
// carries scales: value ≈ code × scale. The scales follow the codes through
// every collective, and linear layers take the pair as it is.
//
//	codes              largest  scale
//	FP8 E4M3, a byte   448      a float32 for each row, or each group of columns:
//	FP8 E5M2, a byte   57344    max(absmax / largest, 1e-8); or one that you give
//	INT8, a byte       127
//	MXFP4, half a byte 6        a byte for 32 columns: 2^(floor(log2 absmax) − 2)
//
// A code is value / scale, rounded to nearest even and saturated. A NaN or an
// infinity makes a computed scale NaN, so it is never hidden. Scales do not
// depend on the mesh, so a shard holds whole groups: see [tensor.Placement.Unit].
package quant

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// Quantize converts x, and never communicates. So it refuses to compute the
// scale of a row that is sharded, which norms and layers can do.
func Quantize(x *tensor.Tensor, f Format) *tensor.Tensor {
	const op = "quant.Quantize"
	c := core.Inside(x)
	core.CheckFloat(op, c)
	q := core.Format(f).Quant(op, c.Type)
	c.RefusePartial(op)
	if q.NeedsWholeRows() {
		c.RefuseSplit(op, core.Dim(c.Shape, -1))
	}
	out := c.Rank.NewQuantized(q, c.Shape, c.Layout)
	c.Rank.Run(&core.RowsOf(c).To(out).Local)
	return core.Handle[tensor.Tensor](out)
}

// Dequantize multiplies the codes by their scales, giving a float type.
func Dequantize(q *tensor.Tensor, to dtype.Type) *tensor.Tensor {
	c := quantized("quant.Dequantize", q)
	if !to.IsFloat() {
		core.Refuse("quant.Dequantize: the result must be f32, f16 or bf16, not %v", to)
	}
	out := c.Rank.New(to, c.Shape, c.Layout)
	m := core.RowsOf(c).To(out)
	rows := m.Move.Rows
	rows.Type, rows.Quant, rows.SrcScales = to, c.Quant.Quant, m.Bind(device.Scales, c.Scales)
	c.Rank.Run(&m.Local)
	return core.Handle[tensor.Tensor](out)
}

// Scales is the scale of each row, or with groups a last dimension of those.
// They are float32, or [dtype.E8M0] in MXFP4; either can be read as float32.
func Scales(q *tensor.Tensor) *tensor.Tensor {
	s := quantized("quant.Scales", q).Scales
	return core.Handle[tensor.Tensor](s.View(s.Shape, s.Layout))
}

func quantized(op string, q *tensor.Tensor) *core.Tensor {
	c := core.Inside(q)
	core.Check(op, c)
	if c.Scales == nil {
		core.Refuse("%s: the tensor (%v) is not quantised", op, c)
	}
	return c
}
