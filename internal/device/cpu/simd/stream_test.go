package simd

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/weft/weft/dtype"
)

const sumsStride = StreamPanels * Panel

// requireBitsOfProduct runs s from random sums. Panel i must add what a product
// with weights[i], of the given type, adds.
func requireBitsOfProduct(t *testing.T, r *rand.Rand, s *Stream, weights [][]byte, typ dtype.Type) {
	s.Sums = new(StreamSums)
	got := unsafe.Slice(&s.Sums[0][0][0], len(s.Sums)*sumsStride)
	want := normals(r, len(got))
	copy(got, want)
	for i, w := range weights {
		(&Product{
			Dst: want[i*Panel:], Start: want[i*Panel:], X: s.X, W: w, Type: typ,
			DstStride: sumsStride, StartStride: sumsStride, XStride: s.XStride, WStride: Panel, Rows: s.Rows, Depth: s.Depth,
		}).Run()
	}
	s.Run()
	requireSame(t, want, got, s.Type, s.Rows, s.Depth)
}

func TestStreamHasTheBitsOfProduct(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachSide(t, 1<<14, func(f [4]fence) {
			r := seeded()
			inputs := fence{fenced(t, 1<<14), f[0].front}
			for _, typ := range floatTypes {
				for rows := range TileRows() + 1 {
					for _, depth := range []int{0, 1, block - 1, block, 3 * block, 4*block + 5} {
						s := Stream{XStride: depth + r.IntN(3), Rows: rows, Panels: 1 + r.IntN(StreamPanels), Depth: depth, Type: typ}
						s.X = place(inputs, normals(r, extent(rows, s.XStride, depth)))
						for i := range s.Panels {
							s.W[i] = place(f[i], encode(normals(r, depth*Panel), typ))
						}
						requireBitsOfProduct(t, r, &s, s.W[:s.Panels], typ)
					}
				}
			}
		})
	})
}

func TestStreamOfCodesHasTheBitsOfProduct(t *testing.T) {
	eachPanelOfCodes(t, []int{0, 32, 96}, func(t *testing.T, f [4]fence, r *rand.Rand, typ dtype.Type, depth, group int) {
		for rows := range StreamRows(typ) + 1 {
			s := Stream{XStride: depth + r.IntN(3), Rows: rows, Panels: 1 + r.IntN(StreamPanels), Depth: depth, Type: typ, Group: group}
			s.X = normals(r, extent(rows, s.XStride, depth))
			var expanded [][]byte
			for i := range s.Panels {
				codes, scales, w := panelOfCodes(r, typ, depth, group)
				s.W[i], s.Scales[i], expanded = place(f[i], codes), scales, append(expanded, bytesOf(w))
			}
			requireBitsOfProduct(t, r, &s, expanded, dtype.F32)
		}
	})
}
