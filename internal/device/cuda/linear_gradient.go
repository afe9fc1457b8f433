//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/cublaslt"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// inputGradient reads a weight of the gradient's type where it lies, and expands any
// other a block of outputs at a time.
func (w *work) inputGradient(op *device.InputGradient) {
	n, k := op.W.Rows, op.W.Cols
	if op.Rows*n*k == 0 {
		w.zero(op.Dst, op.Type.Bytes(op.Rows*k))
		return
	}
	arg := productOf(&device.Linear{W: op.W, Type: op.Type, DstType: op.Type})
	weight := side{arg.W, op.Type, 1, wideWeights, nil}
	if !op.W.Simple() {
		weight.stored = &arg.Stored
	}
	s := cublaslt.Shape{AType: op.Type, BType: op.Type, CType: op.Type, Batch: 1, M: op.Rows, N: k, AStride: n, CStride: k}
	for output, step := 0, evenStep(n, weight.fitting(n, k)); output < n; output += step {
		o := cublaslt.Operands{C: op.Dst, A: op.Grad.Add(op.Type.Bytes(output)), Accumulate: output > 0}
		s.K = min(step, n-output)
		o.B, s.BStride = w.expand(&weight, output, s.K, k)
		w.multiply(s, o)
	}
}

// weightGradient has a kernel of its own for rows that only the card knows, and for shapes that cuBLASLt refuses.
func (w *work) weightGradient(op *device.WeightGradient) {
	if op.Rows*op.Outputs*op.Inputs == 0 {
		if !op.Accumulate {
			w.zero(op.Dst, 4*op.Outputs*op.Inputs)
		}
		return
	}
	if op.Span == 0 && w.offered(func() {
		w.multiply(cublaslt.Shape{
			AType: op.Type, BType: op.Type, CType: dtype.F32, Batch: 1, M: op.Outputs, N: op.Inputs, K: op.Rows,
			TransposedA: true, AStride: op.Stride, BStride: op.Inputs, CStride: op.Inputs,
		}, cublaslt.Operands{C: op.Dst, A: op.Grad, B: op.X, Accumulate: op.Accumulate})
	}) {
		return
	}
	tiles := ceil(op.Outputs, kernels.GradientTile) * ceil(op.Inputs, kernels.GradientTile)
	launch(w, kernels.Variant{Name: "weight_gradient", Type: op.Type}, driver.Shape{Blocks: tiles, Threads: kernels.GradientThreads}, op)
}

func (w *work) repack(op *device.Repack) {
	if op.Rows*op.Dst.Cols == 0 {
		return
	}
	dst, cols := layoutOf(op.Dst).From(op.First), op.Dst.Cols
	if dst.Type.Bytes(cols) < dst.RowBytes {
		w.zero(dst.Data, op.Rows*dst.RowBytes)
	}
	launch(w, kernels.Variant{Name: "repack"}, cells(op.Rows, cols), &kernels.Repack{
		Dst: dst.Data, Src: op.Src, Rows: op.Rows, Cols: cols, DstStride: dst.RowBytes / dst.Type.Size(), DstType: dst.Type,
	})
	if w.err == nil {
		w.tasks[len(w.tasks)-1].packs = true
	}
}

func (w *work) activateGradient(op *device.ActivateGradient) {
	launch(w, kernels.Variant{Name: "activate_gradient", Type: op.Type}, cells(op.Rows, op.Cols), &kernels.ActivateGradient{
		Forward: op.Activate, Grad: op.Grad, Terms: op.Terms,
	})
}

func (w *work) crossEntropyGradient(op *device.CrossEntropyGradient) {
	launch(w, kernels.Variant{Name: "cross_entropy", Type: op.Type}, cells(op.Rows, op.Cols), op)
}
