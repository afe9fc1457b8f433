package cpu

import (
	"math"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

type update struct {
	workers     *workers
	op          device.Update
	rate, scale float32
	bias1, root float32 // 1 − β₁ᵗ and √(1 − β₂ᵗ)
}

func (d *Device) runUpdate(op *device.Update) {
	if op.Count == 0 || view[int32](op.Live, 1)[0] == 0 {
		return
	}
	t := float64(view[int32](op.Steps, 1)[0]) + 1
	d.update = update{
		workers: d.workers, op: *op, rate: Floats(op.Rate, 1)[0], scale: Floats(op.Scale, 1)[0],
		bias1: float32(-math.Expm1(t * float64(op.Beta1.Log))), root: float32(math.Sqrt(-math.Expm1(t * float64(op.Beta2.Log)))),
	}
	d.workers.do(d.workers.worth(op.Count, rowGrain), &d.update)
}

func (u *update) run(int) {
	var a, b [strip]float32
	u.workers.eachClaimed((u.op.Count+strip-1)/strip, strip, func(i int) {
		n := min(strip, u.op.Count-i*strip)
		u.step(i*strip, a[:n], b[:n])
	})
}

// step updates one strip, with two more as scratch space.
func (u *update) step(at int, g, scratch []float32) {
	op := &u.op
	of := func(p device.Ptr) []float32 { return Floats(p.Add(4*at), len(g)) }
	var w []float32
	if op.Master == 0 {
		w = of(op.Values)
	} else {
		w = of(op.Master)
		widenFrom(g, op.Values, at, op.Type)
		copy(scratch, w)
		simd.Round(scratch, op.Type)
		for i, value := range g {
			if value != scratch[i] {
				w[i] = value
			}
		}
	}
	if simd.Scale(g, of(op.Grad), u.scale); op.Second != 0 {
		m, v := of(op.First), of(op.Second)
		simd.Mix(m, m, g, op.Beta1.Beta, op.Beta1.Rest)
		simd.Mul(g, g, g)
		simd.Mix(v, v, g, op.Beta2.Beta, op.Beta2.Rest)
		simd.Sqrt(g, v)
		simd.Shift(g, g, op.Eps*u.root)
		simd.Div(g, m, g)
		simd.Mix(w, w, g, 1-u.rate*op.Decay, -u.rate*u.root/u.bias1)
	} else {
		if op.Decay != 0 {
			simd.Mix(g, g, w, 1, op.Decay)
		}
		if op.First != 0 {
			m := of(op.First)
			simd.Mix(m, m, g, op.Beta1.Beta, 1)
			g = m
		}
		simd.Mix(w, w, g, 1, -u.rate)
	}
	if op.Master != 0 {
		narrowTo(op.Values, at, w, op.Type)
	}
}

type squares struct {
	workers *workers
	op      device.Squares
}

func (d *Device) runSquares(op *device.Squares) {
	d.squares = squares{d.workers, *op}
	d.workers.do(d.workers.worth(op.Count, rowGrain), &d.squares)
}

func (s *squares) run(int) {
	dst, src := Floats(s.op.Dst, s.op.Runs()), Floats(s.op.Src, s.op.Count)
	s.workers.eachClaimed(len(dst), device.SquaresRun, func(i int) {
		dst[i] = float32(simd.SumSquares(src[i*device.SquaresRun:min((i+1)*device.SquaresRun, len(src))], 0))
	})
}
