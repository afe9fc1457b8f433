package handover

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryWayCopiesJustItsBytes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	source, before := make([]byte, 70_000), make([]byte, 70_000)
	for i := range source {
		source[i], before[i] = byte(rng.Uint32()), byte(rng.Uint32())
	}
	for _, n := range []int{0, 1, least - 1, least, least + 63, 4096, 5001, 65536} {
		for way := range 3 * 8 {
			// Through the caches, past them, and a trial of both.
			var c Copier
			for i := range c.bySize {
				c.bySize[i].copies, c.bySize[i].lead = uint8(min(2-way%3, 1)), int8(way%3)
			}
			to, from := rng.IntN(2*line), rng.IntN(2*line)
			got, want := slices.Clone(before), slices.Clone(before)
			c.Copy(got[to:to+n], source[from:from+n])
			copy(want[to:to+n], source[from:])
			require.True(t, bytes.Equal(want, got), "%d bytes from %d to %d, way %d", n, from, to, way%3)
		}
	}
}
