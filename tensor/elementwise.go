package tensor

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// Add is a + b. One shape may be the end of the other, as a bias is of a batch,
// and then it repeats. A replicated term added to a partial sum counts once.
func Add(a, b *Tensor) *Tensor { return combine("tensor.Add", device.Plus, a, b) }

// Mul is a × b, element by element, with shapes as for [Add]. Along an axis
// where one is a partial sum, the other must be replicated.
func Mul(a, b *Tensor) *Tensor { return combine("tensor.Mul", device.Times, a, b) }

func combine(op string, how device.Combine, left, right *Tensor) *Tensor {
	a, b := core.Inside(left), core.Inside(right)
	core.CheckFloat(op, a, b)
	sameType(op, a, b)
	if len(a.Shape) < len(b.Shape) {
		a, b = b, a
	}
	lead := len(a.Shape) - len(b.Shape)
	if !slices.Equal(a.Shape[lead:], b.Shape) {
		core.Refuse("%s: shapes %v and %v do not match", op, a.Shape, b.Shape)
	}
	// The result lies as a does, or as b does where a is replicated.
	layout := a.Layout
	for axis, along := range b.Layout.Renumber(func(dim int) int { return dim + lead }) {
		if layout[axis].State == core.Replicated {
			layout[axis] = along
		}
	}
	wantA, wantB := layout, layout.Renumber(func(dim int) int { return dim - lead })
	for axis, along := range layout {
		switch {
		case how != device.Times || along.State != core.Partial:
		case a.Layout[axis].State == core.Partial:
			wantB[axis] = core.Along{}
		default:
			wantA[axis] = core.Along{}
		}
	}

	s := a.Rank.Enter()
	a, b = a.Conform(op, wantA), b.Conform(op, wantB)
	out := a.Rank.New(a.Type, a.Shape, layout)
	cols := b.Count()
	a.Rank.Run(&device.Map{
		Dst: out.Ptr(), A: a.Ptr(), B: b.Ptr(), Type: a.Type,
		Rows: core.Product(a.Local[:lead]), Cols: cols, AStride: cols, Combine: how,
	})
	return handle(s.Return(out))
}

func sameType(op string, a, b *core.Tensor) {
	if a.Type != b.Type {
		core.Refuse("%s: one tensor is %v and another %v: call tensor.Cast first", op, a.Type, b.Type)
	}
}

// AddScalar is x + s. In a partial sum, s counts once.
func AddScalar(x *Tensor, s float32) *Tensor {
	c := core.Inside(x)
	core.CheckFloat("tensor.AddScalar", c)
	if !c.Rank.Counts(&c.Layout) {
		s = 0
	}
	return apply(c, device.Map{Combine: device.Plus, Scalar: s})
}

// MulScalar is x × s.
func MulScalar(x *Tensor, s float32) *Tensor {
	c := core.Inside(x)
	core.CheckFloat("tensor.MulScalar", c)
	return apply(c, device.Map{Combine: device.Times, Scalar: s})
}

// Tanh is the hyperbolic tangent. Like every nonlinear function, it refuses a
// partial sum.
func Tanh(x *Tensor) *Tensor { return nonlinear("tensor.Tanh", device.Tanh, x) }

// SiLU is x / (1 + e^−x).
func SiLU(x *Tensor) *Tensor { return nonlinear("tensor.SiLU", device.SiLU, x) }

// GELU is x·(1 + erf(x/√2))/2.
func GELU(x *Tensor) *Tensor { return nonlinear("tensor.GELU", device.GELU, x) }

// GELUTanh is the approximation of [GELU] that GPT-2 uses.
func GELUTanh(x *Tensor) *Tensor { return nonlinear("tensor.GELUTanh", device.GELUTanh, x) }

func nonlinear(op string, f device.Func, x *Tensor) *Tensor {
	c := core.Inside(x)
	core.CheckFloat(op, c)
	c.RefusePartial(op)
	return apply(c, device.Map{Func: f})
}

func apply(x *core.Tensor, op device.Map) *Tensor {
	out := x.Rank.New(x.Type, x.Shape, x.Layout)
	op.Dst, op.A, op.Type, op.Rows, op.Cols = out.Ptr(), x.Ptr(), x.Type, 1, x.Count()
	x.Rank.Run(&op)
	return handle(out)
}

// Cast converts among the float and integer types. Floats round to nearest
// even; into an integer they round toward zero and saturate.
func Cast(x *Tensor, to dtype.Type) *Tensor {
	const op = "tensor.Cast"
	c := core.Inside(x)
	core.Check(op, c)
	c.RefuseQuantized(op)
	if c.Type == to {
		return handle(c.View(c.Shape, c.Layout))
	}
	for _, t := range []dtype.Type{c.Type, to} {
		if !t.IsFloat() && !t.IsInteger() {
			core.Refuse("%s: cannot convert %v to %v; for 8 bits or fewer, use package quant", op, c.Type, to)
		}
	}
	if c.Type.IsFloat() && to.IsInteger() {
		c.RefusePartial(op)
	}
	return handle(c.Cast(to))
}
