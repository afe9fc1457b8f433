package devicetest

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// state is an array that an op changes in place.
func (s *suite) state(name string, t dtype.Type, values []float64) *array {
	a := s.output(name, t, len(values))
	s.write(a, encode(t, values))
	return a
}

func testUpdate(s *suite) {
	for _, t := range device.Floats {
		for _, n := range []int{0, 5, 40_003} {
			for moments := range 3 {
				for live := range 2 {
					s.try(fmt.Sprint(t, " ", n, " ", moments, " ", live), func() { checkUpdate(s, t, n, moments, live) })
				}
			}
		}
	}
}

func checkUpdate(s *suite, t dtype.Type, n, moments, live int) {
	const rate, scale, decay, eps, beta1, beta2 = 0.125, 0.75, 0.25, 0x1p-10, 0.9, 0.999
	steps := pick(s, 0, 6, 100_000)
	w, g, m, v := s.normal(dtype.F32, n, 0, 1), s.normal(dtype.F32, n, 0, 1), s.normal(dtype.F32, n, 0, 1), s.normal(dtype.F32, n, 1, 0.1)
	rounded := make([]float64, n)
	for i := range rounded {
		if rounded[i] = round(t, w[i]); i%7 == 3 && t != dtype.F32 {
			rounded[i] = 9 // written since the last step
		}
	}
	op := &device.Update{
		Grad: s.input("Grad", dtype.F32, g).ptr, Count: n, Type: t, Decay: decay, Eps: eps, Beta1: device.NewMoment(beta1), Beta2: device.NewMoment(beta2),
		Rate: s.input("Rate", dtype.F32, []float64{rate}).ptr, Scale: s.input("Scale", dtype.F32, []float64{scale}).ptr,
		Steps: s.indices("Steps", []int{steps}).ptr, Live: s.indices("Live", []int{live}).ptr,
	}
	before := [...][]float64{rounded, w, m, v}
	var arrays [len(before)]*array
	var want [len(before)][]estimate
	for k, p := range [...]*device.Ptr{&op.Values, &op.Master, &op.First, &op.Second} {
		if want[k] = make([]estimate, n); [...]bool{true, t != dtype.F32, moments > 0, moments > 1}[k] {
			arrays[k] = s.state([...]string{"Values", "Master", "First", "Second"}[k], [...]dtype.Type{t, dtype.F32}[min(k, 1)], before[k])
			*p = arrays[k].ptr
		}
	}
	for i := range n {
		weight, grad, first, second := w[i], scale*g[i], m[i], v[i]
		if round(t, weight) != rounded[i] {
			weight = rounded[i]
		}
		size := math.Abs(weight) + math.Abs(grad) + math.Abs(first) // of the terms
		if moments == 2 {
			first, second = beta1*first+(1-beta1)*grad, beta2*second+(1-beta2)*grad*grad
			taken := float64(steps + 1)
			weight -= rate * (decay*weight + first/(1-math.Pow(beta1, taken))/(math.Sqrt(second/(1-math.Pow(beta2, taken)))+eps))
		} else {
			first = float64(moments)*beta1*first + grad + decay*weight
			weight -= rate * first
		}
		for k, value := range [...]float64{weight, weight, first, second} {
			if want[k][i] = (estimate{value, 0x1p-21 * (size + math.Abs(value))}); live == 0 {
				want[k][i] = estimate{before[k][i], 0}
			}
		}
	}
	s.run(op)
	for k, a := range arrays {
		if a != nil {
			s.near(a, n, want[k])
		}
	}
}

func testSquares(s *suite) {
	for _, n := range []int{0, 5, device.SquaresRun, 3*device.SquaresRun + 11} {
		s.try(fmt.Sprint(n), func() {
			x := s.normal(dtype.F32, n, 0, 3)
			var want []estimate
			for run := range slices.Chunk(x, device.SquaresRun) {
				want = append(want, within(1, dot(run, run)))
			}
			dst := s.output("Dst", dtype.F32, len(want))
			s.run(&device.Squares{Dst: dst.ptr, Src: s.input("Src", dtype.F32, x).ptr, Count: n})
			s.near(dst, len(want), want)
		})
	}
}
