package cpu

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/device"
)

// The sizes lie on either side of the one at which huge pages begin.
func TestSparseAllocationsAreWholeAndApart(t *testing.T) {
	r, sizes := newRig(t, 1), []int{1, 3<<20 - 2*device.Alignment, 3 << 20, 5<<20 + 1}
	var blocks []device.Ptr
	for i, size := range sizes {
		p, err := r.Device.(device.Sparse).AllocSparse(size)
		require.NoError(t, err)
		require.Zero(t, p%device.Alignment)
		r.Upload(p, bytes.Repeat([]byte{byte(i + 1)}, size))
		blocks = append(blocks, p)
	}
	for i, p := range blocks {
		require.Equal(t, sizes[i], bytes.Count(r.read(p, sizes[i]), []byte{byte(i + 1)}))
		r.Free(p)
	}
}
