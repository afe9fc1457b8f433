package core

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// Convert is the op that copies count elements, casting them if the types differ.
func Convert(dst device.Ptr, to dtype.Type, src device.Ptr, from dtype.Type, count int) *device.Local {
	if as, packs := CopiedAs(from); from == to {
		to, from, count = as, as, count/packs
	}
	return &device.Local{
		Move:    device.Move{Count: count, Src: []device.Operand{Whole(device.Input, from)}, Dst: []device.Operand{Whole(device.Output, to)}},
		Buffers: device.Buffers{device.Input: src, device.Output: dst},
	}
}

// Cast is a new tensor of t's values in another type.
func (t *Tensor) Cast(to dtype.Type) *Tensor {
	out := t.Rank.New(to, t.Shape, t.Layout)
	t.Rank.Run(Convert(out.Ptr(), to, t.Ptr(), t.Type, t.Count()))
	return out
}

// CopyTo queues a copy of t's shard.
func (t *Tensor) CopyTo(dst device.Ptr) { t.Rank.Run(Convert(dst, t.Type, t.Ptr(), t.Type, t.Count())) }

// Whole is the operand that is all of one of this rank's buffers.
func Whole(b device.Buffer, t dtype.Type) device.Operand {
	return device.Operand{Space: device.Own, Buffer: b, Type: t}
}

// RowMove is a move over the rows of a tensor, under construction.
type RowMove struct{ device.Local }

// RowsOf begins a move that reads x.
func RowsOf(x *Tensor) *RowMove {
	rows, cols := x.Rows()
	m := &RowMove{}
	m.Move = device.Move{Count: rows * cols, Rows: &device.Rows{Count: rows, Width: cols, Type: x.Type}}
	m.Move.Src = []device.Operand{m.Bind(device.Input, x)}
	return m
}

// Bind gives a tensor a part in the move.
func (m *RowMove) Bind(part device.Buffer, t *Tensor) device.Operand {
	m.Buffers[part] = t.Ptr()
	return Whole(part, t.Type)
}

// To sends the rows to out, along with their scales if it is quantised.
func (m *RowMove) To(out *Tensor) *RowMove {
	m.Move.Dst = []device.Operand{m.Bind(device.Output, out)}
	if rows := m.Move.Rows; out.Scales != nil {
		rows.Quant, rows.FixedScale = out.Quant.Quant, out.Quant.Fixed
		if !rows.GivenScales.Present() {
			rows.DstScales = []device.Operand{m.Bind(device.Scales, out.Scales)}
		}
	}
	return m
}
