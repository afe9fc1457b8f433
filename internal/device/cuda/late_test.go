package cuda_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/need"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// For a quarter of these shapes cuBLASLt would like clusters of 8 blocks, for which
// the lanes that wait leave no room.
func TestALateRankCanMultiplyWhileTheRestWait(t *testing.T) {
	need.GPU(t)
	const room = 1 << 28
	for _, ranks := range []int{3, 4, 8} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			config := mesh.Config{Shape: mesh.Shape{ranks}, Device: mesh.CUDA, Timeout: time.Minute}
			require.NoError(t, mesh.Run(t.Context(), config, func(r *mesh.Rank) error {
				x := tensor.Zeros(r, dtype.F32, tensor.Shape{1 << 20}, tensor.Partial(mesh.Axis0)) // takes every lane
				late, p := r.Index(mesh.All) == 0, device.Ptr(0)
				if late {
					p = core.Inside(r).Reserve(3 * room)
				}
				for _, rows := range []int{9, 32, 64, 128, 512, 2048} {
					for _, n := range []int{256, 1024, 1536, 4096, 7168} {
						for _, k := range []int{512, 1024, 4096, 14336} {
							if late {
								core.Inside(r).Run(&device.Zero{Dst: p, Bytes: 3 * room}) // lets the others start
								core.Inside(r).Run(&device.Linear{
									Dst: p, X: p.Add(room), Type: dtype.BF16, DstType: dtype.BF16, Rows: rows,
									W: device.Matrix{Data: p.Add(2 * room), Type: dtype.BF16, Rows: n, Cols: k},
								})
							}
							ccl.AllReduce(x, mesh.Axis0).Free()
						}
					}
				}
				return r.Sync()
			}))
		})
	}
}
