//go:build linux && !static

package cuda

import (
	"unsafe"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

func (w *work) local(op *device.Local) {
	move := op.Move
	if move.Rows == nil && (move.Count == 0 || len(move.Dst) == 0) {
		return
	}
	if w.quantize(op) {
		return
	}
	const tileBytes = 32 << 10
	move.Tile = tileBytes / move.Src[0].Type.Size()

	ms := &w.moves
	*ms = moves{operands: ms.operands[:0]}
	arg := kernels.Local{Move: ms.add(&move), Buffers: op.Buffers, Count: int32(len(ms.operands))}
	if w.err = ms.err; w.err != nil {
		return
	}
	if copy(arg.Operands[:], ms.operands) < len(ms.operands) {
		arg.All = w.constant(bytesOf(ms.operands))
	}
	m := &arg.Move
	shape := driver.Shape{Threads: kernels.LocalThreads, SharedBytes: len(ms.operands) * int(unsafe.Sizeof(kernels.Operand{}))}
	if m.Team != 0 {
		// A team takes several rows in turn only once the card is full many times over.
		const waves, resident = 32, 1024
		shape.Threads = max(int(m.Team), 128)
		teams := shape.Threads / int(m.Team)
		m.Tile = teams * max(ceil(m.Count, waves*resident/int(m.Team)*w.card.Multiprocessors), 1)
		if m.Tile == teams {
			arg.RowsAhead = int32(w.card.Multiprocessors*resident/int(m.Team)*3/4) / (m.Sources + 1) // any more would not stay cached
		}
	}
	shape.Blocks = ceil(m.Count, m.Tile)
	var v kernels.Variant
	v, arg.Unaligned = ms.variant("local", &op.Buffers)
	launch(w, v, shape, &arg)
}

// quantize takes a move that only gives each row a scale and codes, if it can.
// Such a move comes before half of a quantised model's products.
func (w *work) quantize(op *device.Local) bool {
	move, r := &op.Move, op.Move.Rows
	if r == nil || !r.Quant.Present() || r.Quant.Group != 0 || !lean(move) || r.Norm != device.NoNorm || r.Residual.Present() || r.NewResidual.Present() ||
		len(move.Src) != 1 || len(move.Dst) != 1 || len(r.DstScales) != 1 || r.Width%8 != 0 || r.Width > 8*kernels.QuantizePacks*kernels.MaxTeam {
		return false
	}
	at := func(o *device.Operand) device.Ptr { return op.Buffers[o.Buffer].Add(o.Offset) }
	arg := kernels.Quantize{Dst: at(&move.Dst[0]), Src: at(&move.Src[0]), Scales: at(&r.DstScales[0]), Width: int32(r.Width), Codes: r.Quant.Codes}
	if (arg.Dst|arg.Src)%vectorBytes != 0 {
		return false
	}
	values := 8 * kernels.QuantizePacks
	if r.Count < w.card.Multiprocessors {
		values = 8 // more threads end sooner
	}
	launch(w, kernels.Variant{Name: "quantize", Type: r.Type}, driver.Shape{Blocks: r.Count, Threads: teamFor(r.Width, values)}, &arg)
	return true
}
