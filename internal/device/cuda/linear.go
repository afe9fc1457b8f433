//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/cublaslt"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// A side is X or W, and the form in which cuBLASLt is to see it.
type side struct {
	kernels.Matrix
	as    dtype.Type
	terms int // see expand.cu
	space scratchKind
	// stored, if set, is the weight, and the Matrix has only its Type.
	stored *kernels.Stored
}

func inputOf(op *device.Linear) kernels.Matrix {
	if q, k := op.Quant, op.W.Cols; q.Present() {
		return kernels.Matrix{Data: op.X, Scales: op.Scales, RowBytes: q.Codes.Bytes(k), RowScales: q.Scales(k), Group: q.Group, Type: q.Codes}
	}
	return kernels.Matrix{Data: op.X, RowBytes: op.Type.Bytes(op.W.Cols), Type: op.Type}
}

// scaledByRow reports whether both sides are codes whose scales can wait for the sums.
func scaledByRow(op *device.Linear) bool {
	return op.Quant.Present() && op.Quant.Group == 0 && op.W.Simple() && op.W.Quant().Present() && op.W.Group == 0
}

func (w *work) linear(op *device.Linear) {
	switch n := op.W.Rows; {
	case op.Rows == 0 || n == 0 || w.err != nil:
	case op.W.Cols == 0:
		w.conclude(&kernels.Conclude{Dst: op.Dst, Bias: op.Bias, Rows: op.Rows, Cols: n, DstStride: n, DstType: op.DstType})
	case w.matVec(op, 16), w.codeProduct(op), w.hopperLinear(op), w.matVec(op, 96):
	default:
		w.floatProduct(op)
	}
}

// codeProduct multiplies the codes themselves on the tensor cores, if it can.
// cuBLASLt does so for I8, and for FP8 from compute capability 8.9 on; on 9.0,
// from CUDA 12.9 on, it applies FP8's scales too.
func (w *work) codeProduct(op *device.Linear) bool {
	const longestIntegerSum = 1<<31/(128*128) - 1
	n, k, integers := op.W.Rows, op.W.Cols, op.W.Type == dtype.I8
	switch {
	case !scaledByRow(op) || op.ProductType() != op.Quant.Codes || !cublaslt.Takes(op.Quant.Codes) || !cublaslt.Takes(op.W.Type):
		return false
	case (n|k|int(op.X))%vectorBytes != 0:
		return false
	case integers && k > longestIntegerSum, !integers && 10*w.card.Major+w.card.Minor < 89:
		return false
	}
	x, weight := side{inputOf(op), op.Quant.Codes, 1, wideInputs, nil}, side{layoutOf(op.W), op.W.Type, 1, wideWeights, nil}
	if !integers && w.card.Major == 9 && op.Bias == 0 && (op.Dst|op.Scales|weight.Scales)%vectorBytes == 0 && w.offered(func() {
		w.multiply(cublaslt.Shape{
			AType: x.as, BType: weight.as, CType: op.DstType, Batch: 1, M: op.Rows, N: n, K: k, Transposed: true,
			AStride: k, BStride: k, CStride: n, Scaled: true,
		}, cublaslt.Operands{C: op.Dst, A: x.Data, B: weight.Data, AScales: x.Scales, BScales: weight.Scales})
	}) {
		return true
	}
	return w.offered(func() { w.blockProduct(op, &x, &weight) })
}

// floatProduct multiplies in X's type. A weight of another float type would lose
// bits in one of 16, so then both sides become sums of bf16 terms.
func (w *work) floatProduct(op *device.Linear) {
	arg := productOf(op)
	x, weight := side{arg.X, op.Type, 1, wideInputs, nil}, side{arg.W, op.Type, 1, wideWeights, nil}
	if !op.W.Simple() {
		weight.stored = &arg.Stored
	}
	if op.Type != dtype.F32 && op.W.Type.IsFloat() && op.W.Type != op.Type {
		terms := [...]int{dtype.BF16: 1, dtype.F16: 2, dtype.F32: 3}
		x.as, x.terms, weight.as, weight.terms = dtype.BF16, terms[op.Type], dtype.BF16, terms[op.W.Type]
	}
	w.blockProduct(op, &x, &weight)
}

