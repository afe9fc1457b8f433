package device

import (
	"fmt"

	"github.com/weft/weft/dtype"
)

// InputGradient computes Grad·W for Rows rows of Grad: the transpose of a [Linear]. W may
// be of any type or format, and a GPU may round its values, and sums of very many, to Type.
type InputGradient struct {
	Dst, Grad Ptr
	W         Matrix
	Type      dtype.Type // of both
	Rows      int
}

// Name implements [Op].
func (op *InputGradient) Name() string {
	return fmt.Sprintf("input gradient %dx%d", op.W.Rows, op.W.Cols)
}

// Work implements [Op].
func (op *InputGradient) Work() Work {
	return (&Linear{W: op.W, Type: op.Type, DstType: op.Type, Rows: op.Rows}).Work()
}

// WeightGradient computes Gradᵀ·X, which is Outputs × Inputs float32s, over Rows rows of both.
type WeightGradient struct {
	Dst, Grad, X Ptr
	// Span, if not zero, is two int32s that ascend from 0 to at most Rows. Only the rows from
	// the first up to the second are read. They may change between replays.
	Span                  Ptr
	Rows, Outputs, Inputs int
	Stride                int     // elements between the rows of Grad
	Share                 float64 // of the rows that are expected in a Span, for Work alone
	Type                  dtype.Type
	Accumulate            bool // the product is added to Dst
}

// Name implements [Op].
func (op *WeightGradient) Name() string {
	return fmt.Sprintf("weight gradient %dx%d", op.Outputs, op.Inputs)
}

// Work implements [Op].
func (op *WeightGradient) Work() Work {
	rows := float64(op.Rows)
	if op.Span != 0 {
		rows *= op.Share
	}
	return Work{
		Matrix: rows * Count(2, op.Outputs, op.Inputs), MatrixType: op.Type,
		Bytes: rows*Count(op.Outputs+op.Inputs, op.Type.Size()) + Count(4, op.Outputs, op.Inputs),
	}
}

// Repack rounds Rows dense rows of float32s into a matrix of floats, from row First on. It
// leaves the other rows as they are.
type Repack struct {
	Dst         Matrix
	Src         Ptr
	First, Rows int
}

// Name implements [Op].
func (*Repack) Name() string { return "repack" }

// Work implements [Op].
func (op *Repack) Work() Work {
	return Work{Bytes: Count(op.Rows, op.Dst.Cols, 4+op.Dst.Type.Size())}
}

// ActivateGradient takes Grad, the gradient of an [Activate]'s result, and makes Dst that of
// its Src. Weights may be zero, for ones. A value that is at the Limit still has a gradient.
type ActivateGradient struct {
	Activate
	Grad Ptr
	// Terms, if not zero, receives Rows × Cols float32s, whose rows sum to the gradients of Weights.
	Terms Ptr
}

// Name implements [Op].
func (*ActivateGradient) Name() string { return "activation gradient" }

// Work implements [Op].
func (op *ActivateGradient) Work() Work {
	w := op.Activate.Work()
	w.Vector, w.Bytes = 2*w.Vector, 5.0/3*w.Bytes
	return w
}

// CrossEntropyGradient makes each row of Dst its weight times the softmax of that row of
// Logits, less the weight in the column that is its target. A weight of 0 gives zeros.
type CrossEntropyGradient struct {
	Dst, Logits Ptr // Rows × Cols; the second is float32
	// These have an element for each row, of the whole vocabulary: an int32, and two float32s.
	Targets, LogSumExps, Weights Ptr
	Rows, Cols                   int
	First                        int        // the id of column 0
	Type                         dtype.Type // of Dst
}

// Name implements [Op].
func (*CrossEntropyGradient) Name() string { return "cross-entropy gradient" }

// Work implements [Op].
func (op *CrossEntropyGradient) Work() Work {
	n := Count(op.Rows, op.Cols)
	return Work{Vector: n * ActivationOps, VectorType: dtype.F32, Bytes: n * float64(4+op.Type.Size())}
}
