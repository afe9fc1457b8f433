package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
)

// extent is the number of elements from a matrix's first to its last.
func extent(rows, stride, cols int) int {
	if rows == 0 {
		return 0
	}
	return (rows-1)*stride + cols
}

// eachProduct covers every size of tile, after none, one and two full ones.
func eachProduct(t *testing.T, check func(p Product)) {
	eachSide(t, 1<<14, func(f [4]fence) {
		r := seeded()
		for _, typ := range floatTypes {
			for rows := range 2*TileRows() + 3 {
				for i, depth := range slices.Repeat([]int{0, 1, 2, 3, 4, 5, 8, 11, 70}, 2) {
					dense := i%2 == 0 // which has a loop of its own
					p := Product{
						Rows: rows, Depth: depth, Type: typ,
						DstStride: Panel + r.IntN(3), StartStride: r.IntN(2) * (Panel + 1),
						XStride: depth + r.IntN(3), WStride: Panel - 2 + r.IntN(5),
						Ahead: [AheadStreams]uintptr{8, uintptr(r.IntN(2))}, AheadBytes: r.IntN(1 << 20),
					}
					if dense {
						p.WStride, p.AheadBytes = Panel, depth
					}
					p.Dst = place(f[0], slices.Repeat([]float32{nan}, extent(rows, p.DstStride, Panel)))
					p.X = place(f[1], normals(r, extent(rows, p.XStride, depth)))
					p.W = place(f[2], encode(normals(r, extent(depth, p.WStride, Panel)), typ))
					if r.IntN(3) > 0 {
						p.Start = place(f[3], normals(r, extent(rows, p.StartStride, Panel)))
					}
					check(p)
				}
			}
		}
	})
}

func TestProductAgainstFloat64(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachProduct(t, func(p Product) {
			p.Run()
			w := decode(p.W, p.Type)
			for i, got := range p.Dst {
				row, col := i/p.DstStride, i%p.DstStride
				if col >= Panel {
					require.True(t, isNaN(got), "wrote between rows")
					continue
				}
				var want float64
				if p.Start != nil {
					want = float64(p.Start[row*p.StartStride+col])
				}
				size := math.Abs(want)
				for k := range p.Depth {
					term := float64(p.X[row*p.XStride+k]) * float64(w[k*p.WStride+col])
					want, size = want+term, size+math.Abs(term)
				}
				if isNaN(got) || math.Abs(float64(got)-want) > float64(p.Depth+1)*0x1p-24*size {
					t.Fatalf("%v, %d×%d: [%d][%d] is %g, want %g", p.Type, p.Rows, p.Depth, row, col, got, want)
				}
			}
		})
	})
}

// The pieces are single rows and single steps, with W widened beforehand.
func TestProductInPiecesHasTheSameBits(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachProduct(t, func(p Product) {
			p.Run()
			w := bytesOf(decode(p.W, p.Type))
			for row := range p.Rows {
				chain := make([]float32, Panel)
				if p.Start != nil {
					copy(chain, p.Start[row*p.StartStride:])
				}
				for k := range p.Depth {
					(&Product{
						Dst: chain, Start: chain, X: p.X[row*p.XStride+k:], W: w[4*k*p.WStride:],
						Rows: 1, Depth: 1, Type: dtype.F32,
					}).Run()
				}
				requireSame(t, chain, p.Dst[row*p.DstStride:][:Panel], p.Type, p.Rows, p.Depth, row)
			}
		})
	})
}
