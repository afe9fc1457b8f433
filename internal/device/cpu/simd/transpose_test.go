package simd

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTranspose(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		eachSide(t, 1<<14, func(f [4]fence) {
			r := seeded()
			for _, size := range []int{1, 2, 4} {
				for _, rows := range []int{0, 1, Panel - 1, Panel} {
					for depth := range longest {
						stride := depth + r.IntN(3)
						// A spare byte at the end puts the source off its alignment.
						src := place(f[0], noise(r, extent(rows, stride, depth)*size+depth%2))
						want := noise(r, depth*Panel*size)
						got := place(f[1], want)
						for i := range rows * depth {
							row, k := i/depth, i%depth
							copy(want[(k*Panel+row)*size:][:size], src[(row*stride+k)*size:])
						}
						Transpose(got, src, size, rows, depth, stride)
						require.Equal(t, want, got, "%d×%d of size %d", rows, depth, size)
					}
				}
			}
		})
	})
}
