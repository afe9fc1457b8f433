package cpu

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

func TestPackingIgnoresChunksAndStrides(t *testing.T) {
	const rows, cols = 331, 277
	onEverySet(t, func(t *testing.T) {
		for _, typ := range []dtype.Type{dtype.F32, dtype.BF16} {
			r, size := newRig(t, 3), typ.Size()
			byRow, byCol := r.values(typ, rows*cols), make([]byte, rows*cols*size)
			for i := range rows * cols {
				copy(byCol[(i%cols*rows+i/cols)*size:], byRow[i*size:][:size])
			}
			var want []byte
			for _, src := range []device.HostMatrix{
				{Data: byRow, Cols: cols, RowStride: cols, ColStride: 1},
				{Data: byCol, Cols: cols, RowStride: 1, ColStride: rows},
			} {
				for _, chunk := range []int{1, 50, rows} {
					m := r.blank(device.Matrix{Type: typ, Rows: rows, Cols: cols})
					n := r.MatrixBytes(m)
					for row := 0; row < rows; row += chunk {
						part := src
						part.Data, part.Rows = src.Data[row*src.RowStride*size:], min(chunk, rows-row)
						r.LoadMatrix(m, row, part)
					}
					if want == nil {
						want = r.read(m.Data, n)
						requireNumbers(t, want, typ)
					}
					require.True(t, bytes.Equal(want, r.read(m.Data, n)), "%v in chunks of %d, row stride %d", typ, chunk, src.RowStride)
				}
			}
		}
	})
}

func BenchmarkLoadMatrix(b *testing.B) {
	const rows, cols = 8192, 2048
	for _, typ := range []dtype.Type{dtype.BF16, dtype.F32} {
		for order, strides := range map[string][2]int{"rows": {cols, 1}, "columns": {1, rows}} {
			b.Run(fmt.Sprint(typ, "/", order), func(b *testing.B) {
				r := newRig(b, 0)
				src := device.HostMatrix{Data: r.values(typ, rows*cols), Rows: rows, Cols: cols, RowStride: strides[0], ColStride: strides[1]}
				b.SetBytes(int64(len(src.Data)))
				for b.Loop() {
					p, err := r.Alloc(r.MatrixBytes(device.Matrix{Type: typ, Rows: rows, Cols: cols}))
					require.NoError(b, err)
					r.LoadMatrix(device.Matrix{Data: p, Type: typ, Rows: rows, Cols: cols}, 0, src)
					r.Free(p)
				}
			})
		}
	}
}
