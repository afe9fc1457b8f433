package devicetest

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

func testInputGradient(s *suite) {
	for i, weights := range floats {
		for j, c := range [][3]int{{0, 8, 8}, {3, 0, 8}, {3, 5, 0}, {1, 1, 1}, {2, 7, 3}, {9, 33, 65}, {70, 200, 259}, {270, 40, 24}, {1, 400, 300}, {3, 1600, 40}, {1100, 9, 8}} {
			for _, t := range []dtype.Type{weights, floats[(i+1+j%2)%3]} {
				s.try(fmt.Sprint(t, " by ", weights, " ", c), func() {
					m, w := s.matrix(weights, c[1], c[2])
					s.checkInputGradient(t, c[0], m, w)
				})
			}
		}
	}
	s.eachStored(func(i int, f device.Format, c cut) {
		stack, values := s.storedStack(f, 1, []int{19, 5, 48}[i/3%3], c)
		s.checkInputGradient(floats[i%3], 3, stack.First, values)
	})
}

func (s *suite) checkInputGradient(t dtype.Type, rows int, m device.Matrix, w []float64) {
	grad, dst := s.normal(t, rows*m.Rows, 0, 1), s.output("Dst", t, rows*m.Cols)
	s.run(&device.InputGradient{Dst: dst.ptr, Grad: s.input("Grad", t, grad).ptr, W: m, Type: t, Rows: rows})
	w = transposedIf(true, w, m.Cols)
	want, rounding := productReference(grad, w, nil, rows, m.Cols, m.Rows), 0.0
	if !m.Type.IsFloat() {
		rounding = 4 * epsilon32 // the fields may be applied in another order
	}
	if !s.cpu && m.Type != t {
		rounding += math.Ldexp(1, -device.SignificandBits(t))
	}
	for i := range want {
		want[i].slack += rounding * length(rowOf(grad, m.Rows, i/m.Cols)) * length(rowOf(w, m.Rows, i%m.Cols))
	}
	s.near(dst, m.Cols, want)
}

func testWeightGradient(s *suite) {
	for i, c := range [][3]int{{0, 8, 8}, {3, 0, 8}, {3, 5, 0}, {1, 1, 1}, {2, 7, 3}, {40, 64, 128}, {65, 33, 70}, {200, 270, 40}, {30, 9, 300}, {1600, 5, 33}, {3, 1100, 8}} {
		for variant := range 6 {
			t, rows, n, k := floats[(i+variant)%3], c[0], c[1], c[2]
			s.try(fmt.Sprint(t, c, variant), func() {
				op := &device.WeightGradient{Rows: rows, Outputs: n, Inputs: k, Stride: n + pick(s, 0, 3, 8), Type: t, Accumulate: variant%2 == 1}
				span := [][]int{{0, rows}, {rows / 3, rows - rows/4}, {rows / 2, rows / 2}}[variant/2]
				if variant >= 2 {
					op.Span = s.indices("Span", span).ptr
				}
				used := span[1] - span[0]
				grad, x := s.normal(t, used*n, 0, 1), s.normal(t, used*k, 0, 1)
				grads, inputs := poison(t.Bytes(rows*op.Stride)), poison(t.Bytes(rows*k))
				for row := range used {
					copy(grads[t.Bytes((span[0]+row)*op.Stride):], encode(t, rowOf(grad, n, row)))
				}
				copy(inputs[t.Bytes(span[0]*k):], encode(t, x))
				dst, want := s.output("Dst", dtype.F32, n*k), productReference(transposedIf(true, grad, n), transposedIf(true, x, k), nil, n, k, used)
				if op.Accumulate {
					before := s.normal(dtype.F32, n*k, 0, 1)
					s.write(dst, encode(dtype.F32, before))
					want = withBias(want, before, used)
				}
				op.Dst, op.Grad, op.X = dst.ptr, s.inputBytes("Grad", t, grads).ptr, s.inputBytes("X", t, inputs).ptr
				s.run(op)
				s.near(dst, k, want)
			})
		}
	}
}

// A product shows what the matrix then holds, its padding included.
func testRepack(s *suite) {
	for _, t := range floats {
		for _, c := range [][2]int{{0, 8}, {5, 0}, {1, 1}, {7, 3}, {33, 65}, {64, 128}, {100, 259}} {
			s.try(fmt.Sprint(t, c), func() {
				n, k := c[0], c[1]
				m, w := device.Matrix{Type: t, Rows: n, Cols: k}, s.normal(dtype.F32, n*k, 0, 1)
				m.Data = s.opaque("W", s.dev.MatrixBytes(m)).ptr
				for _, rows := range [][2]int{{n / 3, n - n/4}, {n - n/4, n}, {0, n / 3}} {
					s.run(&device.Repack{Dst: m, Src: s.input("Src", dtype.F32, w[rows[0]*k:rows[1]*k]).ptr, First: rows[0], Rows: rows[1] - rows[0]})
				}
				for i, v := range w {
					w[i] = round(t, v)
				}
				x, dst := s.normal(t, 2*k, 0, 1), s.output("Dst", dtype.F32, 2*n)
				s.run(&device.Linear{Dst: dst.ptr, X: s.input("X", t, x).ptr, W: m, Type: t, DstType: dtype.F32, Rows: 2})
				s.near(dst, n, productReference(x, w, nil, 2, n, k))
			})
		}
	}
}

