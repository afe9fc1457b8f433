package cpu

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/device"
)

// adjust is the task that runs a [device.Adjust], a row to a thread.
type adjust struct {
	workers *workers
	op      device.Adjust
}

func (d *Device) runAdjust(op *device.Adjust) {
	masked := 0
	for _, a := range view[device.Adjustment](op.Settings, op.Rows) {
		masked += int(min(a.Allowed.Count, 1))
	}
	d.adjust = adjust{d.workers, *op}
	d.workers.do(min(op.Rows, d.workers.worth(masked*op.Cols, rowGrain)), &d.adjust)
}

func (t *adjust) run(int) {
	op := &t.op
	list := func(w device.Words) []uint64 { return view[uint64](op.Words.Add(8*int(w.Start)), int(w.Count)) }
	for row := t.workers.claim(); row < op.Rows; row = t.workers.claim() {
		a, x := &view[device.Adjustment](op.Settings, op.Rows)[row], view[float32](op.Logits.Add(4*row*op.Cols), op.Cols)
		addOffsets(x, op.First, list(a.Bias))
		penalize(x, op.First, list(a.Seen), a.Repetition)
		addOffsets(x, op.First, list(a.Penalties))
		Forbid(x, op.First, list(a.Allowed))
	}
}

func addOffsets(x []float32, first int, offsets []uint64) {
	for _, word := range offsets {
		if id, add := device.SplitOffset(word); first <= id && id < first+len(x) {
			x[id-first] += add
		}
	}
}

func penalize(x []float32, first int, seen []uint64, repetition float32) {
	for w := first / 64; w < min(len(seen), piecesOf(first+len(x), 64)); w++ {
		for set := seen[w]; set != 0; set &= set - 1 {
			switch i := 64*w + bits.TrailingZeros64(set) - first; {
			case i < 0 || i >= len(x):
			case x[i] < 0:
				x[i] *= repetition
			default:
				x[i] /= repetition
			}
		}
	}
}

var forbidden = slices.Repeat([]float32{float32(math.Inf(-1))}, 64)

// Forbid applies [device.Adjustment.Allowed] to logits whose ids begin at first.
func Forbid(x []float32, first int, allowed []uint64) {
	if len(allowed) == 0 {
		return
	}
	for id := first; len(x) > 0; {
		part, others := x[:min(len(x), 64-id%64)], uint64(math.MaxUint64)
		if id/64 < len(allowed) {
			others = ^allowed[id/64]
		}
		if others == math.MaxUint64 {
			copy(part, forbidden)
		} else {
			for others = others >> (id % 64) & (1<<len(part) - 1); others != 0; others &= others - 1 {
				part[bits.TrailingZeros64(others)] = forbidden[0]
			}
		}
		x, id = x[len(part):], id+len(part)
	}
}
