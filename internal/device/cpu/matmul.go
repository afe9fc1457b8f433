package cpu

import (
	"github.com/weft/weft/internal/device"
)

// runMatMul packs each right side as a weight, which costs little beside the
// product and leaves one kind of product to tune.
func (d *Device) runMatMul(op *device.MatMul) {
	if op.M == 0 || op.N == 0 {
		return
	}
	size := op.Type.Size()
	w := device.Matrix{Type: op.Type, Rows: op.N, Cols: op.K}
	w.Data = addressOf(growAligned(&d.operand, d.MatrixBytes(w)))
	for i := range op.Batch {
		b := view[byte](op.B.Add(i*op.K*op.N*size), op.K*op.N*size)
		d.LoadMatrix(w, 0, device.HostMatrix{Data: b, Rows: op.N, Cols: op.K, RowStride: 1, ColStride: op.N})
		d.runLinear(&device.Linear{
			Dst: op.Dst.Add(i * op.M * op.N * size), X: op.A.Add(i * op.M * op.K * size),
			W: w, Type: op.Type, DstType: op.Type, Rows: op.M,
		})
	}
}
