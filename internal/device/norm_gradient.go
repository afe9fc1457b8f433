package device

import "github.com/weft/weft/dtype"

// NormGradient takes Grad, the gradient of normalised and weighted rows, to that of the rows X.
type NormGradient struct {
	Dst, X, Grad Ptr // Rows × Cols
	Weight       Ptr // Cols float32s, with any offset added
	// Terms, if not zero, receives Rows × Cols float32s, whose columns sum to the gradient of Weight.
	Terms      Ptr
	Rows, Cols int
	Eps        float64
	Type       dtype.Type
	Centered   bool // as in LayerNorm
}

// Name implements [Op].
func (*NormGradient) Name() string { return "norm gradient" }

// Work implements [Op].
func (op *NormGradient) Work() Work {
	bytes := 3 * op.Type.Size()
	if op.Terms != 0 {
		bytes += 4
	}
	return Work{Vector: Count(12, op.Rows, op.Cols), VectorType: dtype.F32, Bytes: Count(bytes, op.Rows, op.Cols)}
}
