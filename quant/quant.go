// Package quant stores tensors in fewer bits.
//
// A quantised tensor is an ordinary one whose elements are codes, and which
// carries a scale for each row: value ≈ code × scale. The scales follow the
// codes through every collective, so a gather moves a quarter of the bytes that
// float32 would.
//
// A row's scale is max(absmax / 448, 1e-8), and its codes are value / scale
// rounded to nearest even. A NaN or an infinity makes the scale NaN, so it is
// never hidden.
package quant

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// Format is a way to quantise. The zero Format is none.
type Format struct {
	// Type is that of the codes: [dtype.FP8E4M3].
	Type dtype.Type
}

// Quantize converts x, whose rows must be whole: a scale that spans shards
// takes communication, which package norm can do.
func Quantize(x *tensor.Tensor, f Format) *tensor.Tensor {
	const op = "quant.Quantize"
	c := core.Inside(x)
	core.CheckFloat(op, c)
	core.CheckCodes(op, f.Type)
	c.RefusePartial(op)
	c.RefuseSplit(op, core.Dim(c.Shape, -1))
	out := c.Rank.NewQuantized(f.Type, c.Shape, c.Layout)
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
	m.Move.Rows.Type, m.Move.Rows.SrcScales = to, m.Bind(device.Scales, c.Scales)
	m.Move.Rows.Quant.Codes = c.Type
	c.Rank.Run(&m.Local)
	return core.Handle[tensor.Tensor](out)
}

// Scales is the float32 scale of each row.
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
