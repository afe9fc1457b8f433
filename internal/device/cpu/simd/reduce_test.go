package simd

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSums(t *testing.T) {
	const center = 0.1
	eachSet(t, func(t *testing.T) {
		eachSide(t, 4*longest, func(f [4]fence) {
			r := seeded()
			for n := range longest {
				x := normals(r, n)
				var sum, magnitudes, squares float64
				for i := range x {
					x[i] *= float32(math.Exp2(float64(r.IntN(40) + 50*(n%2)))) // some squares overflow float32
					v := float64(x[i])
					sum, magnitudes, squares = sum+v, magnitudes+math.Abs(v), squares+(v-center)*(v-center)
				}
				x = place(f[0], x)
				require.InDelta(t, sum, Sum(x), float64(n)*0x1p-52*magnitudes)
				require.InDelta(t, squares, SumSquares(x, center), float64(n)*0x1p-52*squares)

				var twin, twinSquares subtotals
				sumPortable(x, &twin)
				sumSquaresPortable(x, &twinSquares, center)
				require.Equal(t, twin.total(), Sum(x))
				require.Equal(t, twinSquares.total(), SumSquares(x, center))
			}
		})
	})
}

func TestExtremes(t *testing.T) {
	magnitude := func(x []float32) float32 {
		entry := []float32{nan}
		GroupMaxima(x, entry, 0)
		return entry[0]
	}
	eachSet(t, func(t *testing.T) {
		requireSame(t, []float32{0, -inf}, []float32{magnitude(nil), Largest(nil)})
		eachSide(t, 4*longest, func(f [4]fence) {
			r := seeded()
			for n := range longest {
				x := place(f[0], normals(r, n))
				Shift(x, x, -10)
				for i, old := range x {
					for _, x[i] = range specials {
						size, top := float32(0), -inf
						for _, v := range x {
							size, top = max(size, v, -v), max(top, v)
						}
						requireSame(t, []float32{size, top + 0}, []float32{magnitude(x), Largest(x)}, n, i, x[i])
					}
					x[i] = old
				}
			}
		})
	})
}
