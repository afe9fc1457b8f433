package simd

import (
	"math"
	"testing"
)

func TestAffine(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachSide(t, 4*longest, func(f [4]fence) {
			r := seeded()
			for _, typ := range floatTypes {
				for i := range 8 * longest {
					n, draw := i/8, normals
					if i&4 != 0 {
						draw = awkward
					}
					x, factor := place(f[0], draw(r, n)), r.Float32()
					var weight, bias []float32
					if i&1 != 0 {
						weight = place(f[1], draw(r, n))
					}
					if i&2 != 0 {
						bias = place(f[2], draw(r, n))
					}
					want := make([]float32, n)
					for j, v := range x {
						if want[j] = float32(v * factor); weight != nil {
							want[j] = float32(want[j] * weight[j])
						}
						if bias != nil {
							want[j] += bias[j]
						}
					}
					want = rounded(want, typ)
					var largest float32
					for _, v := range want {
						largest = max(largest, float32(math.Abs(float64(v))))
					}
					requireSame(t, []float32{largest}, []float32{Affine(x, weight, bias, factor, typ)}, "the largest", typ)
					requireSame(t, want, x, typ)
				}
			}
		})
	})
}