func testActivateGradient(s *suite) {
	for f := device.SiLU; f <= device.ReLUSquared; f++ {
		for i, c := range [][2]int{{0, 8}, {3, 0}, {1, 1}, {5, 33}, {8, 96}, {2, 2100}} {
			op := device.Activate{Rows: c[0], Cols: c[1], Type: floats[(i+int(f))%3], Func: f}
			s.try(describe(&op), func() { s.checkActivateGradient(op) })
			op.Gated, op.Limit, op.UpOffset = true, []float32{0, 1.5}[(int(f)+i/4)%2], float32(i%2)
			s.try(describe(&op), func() { s.checkActivateGradient(op) })
		}
	}
}

// checkActivateGradient takes a slope from differences, on the left of ReLU's corner.
func (s *suite) checkActivateGradient(forward device.Activate) {
	op := &device.ActivateGradient{Activate: forward}
	t, n, width, limit := op.Type, op.Rows*op.Cols, op.Cols, cmp.Or(float64(op.Limit), inf)
	if op.Gated {
		width *= 2
	}
	src, grad, weights := s.normal(t, op.Rows*width, 0, 2), s.normal(t, n, 0, 1), s.normal(dtype.F32, op.Rows, 0, 1)
	if len(src) > 3 {
		src[0], src[1], src[len(src)-1] = 0, 1.5, -1.5
	}
	dst, terms := s.output("Dst", t, len(src)), s.output("Terms", dtype.F32, n)
	op.Dst, op.Src, op.Grad = dst.ptr, s.input("Src", t, src).ptr, s.input("Grad", t, grad).ptr
	weighted := s.coin()
	if weighted {
		op.Weights, op.Terms = s.input("Weights", dtype.F32, weights).ptr, terms.ptr
	}
	s.run(op)
	want, wantTerms := make([]estimate, len(src)), make([]estimate, n)
	for i := range n {
		const step = 1e-8
		at, factor, weight := i/op.Cols*width+i%op.Cols, 1.0, 1.0
		if weighted {
			weight = weights[i/op.Cols]
		}
		x := min(src[at], limit)
		value := funcReference(op.Func, x).value
		slope, slack := (value-funcReference(op.Func, x-step).value)/step, 32*epsilon32*(1+x*x)
		if op.Func == device.ReLUSquared { // whose reference is rounded
			slope = 2 * max(x, 0)
		}
		times := func(v, by float64) estimate { return estimate{v * by, slack * math.Abs(by)} }
		if op.Gated {
			up := src[at+op.Cols]
			if factor = min(max(up, -limit), limit) + float64(op.UpOffset); math.Abs(up) <= limit {
				want[at+op.Cols] = times(value, grad[i]*weight)
			}
		}
		if wantTerms[i] = times(value, grad[i]*factor); src[at] <= limit {
			want[at] = times(slope, grad[i]*factor*weight)
		}
	}
	if s.near(dst, width, want); weighted {
		s.near(terms, op.Cols, wantTerms)
	}
}

func testCrossEntropyGradient(s *suite) {
	for _, t := range floats {
		for _, c := range [][2]int{{0, 8}, {3, 0}, {1, 1}, {9, 33}, {8, 96}, {4, 2100}} {
			s.try(fmt.Sprint(t, c), func() {
				op := &device.CrossEntropyGradient{Rows: c[0], Cols: c[1], First: pick(s, 0, 32), Type: t}
				logits, weights := s.normal(dtype.F32, op.Rows*op.Cols, 0, 3), s.normal(dtype.F32, op.Rows, 0, 1)
				targets, totals, want := make([]int, op.Rows), make([]float64, op.Rows), make([]estimate, len(logits))
				for row := range op.Rows {
					line, sum := rowOf(logits, op.Cols, row), 1.0 // another rank's share
					for _, v := range line {
						sum += math.Exp(v)
					}
					targets[row], totals[row] = s.random.IntN(op.First+op.Cols+2), single(math.Log(sum))
					for j, v := range line {
						p := math.Exp(v - totals[row])
						slack := 4*epsilon32*p*(2+totals[row]-v) + 1e-30
						if op.First+j == targets[row] {
							p, slack = p-1, slack+4*epsilon32
						}
						if want[row*op.Cols+j] = (estimate{p * weights[row], slack * math.Abs(weights[row])}); row == 2 {
							want[row*op.Cols+j], line[j] = estimate{}, nan
						}
					}
					if row == 2 {
						weights[row] = 0
					}
				}
				dst := s.output("Dst", t, len(logits))
				op.Dst, op.Logits, op.Targets = dst.ptr, s.input("Logits", dtype.F32, logits).ptr, s.indices("Targets", targets).ptr
				op.LogSumExps, op.Weights = s.input("LogSumExps", dtype.F32, totals).ptr, s.input("Weights", dtype.F32, weights).ptr
				s.run(op)
				s.near(dst, op.Cols, want)
			})
		}
	}
}
