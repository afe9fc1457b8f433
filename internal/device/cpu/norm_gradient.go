package cpu

import (
	"math"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

type normGradient struct {
	workers *workers
	op      device.NormGradient
}

func (d *Device) runNormGradient(op *device.NormGradient) {
	if n := op.Rows * op.Cols; n > 0 {
		d.normGradient = normGradient{d.workers, *op}
		d.workers.do(d.workers.worth(n, rowGrain), &d.normGradient)
	}
}

func (n *normGradient) run(int) {
	var x, g [strip]float32
	n.workers.eachClaimed(n.op.Rows, n.op.Cols, func(row int) { n.row(row*n.op.Cols, x[:], g[:]) })
}

// row passes over one row several times, a strip at a time, and finds it in the cache.
func (n *normGradient) row(first int, xs, gs []float32) {
	op, cols := &n.op, float64(n.op.Cols)
	values := func(col int) []float32 { return readFloats(xs[:min(strip, op.Cols-col)], op.X, first+col, op.Type) }
	var mean, squares, along, level float64
	for col := 0; op.Centered && col < op.Cols; col += strip {
		mean += simd.Sum(values(col)) / cols
	}
	for col := 0; col < op.Cols; col += strip {
		squares += simd.SumSquares(values(col), mean)
	}
	scale := 1 / math.Sqrt(squares/cols+op.Eps)
	// load gives the normalised values, and their gradient.
	load := func(col int, terms device.Ptr) (x, g []float32) {
		width := min(strip, op.Cols-col)
		x, g = xs[:width], gs[:width]
		simd.Standardize(x, values(col), mean, scale)
		given := readFloats(g, op.Grad, first+col, op.Type)
		if terms != 0 {
			simd.Mul(Floats(terms.Add(4*(first+col)), width), given, x)
		}
		simd.Mul(g, given, Floats(op.Weight.Add(4*col), width))
		return x, g
	}
	for col := 0; col < op.Cols; col += strip {
		x, g := load(col, op.Terms)
		if op.Centered {
			level += simd.Sum(g) / cols
		}
		simd.Mul(x, x, g)
		along += simd.Sum(x) / cols
	}
	for col := 0; col < op.Cols; col += strip {
		x, g := load(col, 0)
		simd.Shift(g, g, float32(-level))
		simd.Mix(g, g, x, float32(scale), float32(-scale*along))
		narrowTo(op.Dst, first+col, g, op.Type)
	}
}
