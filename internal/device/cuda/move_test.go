//go:build linux && !static

package cuda

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// The conformance suite has no group that is wider than a team's registers, and
// too few wide rows to fill the card.
func TestQuantizingManyWideRows(t *testing.T) {
	const rows = 300
	for _, c := range []struct{ width, group int }{{14336, 0}, {20000, 0}, {20000, 8224}, {8192, 4096}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			d, q, random := startOne(t), device.Quant{Codes: dtype.I8, Group: c.group}, rand.New(rand.NewPCG(1, 2))
			x := make([]dtype.BFloat16, rows*c.width)
			for i := range x {
				x[i] = dtype.ToBFloat16(float32(random.NormFloat64()))
			}
			var (
				wantCodes  []int8
				wantScales []float32
			)
			for row := range slices.Chunk(x, c.width) {
				for group := range slices.Chunk(row, cmp.Or(c.group, c.width)) {
					var largest float32
					for _, v := range group {
						largest = max(largest, v.Float32(), -v.Float32())
					}
					wantScales = append(wantScales, q.Scale(largest))
					for _, v := range group {
						wantCodes = append(wantCodes, dtype.ToInt8(v.Float32()/q.Scale(largest)))
					}
				}
			}

			own := func(b device.Buffer, t dtype.Type) []device.Operand {
				return []device.Operand{{Space: device.Own, Buffer: b, Type: t}}
			}
			op := &device.Local{
				Buffers: device.Buffers{device.Input: upload(t, d, bytesOf(x)), device.Output: alloc(t, d, len(x)), device.Scales: alloc(t, d, 4*len(wantScales))},
				Move: device.Move{
					Count: len(x), Src: own(device.Input, dtype.BF16), Dst: own(device.Output, dtype.I8),
					Rows: &device.Rows{Count: rows, Width: c.width, Type: dtype.BF16, Quant: q, DstScales: own(device.Scales, dtype.F32)},
				},
			}
			d.Run(op)
			codes, scales := make([]int8, len(x)), make([]float32, len(wantScales))
			require.NoError(t, d.Download(bytesOf(codes), op.Buffers[device.Output]))
			require.NoError(t, d.Download(bytesOf(scales), op.Buffers[device.Scales]))
			require.Equal(t, wantScales, scales)
			require.True(t, slices.Equal(wantCodes, codes))
		})
	}
}
