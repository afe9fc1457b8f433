package cpu

import (
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

// activateGradient is a running [device.ActivateGradient].
type activateGradient struct {
	workers *workers
	op      device.ActivateGradient
	scratch []byte
}

type activateGradientSpace struct {
	gate, up, grad, clamped, value, slope, spare, limit [strip]float32
	inside                                              [strip]int32
}

func (d *Device) runActivateGradient(op *device.ActivateGradient) {
	a, threads := &d.gradients.activate, d.workers.worth(op.Rows*op.Cols, rowGrain)
	if a.workers, a.op = d.workers, *op; op.Cols > 0 {
		growSpaces[activateGradientSpace](&a.scratch, threads)
		d.workers.do(threads, a)
	}
}

func (a *activateGradient) run(thread int) {
	op, s := &a.op, spaceOf[activateGradientSpace](a.scratch, thread)
	if op.Limit != 0 {
		fill(s.limit[:], op.Limit)
	}
	a.workers.eachClaimed(op.Rows, op.Cols, func(row int) {
		for col := 0; col < op.Cols; col += strip {
			a.strip(s, row, col, min(strip, op.Cols-col))
		}
	})
}

func (a *activateGradient) strip(s *activateGradientSpace, row, col, n int) {
	op, at := &a.op, row*a.op.Cols+col
	grad, src := readFloats(s.grad[:n], op.Grad, at, op.Type), at
	if op.Gated {
		src += row * op.Cols
	}
	gate, value, slope, spare := readFloats(s.gate[:n], op.Src, src, op.Type), s.value[:n], s.slope[:n], s.spare[:n]
	if op.Limit != 0 {
		simd.LessEqual(s.inside[:n], gate, s.limit[:n])
		simd.Min(s.gate[:n], gate, s.limit[:n])
		gate = s.gate[:n]
	}
	if activation(op.Func, value, slope, gate, spare); op.Limit != 0 {
		simd.Where(slope, slope, zeroStrip[:n], s.inside[:n])
	}
	simd.Mul(value, value, grad)
	simd.Mul(slope, slope, grad)
	terms := value
	if op.Gated {
		up, factor := readFloats(s.up[:n], op.Src, src+op.Cols, op.Type), s.clamped[:n]
		if op.Limit != 0 {
			simd.Abs(spare, up)
			simd.LessEqual(s.inside[:n], spare, s.limit[:n])
			simd.Scale(spare, s.limit[:n], -1)
			simd.Max(factor, up, spare)
			simd.Min(factor, factor, s.limit[:n])
			up = factor
		}
		if op.UpOffset != 0 {
			simd.Shift(factor, up, op.UpOffset)
			up = factor
		}
		if simd.Mul(slope, slope, up); op.Terms != 0 {
			terms = spare
			simd.Mul(terms, value, up)
		}
		if op.Limit != 0 {
			simd.Where(value, value, zeroStrip[:n], s.inside[:n])
		}
	}
	if op.Terms != 0 {
		narrowTo(op.Terms, at, terms, dtype.F32)
	}
	if op.Weights != 0 {
		weight := view[float32](op.Weights, op.Rows)[row]
		simd.Scale(slope, slope, weight)
		simd.Scale(value, value, weight)
	}
	if narrowTo(op.Dst, src, slope, op.Type); op.Gated {
		narrowTo(op.Dst, src+op.Cols, value, op.Type)
	}
}

// activation gives both an activation's value and its slope, which share most of their work.
func activation(f device.Func, value, slope, x, spare []float32) {
	const quick, tanh, cubic = 1.702, 1.5957691216057308, 0.044715
	switch f {
	case device.ReLU, device.ReLUSquared:
		floatFuncs[f](value, x, spare)
		if simd.Max(slope, x, zeroStrip[:]); f == device.ReLUSquared {
			simd.Scale(slope, slope, 2)
			return
		}
		positive := view[int32](addressOf(spare), len(x))
		simd.Less(positive, zeroStrip[:len(x)], x)
		fill(slope, 1)
		simd.Where(slope, slope, zeroStrip[:len(x)], positive)
		return
	case device.GELU:
		simd.GELU(value, x)
		simd.Mul(spare, x, x)
		simd.Scale(spare, spare, -0.5)
		simd.Exp(spare, spare, 0)
		for i, v := range x {
			distribution := float32(0.5)
			if v*v > 1e-16 {
				distribution = value[i] / v
			}
			slope[i] = distribution + v*spare[i]*(1/(math.Sqrt2*math.SqrtPi))
		}
		return
	case device.SiLU:
		simd.Sigmoid(slope, x)
	case device.QuickGELU:
		simd.Scale(slope, x, quick)
		simd.Sigmoid(slope, slope)
	case device.GELUTanh:
		simd.Mul(slope, x, x)
		simd.Mul(slope, slope, x)
		simd.Mix(slope, x, slope, tanh, tanh*cubic)
		simd.Sigmoid(slope, slope)
	}
	// The rest are x·σ(u), whose slope is σ + x·σ·(1 − σ)·u′.
	simd.Mul(value, x, slope)
	simd.Mul(spare, value, slope)
	simd.Sub(spare, value, spare)
	switch f {
	case device.SiLU:
		simd.Add(slope, slope, spare)
	case device.QuickGELU:
		simd.Mix(slope, slope, spare, 1, quick)
	default:
		simd.Mix(slope, slope, spare, 1, tanh)
		simd.Mul(spare, spare, x)
		simd.Mul(spare, spare, x)
		simd.Mix(slope, slope, spare, 1, 3*tanh*cubic)
	}
}
