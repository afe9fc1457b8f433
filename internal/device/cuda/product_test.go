//go:build linux && !static

package cuda

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/need"
)

// startOne starts a mesh of one rank on this goroutine.
func startOne(t testing.TB) device.Device {
	t.Helper()
	need.GPU(t)
	b, err := Open(device.Config{Ranks: 1, Timeout: time.Minute})
	require.NoError(t, err)
	d, err := b.Start(0, 0)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, d.Close())
		require.NoError(t, b.Close())
	})
	return d
}

func alloc(t testing.TB, d device.Device, bytes int) device.Ptr {
	t.Helper()
	p, err := d.Alloc(bytes)
	require.NoError(t, err)
	return p
}

func upload(t testing.TB, d device.Device, data []byte) device.Ptr {
	t.Helper()
	p := alloc(t, d, len(data))
	d.Upload(p, data)
	return p
}

// smallIntegers are exact in every type, as are sums of their products in float32.
func smallIntegers(n int, t dtype.Type) (values []float32, data []byte) {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	values, halves := make([]float32, n), make([]uint16, n)
	for i := range values {
		values[i] = float32(random.IntN(7) - 3)
		if halves[i] = uint16(dtype.ToBFloat16(values[i])); t == dtype.F16 {
			halves[i] = uint16(dtype.ToFloat16(values[i]))
		}
	}
	if t == dtype.F32 {
		return values, bytesOf(values)
	}
	return values, bytesOf(halves)
}

// The conformance suite's products all fit the scratch space in one block.
func TestAProductLargerThanItsScratchSpace(t *testing.T) {
	for _, c := range []struct {
		x, w       dtype.Type
		rows, n, k int
	}{
		{dtype.BF16, dtype.F16, 2100, 2101, 4099},
		{dtype.F32, dtype.BF16, 17, 5000, 4096},
		{dtype.BF16, dtype.BF16, 4200, 2500, 64},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			d := startOne(t)
			x, xData := smallIntegers(c.rows*c.k, c.x)
			w, wData := smallIntegers(c.n*c.k, c.w)
			bias, biasData := smallIntegers(c.n, dtype.F32)
			m := device.Matrix{Data: alloc(t, d, d.MatrixBytes(device.Matrix{Type: c.w, Rows: c.n, Cols: c.k})), Type: c.w, Rows: c.n, Cols: c.k}
			d.LoadMatrix(m, 0, device.HostMatrix{Data: wData, Rows: c.n, Cols: c.k, RowStride: c.k, ColStride: 1})
			got := make([]float32, c.rows*c.n)
			op := &device.Linear{
				Dst: alloc(t, d, 4*len(got)), X: upload(t, d, xData), Bias: upload(t, d, biasData),
				W: m, Type: c.x, DstType: dtype.F32, Rows: c.rows,
			}
			d.Run(op)
			require.NoError(t, d.Download(bytesOf(got), op.Dst))
			for i := len(got) - 1; i >= 0; i -= 101 {
				row, output := i/c.n, i%c.n
				want := bias[output]
				for j := range c.k {
					want += x[row*c.k+j] * w[output*c.k+j]
				}
				require.Equal(t, want, got[i], "row %d, output %d", row, output)
			}
		})
	}
}
