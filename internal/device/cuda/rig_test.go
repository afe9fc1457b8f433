//go:build linux && !static

package cuda

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/need"
)

// startOne starts a mesh of one rank on this goroutine.
func startOne(t testing.TB) device.Device { return startFirstOf(t, 1) }

func startFirstOf(t testing.TB, ranks int) device.Device {
	t.Helper()
	need.GPU(t)
	b, err := Open(device.Config{Ranks: ranks, Timeout: time.Minute})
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

var (
	fp8   = device.Quant{Codes: dtype.FP8E4M3}
	int8s = device.Quant{Codes: dtype.I8}
	mxfp4 = device.Quant{Codes: dtype.FP4E2M1, Group: device.GroupUnit}
)
