package tensor

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// A device can loop over every dimension of a tensor.
const _ = uint(device.MaxDims - core.MaxDims)

// elementwise is the primitive behind every function of elementwise.go. Its inputs are
// the first operands of a [device.Elementwise], and the rest are constants.
type elementwise struct {
	f         device.Func
	how       device.Combine
	constants [device.MaxOperands]float64
}

func unary(op string, f device.Func, x *Tensor) *Tensor { return apply(op, elementwise{f: f}, x) }

func combine(op string, how device.Combine, inputs ...*Tensor) *Tensor {
	return apply(op, elementwise{how: how}, inputs...)
}

func withScalar(op string, how device.Combine, x *Tensor, s float32) *Tensor {
	return apply(op, elementwise{how: how, constants: [device.MaxOperands]float64{1: float64(s)}}, x)
}

func (p elementwise) Accepts(int) core.Form {
	if device.Funcs[p.f].Integers && device.Combines[p.how].Integers {
		return core.Floats | core.Integers
	}
	return core.Floats
}

// RowWise implements [core.RowWise].
func (p elementwise) RowWise(*core.Tensor) bool { return !p.how.Compares() }

// linearIn reports whether an input may be a partial sum.
func (p elementwise) linearIn(input int) bool {
	switch p.how {
	case device.Alone:
		return p.f == device.Neg
	case device.Add, device.Sub, device.Mul, device.Where:
		return input < 2
	}
	return p.how == device.Div && input == 0
}

func (p elementwise) Infer(s *core.Signature) {
	p.checkTypes(s)
	shape := broadcastShape(s)

	// Along each axis the result is sharded if an input is, or else partial if one is.
	var (
		layout core.Layout
		term   [len(layout)]int // the input that makes it partial
	)
	for i, x := range s.In {
		if !p.linearIn(i) {
			x.RequireSummed(s.Op)
		}
		lead := len(shape) - len(x.Shape)
		for axis, placement := range x.Layout {
			switch {
			case placement.State == core.Sharded && x.Shape[placement.Dim] != shape[lead+placement.Dim]:
				s.PanicMisuse("dimension %d of the tensor (%v) is broadcast to %d, so it must not be sharded: make it replicated, or call ccl.AllGather along %v",
					placement.Dim, x, shape[lead+placement.Dim], core.Axis(axis))
			case placement.State == core.Sharded && layout[axis].State != core.Sharded:
				layout[axis] = placement.On(lead + placement.Dim)
			case placement.State == core.Partial && layout[axis].State == core.Replicated:
				layout[axis], term[axis] = placement, i
			}
		}
	}
	for i, x := range s.In {
		want := layout.Renumber(func(dim int) int {
			if own := dim - (len(shape) - len(x.Shape)); own >= 0 && x.Shape[own] == shape[dim] {
				return own
			}
			return -1
		})
		// A term counts once, but every rank needs a factor or a condition.
		for axis, placement := range want {
			if placement.State == core.Partial && (!p.linearIn(i) || p.how == device.Mul && i != term[axis]) {
				want[axis] = core.AxisPlacement{}
			}
		}
		s.Place(i, want)
	}
	result := device.Elementwise{Type: s.In[0].Type, Combine: p.how}
	s.Result(core.Spec{Type: result.DstType(), Shape: shape, Layout: layout})
}

func (p elementwise) checkTypes(s *core.Signature) {
	x := s.In[0]
	s.SameType(s.In[:min(len(s.In), 2)]...)
	if p.how == device.Where && s.In[2].Type != dtype.I32 {
		s.PanicMisuse("the condition (%v) must be i32, as a comparison gives: call tensor.NotEqual or tensor.Cast first", s.In[2])
	}
	if low, high := p.constants[1], p.constants[2]; p.how == device.Clamp && !(low <= high) {
		s.PanicMisuse("no number is from %v to %v", low, high)
	}
	for _, c := range p.constants {
		switch {
		case x.Type.IsFloat():
		case c != math.Trunc(c):
			s.PanicMisuse("%v is not a whole number, and the tensor (%v) holds integers: call tensor.Cast first", c, x)
		case p.how != device.Clamp && math.Abs(c) >= 1<<24:
			s.PanicMisuse("the float32 %v may have been rounded, and the tensor (%v) holds integers: give the number as a tensor.Full", c, x)
		}
	}
}

// broadcastShape is the shape that all inputs repeat to.
func broadcastShape(s *core.Signature) []int {
	shape := slices.Clone(slices.MaxFunc(s.In, func(a, b *core.Tensor) int { return len(a.Shape) - len(b.Shape) }).Shape)
	for _, x := range s.In {
		tail := shape[len(shape)-len(x.Shape):]
		for dim, n := range x.Shape {
			if tail[dim] == 1 {
				tail[dim] = n
			} else if n != 1 && n != tail[dim] {
				var shapes []string
				for _, x := range s.In {
					shapes = append(shapes, fmt.Sprint(x.Shape))
				}
				s.PanicMisuse("shapes %s do not match: counted from the end, sizes must be equal or 1", strings.Join(shapes, " and "))
			}
		}
	}
	core.CheckShape(shape)
	return shape
}

func (p elementwise) Emit(e *core.Emitter) {
	out := e.Out[0]
	if p.how == device.Add && !e.Rank.Counts(&out.Layout) {
		p.constants[1] = 0
	}
	var operands [device.MaxOperands]device.Strided
	for i := range operands {
		if operands[i].Value = p.constants[i]; i < len(e.In) {
			operands[i] = device.Array(e.Ptr(e.In[i]), strides(e.In[i].Local, len(out.Local))...)
		}
	}
	if p.how == device.Pow && len(e.In) == 1 && p.constants[1] == 2 {
		p.how, operands[1] = device.Mul, operands[0]
	}
	e.Queue(&device.Elementwise{
		Dst: e.Ptr(out), A: operands[0], B: operands[1], C: operands[2], Type: e.In[0].Type, Shape: out.Local, Func: p.f, Combine: p.how,
	})
}

// strides is those of a dense array that is broadcast to so many dimensions.
func strides(shape []int, dims int) []int {
	out, step := make([]int, dims), 1
	for dim, n := range slices.Backward(shape) {
		if n != 1 {
			out[dims-len(shape)+dim] = step
		}
		step *= n
	}
	return out
}

// Unsqueeze inserts a dimension of size 1, which will be number dim, without a copy.
// It lines the result of a reduction up with its input:
//
//	centered := tensor.Sub(x, tensor.Unsqueeze(tensor.Mean(x, -1), -1))
func Unsqueeze(x *Tensor, dim int) *Tensor { return apply("tensor.Unsqueeze", unsqueeze{dim: dim}, x) }

type unsqueeze struct {
	core.OnPlain
	dim int
}

func (u unsqueeze) Infer(s *core.Signature) {
	x := s.In[0]
	dims := len(x.Shape) + 1
	if u.dim < -dims || u.dim >= dims {
		s.PanicMisuse("a new dimension of shape %v must be from %d to %d, not %d", x.Shape, -dims, dims-1, u.dim)
	}
	at := (u.dim + dims) % dims
	shape := slices.Insert(slices.Clone(x.Shape), at, 1)
	core.CheckShape(shape)
	s.View(0, x.Like(shape, x.Layout.Renumber(func(dim int) int {
		if dim >= at {
			return dim + 1
		}
		return dim
	})))
}

func (unsqueeze) Emit(*core.Emitter) {}

func (unsqueeze) Gradient(n *core.Node) core.GradientRule { return reshape{}.Gradient(n) }
