package tensor

import (
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// Reshape gives the same elements another shape, without a copy. A sharded
// dimension may split or merge with the ones after it, as long as its
// boundaries stay whole: tokens × hidden becomes tokens × heads × width if it
// was sharded in units of the width.
func Reshape(x *Tensor, shape Shape) *Tensor {
	const op = "tensor.Reshape"
	c := core.Inside(x)
	core.Check(op, c)
	c.RefuseQuantized(op)
	core.CheckShape(shape)
	if core.Product(shape) != core.Product(c.Shape) {
		core.Refuse("%s: shapes %v and %v have different numbers of elements", op, c.Shape, shape)
	}
	layout := c.Layout
	for axis, along := range layout {
		if along.State != core.Sharded {
			continue
		}
		var ok bool
		if layout[axis], ok = reshard(c.Shape, shape, along); !ok {
			core.Refuse("%s: the shards of the tensor (%v) are not ranges of one dimension of %v: shard it in whole units, or call ccl.AllGather along %v",
				op, c, shape, core.Axis(axis))
		}
	}
	return handle(c.View(slices.Clone(shape), layout))
}

// reshard finds the dimension of a new shape that begins where a sharded one did.
func reshard(from, to []int, a core.Along) (out core.Along, ok bool) {
	outer, size, inner := core.Around(from, a.Dim)
	for dim := range to {
		newOuter, newSize, newInner := core.Around(to, dim)
		if newOuter != outer {
			continue
		}
		if newSize == size {
			return core.Along{State: core.Sharded, Dim: dim, Ranges: a.Ranges}, true
		}
		if newInner == 0 || slices.ContainsFunc(a.Ranges, func(r core.Range) bool {
			return r.Start*inner%newInner != 0 || r.End*inner%newInner != 0
		}) {
			continue
		}
		// A dimension of 1 fits only by luck, so a later one replaces it.
		out, ok = core.Along{State: core.Sharded, Dim: dim}, true
		for _, r := range a.Ranges {
			out.Ranges = append(out.Ranges, core.Range{Start: r.Start * inner / newInner, End: r.End * inner / newInner})
		}
	}
	return out, ok
}

// Transpose swaps two dimensions. A shard follows its dimension.
func Transpose(x *Tensor, a, b int) *Tensor {
	c := core.Inside(x)
	core.Check("tensor.Transpose", c)
	c.RefuseQuantized("tensor.Transpose")
	a, b = core.Dim(c.Shape, a), core.Dim(c.Shape, b)
	if a == b {
		return handle(c.View(c.Shape, c.Layout))
	}
	a, b = min(a, b), max(a, b)
	out := c.Rank.New(c.Type, swapped(c.Shape, a, b), c.Layout.Renumber(func(dim int) int {
		if dim == a || dim == b {
			return a + b - dim
		}
		return dim
	}))
	l := c.Local
	outer, na, between, nb, inner := core.Product(l[:a]), l[a], core.Product(l[a+1:b]), l[b], core.Product(l[b+1:])
	all := na * between * nb * inner
	c.Rank.Run(&device.Copy{
		Dst: out.Ptr(), Src: c.Ptr(), Size: c.Type.Size(),
		Shape:     [...]int{outer, nb, between, na, inner},
		DstStride: [...]int{all, between * na * inner, na * inner, inner, 1},
		SrcStride: [...]int{all, inner, nb * inner, between * nb * inner, 1},
	})
	return handle(out)
}

// Slice takes the indices from start up to end of one dimension. If that is
// sharded, each rank keeps what it had of them.
func Slice(x *Tensor, dim, start, end int) *Tensor {
	c := core.Inside(x)
	core.Check("tensor.Slice", c)
	dim = core.Dim(c.Shape, dim)
	want, layout := checkRange(c.Shape, dim, start, end), c.Layout
	if dim == len(c.Shape)-1 && !c.Quant.Aligns(want, c.Shape[dim]) {
		core.Refuse("tensor.Slice: columns %d to %d of the tensor (%v) would cut a group of %d", start, end, c, c.Quant.Group)
	}
	if axis, ok := layout.Splitting(dim); ok {
		ranges := slices.Clone(layout[axis].Ranges)
		for i, held := range ranges {
			ranges[i] = want.Intersect(held).From(start)
		}
		layout[axis].Ranges = ranges
	}
	out := c.Like(core.Resized(c.Shape, dim, want.Len()), layout)
	held := c.Held(dim)
	core.CopyRange(out, 0, c, dim, held.Intersect(want).From(held.Start))
	return handle(out)
}

// Concat joins tensors along a dimension that none of them is sharded on.
func Concat(dim int, xs ...*Tensor) *Tensor {
	const op = "tensor.Concat"
	if len(xs) == 0 {
		core.Refuse("%s: there are no tensors", op)
	}
	first := core.Inside(xs[0])
	core.Check(op, first)
	dim = core.Dim(first.Shape, dim)
	shape, layout := core.Resized(first.Shape, dim, 0), first.Layout
	for _, x := range xs {
		c := core.Inside(x)
		core.Check(op, first, c)
		c.RefuseQuantized(op)
		sameType(op, first, c)
		if len(c.Shape) != len(shape) || !slices.Equal(core.Resized(c.Shape, dim, shape[dim]), shape) {
			core.Refuse("%s: shapes %v and %v differ outside dimension %d", op, first.Shape, c.Shape, dim)
		}
		c.RefuseSplit(op, dim)
		shape[dim] += c.Shape[dim]
		for axis, along := range c.Layout {
			if layout[axis].State == core.Replicated {
				layout[axis] = along
			}
		}
	}
	s := first.Rank.Enter()
	out, at := first.Rank.New(first.Type, shape, layout), 0
	for _, x := range xs {
		c := core.Inside(x).Conform(op, layout)
		core.CopyRange(out, at, c, dim, c.Held(dim))
		at += c.Shape[dim]
	}
	return handle(s.Return(out))
}
