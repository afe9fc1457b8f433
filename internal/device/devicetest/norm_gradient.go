package devicetest

import (
	"fmt"
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

func testNormGradient(s *suite) {
	for _, t := range device.Floats {
		for _, shape := range [][2]int{{0, 8}, {3, 1}, {5, 37}, {70, 576}, {2, 4099}} {
			for _, centered := range []bool{false, true} {
				s.try(fmt.Sprint(t, " ", shape, " ", centered), func() {
					checkNormGradient(s, &device.NormGradient{Rows: shape[0], Cols: shape[1], Eps: 1e-3, Type: t, Centered: centered})
				})
			}
		}
	}
}

func checkNormGradient(s *suite, op *device.NormGradient) {
	n, cols := op.Rows*op.Cols, float64(op.Cols)
	xs, gs, weight := s.normal(op.Type, n, 2, 3), s.normal(op.Type, n, 0.5, 1), s.normal(dtype.F32, op.Cols, 1, 0.5)
	dst, terms := s.output("Dst", op.Type, n), (*array)(nil)
	op.Dst, op.X, op.Grad, op.Weight = dst.ptr, s.input("X", op.Type, xs).ptr, s.input("Grad", op.Type, gs).ptr, s.input("Weight", dtype.F32, weight).ptr
	if s.coin() {
		terms = s.output("Terms", dtype.F32, n)
		op.Terms = terms.ptr
	}
	var want, wantTerms []estimate
	for row := range op.Rows {
		x, g := rowOf(xs, op.Cols, row), rowOf(gs, op.Cols, row)
		var mean, level, variance, along, size float64
		for i := 0; op.Centered && i < op.Cols; i++ {
			mean, level = mean+x[i]/cols, level+g[i]*weight[i]/cols
		}
		for i := range x {
			variance, along = variance+(x[i]-mean)*(x[i]-mean)/cols, along+(x[i]-mean)*g[i]*weight[i]/cols
			size = max(size, math.Abs(g[i]*weight[i]))
		}
		scale := 1 / math.Sqrt(variance+op.Eps)
		for i := range x {
			normalized := (x[i] - mean) * scale
			want = append(want, estimate{scale * (g[i]*weight[i] - level - normalized*scale*along), 0x1p-21 * scale * size * (2 + math.Abs(normalized))})
			wantTerms = append(wantTerms, estimate{g[i] * normalized, 0x1p-21 * math.Abs(g[i]) * (1 + math.Abs(normalized))})
		}
	}
	s.run(op)
	if s.near(dst, op.Cols, want); terms != nil {
		s.near(terms, op.Cols, wantTerms)
	}
}
