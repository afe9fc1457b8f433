package tensor

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// Reshape gives the same elements another shape, without a copy. A sharded
// dimension may split or merge with the ones after it, as long as its
// boundaries stay whole: tokens × hidden becomes tokens × heads × width if it
// was sharded in units of the width.
func Reshape(x *Tensor, shape Shape) *Tensor {
	return apply("tensor.Reshape", reshape{shape: slices.Clone(shape)}, x)
}

type reshape struct {
	core.OnPlain
	shape []int
}

func (r reshape) Infer(s *core.Signature) {
	x := s.In[0]
	core.CheckShape(r.shape)
	if core.Product(r.shape) != core.Product(x.Shape) {
		s.PanicMisuse("shapes %v and %v have different numbers of elements", x.Shape, r.shape)
	}
	layout := x.Layout
	for axis, placement := range layout {
		if placement.State != core.Sharded {
			continue
		}
		var unit int
		if layout[axis], unit = reshard(x.Shape, r.shape, placement); layout[axis].State != core.Sharded {
			mend := "call"
			if unit > 0 {
				mend = fmt.Sprintf("shard it in whole units, with .Unit(%d), or call", unit)
			}
			s.PanicMisuse("the shards of the tensor (%v) are not ranges of one dimension of %v on every mesh: %s ccl.AllGather along %v", x, r.shape, mend, core.Axis(axis))
		}
	}
	s.View(0, x.Like(r.shape, layout))
}

func (reshape) Emit(*core.Emitter) {}

func (reshape) Gradient(n *core.Node) core.GradientRule {
	return func() {
		g, x := n.Deferred(0), n.In[0]
		layout := g.Layout
		for axis, placement := range x.Layout {
			if placement.State == core.Sharded {
				layout[axis] = placement
			}
		}
		n.Give(0, g.View(n.Op, x.Shape, layout))
	}
}

// reshard finds the dimension of a new shape that begins where a sharded one did.
// Failing that, it gives a unit with which there would be one, if any.
func reshard(from, to []int, a core.AxisPlacement) (out core.AxisPlacement, unit int) {
	outer, size, inner := core.Around(from, a.Dim)
	for dim := range to {
		switch newOuter, newSize, newInner := core.Around(to, dim); {
		case newOuter != outer:
		case newSize == size:
			return a.On(dim), 0
		case newInner == 0:
		case a.CutsAt(newInner, inner):
			// A dimension of 1 fits only by luck, so a later one replaces it.
			out = a.Scaled(inner, newInner).On(dim)
		case newInner%inner == 0:
			unit = newInner / inner
		}
	}
	return out, unit
}

// Transpose swaps two dimensions. A shard follows its dimension.
func Transpose(x *Tensor, a, b int) *Tensor {
	return apply("tensor.Transpose", &transpose{a: a, b: b}, x)
}

type transpose struct {
	core.OnPlain
	a, b int
}

func (t *transpose) Infer(s *core.Signature) {
	x := s.In[0]
	a, b := core.Dim(x.Shape, t.a), core.Dim(x.Shape, t.b)
	if t.a, t.b = min(a, b), max(a, b); a == b {
		s.View(0, x.Spec)
		return
	}
	s.Result(x.Like(swapped(x.Shape, a, b), x.Layout.Renumber(func(dim int) int {
		if dim == a || dim == b {
			return a + b - dim
		}
		return dim
	})))
}

func (t *transpose) Emit(e *core.Emitter) {
	x, a, b := e.In[0], t.a, t.b
	l := x.Local
	outer, na, between, nb, inner := core.Product(l[:a]), l[a], core.Product(l[a+1:b]), l[b], core.Product(l[b+1:])
	all := na * between * nb * inner
	e.Queue(&device.Copy{
		Dst: e.Ptr(e.Out[0]), Src: e.Ptr(x), Size: x.Type.Size(),
		Shape:     [...]int{outer, nb, between, na, inner},
		DstStride: [...]int{all, between * na * inner, na * inner, inner, 1},
		SrcStride: [...]int{all, inner, nb * inner, between * nb * inner, 1},
	})
}

func (t *transpose) Gradient(n *core.Node) core.GradientRule {
	return func() { n.Give(0, core.Inside(Transpose(handle(n.Deferred(0)), t.a, t.b))) }
}

// Slice takes the indices from start up to end of one dimension. If that is
// sharded, each rank keeps what it had of them.
func Slice(x *Tensor, dim, start, end int) *Tensor {
	const op = "tensor.Slice"
	c := core.Inside(x)
	core.Expect(op, core.AnyPlain|core.Quantized, c)
	dim = core.Dim(c.Shape, dim)
	want, layout := checkRange(c.Shape, dim, start, end), c.Layout
	if dim == len(c.Shape)-1 && !c.Quant.Aligns(want, c.Shape[dim]) {
		core.PanicMisuse("%s: columns %d to %d of the tensor (%v) would cut a group of %d", op, start, end, c, c.Quant.Group)
	}
	if axis, ok := layout.Splitting(dim); ok {
		layout[axis] = layout[axis].Within(want)
	}
	held := c.Held(dim)
	return handle(c.Crop(op, dim, held.Intersect(want).Start-held.Start, want.Len(), layout))
}

// Concat joins tensors along a dimension that none of them is sharded on.
func Concat(dim int, xs ...*Tensor) *Tensor {
	if len(xs) == 0 {
		core.PanicMisuse("tensor.Concat: there are no tensors")
	}
	return apply("tensor.Concat", &concat{dim: dim}, xs...)
}

type concat struct {
	core.OnPlain
	dim int
}

func (c *concat) Infer(s *core.Signature) {
	s.SameType(s.In...)
	first := s.In[0]
	c.dim = core.Dim(first.Shape, c.dim)
	shape, layout := core.Resized(first.Shape, c.dim, 0), first.Layout
	for _, x := range s.In {
		if len(x.Shape) != len(shape) || !slices.Equal(core.Resized(x.Shape, c.dim, shape[c.dim]), shape) {
			s.PanicMisuse("shapes %v and %v differ outside dimension %d", first.Shape, x.Shape, c.dim)
		}
		x.RequireWhole(s.Op, c.dim)
		shape[c.dim] += x.Shape[c.dim]
		for axis, placement := range x.Layout {
			if layout[axis].State == core.Replicated {
				layout[axis] = placement
			}
		}
	}
	for i := range s.In {
		s.Place(i, layout)
	}
	s.Result(first.Like(shape, layout))
}

func (c *concat) Emit(e *core.Emitter) {
	at := 0
	for _, x := range e.In {
		e.CopyRange(e.Out[0], at, x, c.dim, x.Held(c.dim))
		at += x.Shape[c.dim]
	}
}

func (c *concat) Gradient(n *core.Node) core.GradientRule {
	return func() {
		g, at := handle(n.Deferred(0)), 0
		for i, x := range n.In {
			if n.Needs(i) {
				n.Give(i, core.Inside(Slice(g, c.dim, at, at+x.Shape[c.dim])))
			}
			at += x.Shape[c.dim]
		}
	}
}
