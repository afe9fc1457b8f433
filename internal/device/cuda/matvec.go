//go:build linux && !static

package cuda

import (
	"math/bits"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// productOf is the argument for all of an op's rows.
func productOf(op *device.Linear) kernels.MatVec {
	arg := kernels.MatVec{
		Dst: op.Dst, Bias: op.Bias, X: inputOf(op), W: kernels.Matrix{Type: op.W.Type},
		Outputs: op.W.Rows, Inputs: op.W.Cols, Rows: int32(op.Rows), DstType: op.DstType,
	}
	if op.W.Simple() {
		arg.W = layoutOf(op.W)
	} else {
		arg.Stored, _ = storedOf(op.W)
	}
	return arg
}

// matVec multiplies by streaming the weight, if X has no more than so many rows, and they take few enough passes.
func (w *work) matVec(op *device.Linear, most int) bool {
	v, tensor := tensorVariant(op)
	if scaledByRow(op) {
		v.Type = dtype.F16 // which codes widen to fastest
		tensor = inRuns(&op.W) && op.X%vectorBytes == 0
	} else {
		tensor = tensor && (op.X%vectorBytes == 0 || op.Quant.Present()) // as it will be once it is expanded
	}
	step, passes := 4*kernels.MatVecRows, 3 // expanding a weight takes as long as those
	if !tensor || op.W.Type.IsFloat() {
		if step = kernels.MatVecRows; op.W.Simple() {
			passes = 1
		}
	}
	if op.Rows > min(most, step*passes) {
		return false
	}
	all := productOf(op)
	if op.Quant.Present() && (!tensor || !scaledByRow(op)) {
		all.X = w.floatInput(op, op.Rows)
	}
	for first := 0; first < op.Rows; first += step {
		arg := all
		arg.Dst, arg.X, arg.Rows = op.Dst.Add(op.DstType.Bytes(first*op.W.Rows)), all.X.From(first), int32(min(op.Rows-first, step))
		if tensor {
			w.tensorMatVec(v, &arg, 1)
		} else {
			w.floatMatVec(&op.W, &arg, 1)
		}
	}
	return true
}

// floatInput is so many rows of X, expanded if they are codes.
func (w *work) floatInput(op *device.Linear, rows int) kernels.Matrix {
	floats, stride := w.expand(&side{inputOf(op), op.Type, 1, wideInputs, nil}, 0, rows, op.W.Cols)
	return kernels.Matrix{Data: floats, RowBytes: op.Type.Bytes(stride), Type: op.Type}
}

// floatMatVec launches so many tiles of arg.Rows rows. Only experts have more than one.
func (w *work) floatMatVec(m *device.Matrix, arg *kernels.MatVec, tiles int) {
	v := kernels.Variant{Name: "matvec", Type: arg.X.Type, WeightType: m.Type, Experts: arg.Routing.Experts > 0}
	shape := driver.Shape{Blocks: tiles * ceil(arg.Outputs, kernels.MatVecOutputs), Threads: kernels.MatVecThreads}
	if !m.Simple() {
		v.Name, v.WeightType = "matvec_stored", 0
		shape = driver.Shape{Blocks: tiles * ceil(arg.Outputs, kernels.StoredOutputs), Threads: kernels.StoredThreads}
	}
	launch(w, v, shape, arg)
}

// inRuns reports whether a weight's rows are whole loads, and not too many for 32 bits.
func inRuns(m *device.Matrix) bool {
	return (!m.Simple() || m.Type.Bytes(m.Cols)%vectorBytes == 0) && max(m.Cols, m.Rows) < 1<<27
}

// tensorVariant is what a kernel on the tensor cores must know of an op, if weight_row.cuh can read its weight.
func tensorVariant(op *device.Linear) (kernels.Variant, bool) {
	m := &op.W
	v := kernels.Variant{Type: op.Type, WeightType: m.Type, Grouped: m.Simple() && m.Group != 0}
	readable := m.Simple() || withStoredFormat(&v, m)
	return v, readable && inRuns(m) && op.Type != dtype.F32 && (m.Type == op.Type || !m.Type.IsFloat())
}

func (w *work) tensorMatVec(v kernels.Variant, arg *kernels.MatVec, tiles int) {
	v.Name, v.InputType, v.Bands, v.Experts = "matvec_tensor", arg.X.Type, 1<<bits.Len(uint(arg.Rows-1)/8), arg.Routing.Experts > 0
	outputs, warps, rowBytes := 16, kernels.MatVecWarps, arg.W.RowBytes
	if codes := arg.Stored.Fields[device.FieldCodes]; v.ScaleType != 0 {
		rowBytes = int(codes.Size) * codes.Entries
	}
	if v.Wide = v.Mins || v.SuperType != 0 || arg.Stored.HighBits.Size != 0; v.Wide {
		warps = kernels.StoredWarps
	}
	if v.Bands > 1 {
		outputs, warps = 32, kernels.BandedWarps
	}
	// Few blocks need many warps to keep memory busy. Many had better be small, so
	// that they share the card evenly and do not end almost as soon as they start.
	blocks, lines := tiles*ceil(arg.Outputs, outputs), ceil(rowBytes, device.CacheLine)
	switch sms := w.card.Multiprocessors; {
	case blocks > 2*sms && lines <= 32:
		warps = 8
	case blocks > sms:
		warps = min(warps, 16)
	}
	warps = min(warps, lines)
	launch(w, v, driver.Shape{Blocks: blocks, Threads: 32 * warps, SharedBytes: 4 * warps * int(arg.Rows) * outputs}, arg)
}
