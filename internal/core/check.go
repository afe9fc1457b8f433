package core

import (
	"slices"

	"github.com/weft/weft/dtype"
)

// Check refuses operands that are missing, freed, of different ranks, or exact sums.
func Check(op string, operands ...*Tensor) {
	for _, t := range operands {
		switch {
		case t == nil:
			Refuse("%s: a tensor is nil", op)
		case t.store == nil:
			Refuse("%s: a tensor (%v) was used after Free or the end of its scope", op, t)
		case t.Rank != operands[0].Rank:
			Refuse("%s: the tensors belong to different ranks or meshes", op)
		}
		t.RefuseExact(op)
	}
}

// CheckFloat is Check for operands that arithmetic is done on.
func CheckFloat(op string, operands ...*Tensor) {
	Check(op, operands...)
	for _, t := range operands {
		if t.RefuseQuantized(op); !t.Type.IsFloat() {
			Refuse("%s: the tensor (%v) must be f32, f16 or bf16: call tensor.Cast first", op, t)
		}
	}
}

// RefuseQuantized is for operations that would part codes from their scales.
func (t *Tensor) RefuseQuantized(op string) {
	if t.Scales != nil {
		Refuse("%s: the tensor (%v) is quantised: call quant.Dequantize first", op, t)
	}
}

// CheckDestination refuses a tensor that cannot receive a result.
func (t *Tensor) CheckDestination(op string, typ dtype.Type, shape []int, l *Layout) {
	if t.Type != typ || t.Scales != nil || !slices.Equal(t.Shape, shape) || !t.Layout.Equal(l) {
		Refuse("%s: the destination (%v) must be like the result (%v %v, %v)", op, t, typ, shape, l.String())
	}
}

// RefusePartial is for operations that do not distribute over a sum.
func (t *Tensor) RefusePartial(op string) {
	if axis, ok := t.Layout.Find(Partial); ok {
		Refuse("%s: the tensor (%v) must be summed first: call ccl.AllReduce along %v", op, t, axis)
	}
}

// RefuseSplit is for operations that need the whole of a dimension.
func (t *Tensor) RefuseSplit(op string, dim int) {
	if axis, ok := t.Layout.Splitting(dim); ok {
		Refuse("%s: needs all of dimension %d of the tensor (%v): call ccl.AllGather along %v", op, dim, t, axis)
	}
}
