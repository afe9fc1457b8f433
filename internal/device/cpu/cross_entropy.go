package cpu

import (
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// crossEntropyGradient is a running [device.CrossEntropyGradient].
type crossEntropyGradient struct {
	workers *workers
	op      device.CrossEntropyGradient
	scratch []byte
}

func (d *Device) runCrossEntropyGradient(op *device.CrossEntropyGradient) {
	c, threads := &d.gradients.crossEntropy, d.workers.worth(op.Rows*op.Cols, rowGrain)
	if c.workers, c.op = d.workers, *op; op.Cols > 0 {
		growSpaces[[strip]float32](&c.scratch, threads)
		d.workers.do(threads, c)
	}
}

func (c *crossEntropyGradient) run(thread int) {
	op, space := &c.op, spaceOf[[strip]float32](c.scratch, thread)
	c.workers.eachClaimed(op.Rows, op.Cols, func(row int) {
		weight, total := view[float32](op.Weights, op.Rows)[row], view[float32](op.LogSumExps, op.Rows)[row]
		target := int(view[int32](op.Targets, op.Rows)[row]) - op.First
		for col := 0; col < op.Cols; col += strip {
			y, at := space[:min(strip, op.Cols-col)], row*op.Cols+col
			if weight == 0 {
				clear(y)
			} else {
				if simd.Exp(y, view[float32](op.Logits.Add(4*at), len(y)), total); target >= col && target < col+len(y) {
					y[target-col]--
				}
				simd.Scale(y, y, weight)
			}
			narrowTo(op.Dst, at, y, op.Type)
		}
	})
}
