package cpu

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// repack is a running [device.Repack].
type repack struct {
	workers *workers
	op      device.Repack
	dst     panels
	scratch []byte
}

type repackSpace struct {
	rows [2 * simd.Panel * slabDepth]byte
}

func (d *Device) runRepack(op *device.Repack) {
	if op.Rows*op.Dst.Cols == 0 {
		return
	}
	p, threads := &d.gradients.repack, d.workers.worth(op.Rows*op.Dst.Cols, 32<<10)
	p.workers, p.op, p.dst = d.workers, *op, panelsOf(op.Dst)
	growSpaces[repackSpace](&p.scratch, threads)
	d.workers.do(threads, p)
}

func (p *repack) run(thread int) {
	op, s, t, cols := &p.op, spaceOf[repackSpace](p.scratch, thread), p.dst.Type, p.dst.Cols
	first, size := op.First/simd.Panel, t.Size()
	p.workers.eachClaimed(piecesOf(op.First+op.Rows, simd.Panel)-first, simd.Panel*cols, func(i int) {
		panel := first + i
		top := panel * simd.Panel
		from, to := max(top, op.First), min(top+simd.Panel, op.First+op.Rows)
		if to == p.dst.Rows {
			clearLanes(p.dst.weights(panel, 0), to-top, size)
		}
		src := op.Src.Add(4 * (from - op.First) * cols)
		if t == dtype.F32 {
			simd.Transpose(p.dst.weights(panel, 0)[(from-top)*size:], view[byte](src, 4*(to-from)*cols), size, to-from, cols, cols)
			return
		}
		for k := 0; k < cols; k += slabDepth {
			depth := min(slabDepth, cols-k)
			for row := range to - from {
				simd.Narrow(s.rows[row*depth*size:][:depth*size], view[float32](src.Add(4*(row*cols+k)), depth), t)
			}
			simd.Transpose(p.dst.weights(panel, k)[(from-top)*size:], s.rows[:], size, to-from, depth, depth)
		}
	})
}
