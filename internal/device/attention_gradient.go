package device

import (
	"cmp"

	"github.com/weft/weft/dtype"
)

// AttendGradient is the backward pass of an [Attend] whose runs are whole sequences. It works
// out the attention weights again, a tile at a time, and sums in an order that only the shapes
// decide. A back end may round those weights, and the scores' gradients, to Type.
type AttendGradient struct {
	// The gradients are shaped as Q, K and V are. A KV head that no query uses gets zeros.
	DQ, DK, DV Ptr
	// DSinks is Tokens × Heads float32s if there are Sinks: each token's term of their gradient.
	DSinks  Ptr
	Scratch Ptr // 2 × Heads × Tokens float32s

	Q, K, V   Ptr // Tokens × Heads or KVHeads × the width of each
	Out, DOut Ptr // the Attend's Dst, and its gradient
	// LogSumExp is the Attend's. Its gradient may be zero, and is if there are Sinks.
	LogSumExp, DLogSumExp Ptr
	Type                  dtype.Type

	KVHeads, KeyWidth, ValueWidth int // the widths are from 1 to MaxWidth
	// These are as in Attend.
	Heads, Group, Phase int
	Scale, SoftCap      float32
	Window              int
	NonCausal           bool
	Sinks               Ptr

	Batch Batch // with no padding. It needs Lengths, and neither Sequences nor a Table.
}

// Reach is how many positions before and after its own a query may see.
func (op *AttendGradient) Reach() (behind, ahead int) {
	behind = min(cmp.Or(op.Window, op.Batch.MaxRun), op.Batch.MaxRun) - 1
	if op.NonCausal {
		ahead = behind
	}
	return behind, ahead
}

// Name implements [Op].
func (*AttendGradient) Name() string { return "attention gradient" }

// Work implements [Op]. It counts the five products that are needed, to the forward pass's two,
// though a back end that shares no sum between threads does two of them twice.
func (op *AttendGradient) Work() Work {
	forward := Attend{
		Heads: op.Heads, Group: op.Group, Phase: op.Phase, Window: op.Window, NonCausal: op.NonCausal, Batch: op.Batch,
		Pages: Pages{Type: op.Type, Heads: op.KVHeads, KeyWidth: op.KeyWidth, ValueWidth: op.ValueWidth},
	}
	w := forward.Work()
	w.Matrix *= float64(3*op.KeyWidth+2*op.ValueWidth) / float64(op.KeyWidth+op.ValueWidth)
	w.Vector, w.Bytes = 2*w.Vector, 2*w.Bytes
	return w
}
