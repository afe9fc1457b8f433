package devicetest

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/device"
)

func softmaxReference(x []float64, cols int) []estimate {
	want := make([]estimate, 0, len(x))
	for row := range slices.Chunk(x, max(cols, 1)) {
		top, sum := slices.Max(row), 0.0
		for _, v := range row {
			sum += math.Exp(v - top)
		}
		for _, v := range row {
			e := estimate{value: math.Exp(v-top) / sum}
			if v != -inf {
				// The exponential magnifies the error of v − top, and the sum's
				// errors add like a random walk.
				e.slack = (8+top-v+math.Sqrt(float64(cols)))*epsilon32*e.value + 2*underflow
			}
			want = append(want, e)
		}
	}
	return want
}

func testSoftmax(s *suite) {
	for _, t := range floats {
		for _, shape := range [][2]int{{0, 4}, {4, 0}, {7, 1}, {7, 2}, {7, 31}, {14, 64}, {7, 1025}, {2, 50_257}, {70_000, 2}} {
			rows, cols := shape[0], shape[1]
			s.try(fmt.Sprint(t, " ", shape), func() {
				x := make([]float64, 0, rows*cols)
				for i := range rows {
					x = append(x, s.normal(t, cols, 0, 2)...)
					row := rowOf(x, cols, i)
					if cols == 0 {
						continue
					}
					special := s.random.IntN(cols)
					for j, v := range row {
						switch kind := i % 7; {
						case kind == 1 && j != special && (j < cols/2 || s.coin()):
							v = -inf
						case kind == 2:
							v += 30_000
						case kind == 3:
							v -= 30_000
						case kind == 4:
							v *= 40
						case kind == 5:
							v = math.Copysign(largest[t], v)
						case kind == 6 && j == special:
							v = nan
						}
						row[j] = round(t, v)
					}
				}
				dst := s.output("Dst", t, len(x))
				s.run(&device.Softmax{Dst: dst.ptr, Src: s.input("Src", t, x).ptr, Type: t, Rows: rows, Cols: cols})
				s.near(dst, cols, softmaxReference(x, cols))
			})
		}
	}
}
