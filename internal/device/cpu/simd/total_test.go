package simd

import (
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
)

func plus(x, y []float32) []float32 {
	sums := make([]float32, len(x))
	for i := range x {
		sums[i] = x[i] + y[i]
	}
	return sums
}

// Each bit of parts says whether one of the optional arrays is there.
func TestTotal(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachSide(t, 4*longest, func(f [4]fence) {
			r := seeded()
			for _, typ := range floatTypes {
				for i := range 8 * longest {
					n, parts := i/8, i%8
					total := Total{Count: n, Type: typ, Sources: [][]byte{place(f[0], encode(awkward(r, n), typ))}}
					want := decode(total.Sources[0], typ)
					for range r.IntN(4) {
						term := encode(normals(r, n), typ)
						total.Sources, want = append(total.Sources, term), plus(want, decode(term, typ))
					}
					want = rounded(want, typ)
					if parts&1 != 0 {
						total.Residual = place(f[1], encode(awkward(r, n), typ))
						want = rounded(plus(want, decode(total.Residual, typ)), typ)
					}
					if parts&2 != 0 {
						total.Dst = total.Sources[r.IntN(len(total.Sources))]
					}
					if parts&4 != 0 {
						total.Values = place(f[2], make([]float32, n))
					}
					total.Run()
					if total.Dst != nil {
						requireSame(t, want, decode(total.Dst, typ), "Dst", typ)
					}
					if total.Values != nil {
						requireSame(t, want, total.Values, "Values", typ)
					}
				}
			}
		})
	})
}

func TestTotalOfIntegersWraps(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachSide(t, 8*longest, func(f [4]fence) {
			r := seeded()
			for _, typ := range []dtype.Type{dtype.I32, dtype.I64} {
				for n := range longest {
					size := typ.Size()
					total := Total{Count: n, Type: typ, Dst: place(f[3], make([]byte, n*size))}
					for i := range 1 + n%3 {
						total.Sources = append(total.Sources, place(f[i], noise(r, n*size)))
					}
					total.Run()
					for at := 0; at < n*size; at += size {
						sum := new(big.Int)
						for _, source := range total.Sources {
							term := slices.Clone(source[at:][:size])
							slices.Reverse(term)
							sum.Add(sum, new(big.Int).SetBytes(term))
						}
						want := sum.FillBytes(make([]byte, size+1))[1:]
						slices.Reverse(want)
						require.Equal(t, want, total.Dst[at:][:size], "%d of %v", n, typ)
					}
				}
			}
		})
	})
}
