package ccl_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// The meta device runs nothing, so there the time is all that of the call's checks.
func BenchmarkSmallAllReduce(b *testing.B) {
	for _, device := range []mesh.Device{mesh.Meta, mesh.CPU} {
		b.Run(string(device), func(b *testing.B) {
			b.ReportAllocs()
			require.NoError(b, mesh.Run(b.Context(), mesh.Config{Shape: mesh.Shape{2}, Device: device}, func(r *mesh.Rank) error {
				x := tensor.Zeros(r, dtype.F32, tensor.Shape{16}, tensor.Partial(mesh.All))
				o := ccl.Options{Into: tensor.Zeros(r, dtype.F32, x.Shape())}
				for range b.N {
					ccl.AllReduce(x, mesh.All, o)
				}
				return nil
			}))
		})
	}
}