// The most scratch space that a product works through. Sums are read back at
// once, so they are kept to what a cache holds.
const (
	expandedBytes = 128 << 20
	sumsBytes     = 32 << 20
)

// blockProduct goes block by block through scratch space, as far as it needs
// any: for a side that must be expanded, and for sums that are not yet the result.
func (w *work) blockProduct(op *device.Linear, x, weight *side) {
	n, k, codes := op.W.Rows, op.W.Cols, !x.as.IsFloat()
	direct := !codes && op.Bias == 0 && x.terms*weight.terms == 1
	rowStep, outputStep := x.fitting(op.Rows, k), weight.fitting(n, k)
	if !direct {
		rowStep = min(rowStep, 4096/x.terms)
		outputStep = min(outputStep, sumsBytes/(4*rowStep*x.terms*weight.terms))
	}
	rowStep, outputStep = evenStep(op.Rows, rowStep), evenStep(n, outputStep)

	s := cublaslt.Shape{AType: x.as, BType: weight.as, CType: dtype.F32, Batch: 1, K: k, Transposed: true}
	if x.as == dtype.I8 {
		s.CType = dtype.I32
	}
	var o cublaslt.Operands
	for row := 0; row < op.Rows; row += rowStep {
		rows := min(rowStep, op.Rows-row)
		o.A, s.AStride = w.expand(x, row, rows, k)
		for output := 0; output < n; output += outputStep {
			outputs, dst := min(outputStep, n-output), op.Dst.Add(op.DstType.Bytes(row*n+output))
			o.B, s.BStride = w.expand(weight, output, outputs, k)
			if s.M, s.N = rows*x.terms, outputs*weight.terms; direct {
				o.C, s.CType, s.CStride = dst, op.DstType, n
				w.multiply(s, o)
				continue
			}
			o.C, s.CStride = w.space(sums, 4*s.M*s.N), s.N
			w.multiply(s, o)
			last := kernels.Conclude{
				Dst: dst, Sums: o.C, Rows: rows, Cols: outputs, DstStride: n, DstType: op.DstType,
				RowTerms: int32(x.terms), ColTerms: int32(weight.terms), Integers: s.CType == dtype.I32,
			}
			if op.Bias != 0 {
				last.Bias = op.Bias.Add(4 * output)
			}
			if codes {
				last.RowScales, last.ColScales = x.From(row).Scales, weight.From(output).Scales
			}
			w.conclude(&last)
		}
	}
}

// fitting is how many of so many rows can be expanded at a time.
func (s *side) fitting(rows, cols int) int {
	if s.as == s.Type {
		return rows
	}
	return min(rows, max(expandedBytes/(s.terms*rowBytesOf(s.as, cols)), 1))
}

// evenStep cuts n into blocks of about one size, of whole tiles if there is room.
func evenStep(n, most int) int {
	const tile = 128
	if n <= most || most < tile {
		return most
	}
	return ceil(ceil(n, ceil(n, most/tile*tile)), tile) * tile
}

// expand returns some rows of a side in its form, and the elements between them.
func (w *work) expand(s *side, first, rows, cols int) (device.Ptr, int) {
	src := s.From(first)
	if s.as == s.Type {
		return src.Data, s.RowBytes / s.as.Size()
	}
	rowBytes := rowBytesOf(s.as, cols)
	arg := kernels.Expand{
		Dst: w.space(s.space, s.terms*rows*rowBytes), Src: src, Rows: rows, Cols: cols,
		DstStride: rowBytes / s.as.Size(), Terms: int32(s.terms), DstType: s.as,
	}
	if s.stored != nil {
		w.dequantize(&kernels.Dequantize{
			Src: *s.stored, First: first, DstStride: arg.DstStride, Embed: kernels.Embed{Dst: arg.Dst, Count: rows, Rows: rows, Cols: cols, DstType: s.as},
		})
	} else {
		launch(w, kernels.Variant{Name: "expand"}, cells(rows, cols), &arg)
	}
	return arg.Dst, arg.DstStride
}

func (w *work) conclude(arg *kernels.Conclude) {
	launch(w, kernels.Variant{Name: "conclude"}, cells(arg.Rows, arg.Cols), arg)
}
