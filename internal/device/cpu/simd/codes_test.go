package simd

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/weft/weft/dtype"
)

// panelOfCodes draws a panel, and works out what it reads as.
func panelOfCodes(r *rand.Rand, t dtype.Type, depth int, scales *[Panel]float32) (codes []byte, want []float32) {
	codes, want = noise(r, t.Bytes(depth*Panel)), make([]float32, depth*Panel)
	for i, code := range codes {
		// E4M3's NaN is the caller's affair, and E5M2's would drown every sum.
		if t == dtype.FP8E4M3 && code&0x7f == 0x7f || t == dtype.FP8E5M2 && code&0x7c == 0x7c {
			codes[i] -= 4
		}
	}
	for i, v := range decode(codes, t) {
		if t == dtype.FP4E2M1 {
			i = i/(2*Panel)*2*Panel + i%2*Panel + i/2%Panel
		}
		if want[i] = v / Shrinkage(t); scales != nil {
			want[i] *= scales[i%Panel]
		}
	}
	return codes, want
}

// eachPanelOfCodes covers each type with and without scales, at depths on either
// side of a whole step of each kernel.
func eachPanelOfCodes(t *testing.T, check func(t *testing.T, f [4]fence, r *rand.Rand, typ dtype.Type, depth int, scales func() *[Panel]float32)) {
	eachSet(t, func(t *testing.T) {
		eachSide(t, 1<<14, func(f [4]fence) {
			r := seeded()
			for _, typ := range codeTypes {
				for _, depth := range []int{0, 1, 2, 3, block - 1, block, 2 * block, 4*block + 6} {
					if typ != dtype.FP4E2M1 {
						check(t, f, r, typ, depth, func() *[Panel]float32 { return nil })
					}
					if typ != dtype.FP4E2M1 || depth%2 == 0 {
						check(t, f, r, typ, depth, func() *[Panel]float32 { return (*[Panel]float32)(normals(r, Panel)) })
					}
				}
			}
		})
	})
}

func TestExpand(t *testing.T) {
	eachPanelOfCodes(t, func(t *testing.T, f [4]fence, r *rand.Rand, typ dtype.Type, depth int, draw func() *[Panel]float32) {
		scales := draw()
		codes, want := panelOfCodes(r, typ, depth, scales)
		got := place(f[0], make([]float32, len(want)))
		Expand(got, place(f[1], codes), typ, scales)
		requireSame(t, want, got, typ, depth)
	})
}

func TestStreamOfCodesHasTheBitsOfProduct(t *testing.T) {
	eachPanelOfCodes(t, func(t *testing.T, f [4]fence, r *rand.Rand, typ dtype.Type, depth int, draw func() *[Panel]float32) {
		const stride = StreamPanels * Panel
		for rows := range StreamRows(typ) + 1 {
			s := Stream{Sums: new(StreamSums), XStride: depth + r.IntN(3), Rows: rows, Panels: 1 + r.IntN(StreamPanels), Depth: depth, Type: typ}
			s.X = normals(r, extent(rows, s.XStride, depth))
			got := unsafe.Slice(&s.Sums[0][0][0], len(s.Sums)*stride)
			want := normals(r, len(got))
			copy(got, want)
			for i := range s.Panels {
				s.Scales[i] = draw()
				codes, w := panelOfCodes(r, typ, depth, s.Scales[i])
				s.W[i] = place(f[i], codes)
				(&Product{
					Dst: want[i*Panel:], Start: want[i*Panel:], X: s.X, W: bytesOf(w), Type: dtype.F32,
					DstStride: stride, StartStride: stride, XStride: s.XStride, WStride: Panel, Rows: rows, Depth: depth,
				}).Run()
			}
			s.Run()
			requireSame(t, want, got, typ, rows, depth)
		}
	})
}
