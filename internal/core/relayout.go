package core

import (
	"github.com/weft/weft/internal/device"
)

// Conform brings t to a layout with no communication, and refuses if that
// takes any. Only a replicated axis can change: to a shard by dropping the
// rest, or to a partial sum by zeroing all copies but the first. The result is
// t itself if it already fits.
func (t *Tensor) Conform(op string, want Layout) *Tensor {
	for axis := range NumAxes {
		if have := t.Layout[axis]; have.State != Replicated && !have.Equal(want[axis]) {
			Refuse("%s: the tensor (%v) must be %s: call %s", op, t, want[axis].Describe(axis), Remedy(axis, have, want[axis]))
		}
	}
	out := t
	for axis := range NumAxes {
		if out.Layout[axis].Equal(want[axis]) {
			continue
		}
		next := out.narrow(axis, want[axis])
		if out != t {
			out.Free()
		}
		out = next
	}
	return out
}

// narrow changes one replicated axis.
func (t *Tensor) narrow(axis Axis, a Along) *Tensor {
	r, l := t.Rank, t.Layout
	l[axis] = a
	me := r.Index(axis)
	if a.State == Partial && me == 0 || a.State == Sharded && a.Ranges[me].Len() == t.Shape[a.Dim] {
		// Storage in the heap must be freed at the same point on every rank.
		if !t.store.inHeap || r.Size(axis) == 1 {
			return t.View(t.Shape, l)
		}
	}
	out := t.Like(t.Shape, l)
	switch {
	case a.State == Sharded:
		CopyRange(out, 0, t, a.Dim, a.Ranges[me])
	case me == 0:
		t.CopyTo(out.Ptr())
	default:
		r.Run(&device.Zero{Dst: out.Ptr(), Bytes: out.Bytes()})
	}
	return out
}

// Disjoint is t with each overlap left only on the lowest rank that holds it.
func (t *Tensor) Disjoint(axis Axis) *Tensor {
	l, dim := t.Layout, t.Layout[axis].Dim
	l[axis].Ranges = Owned(l[axis].Ranges)
	out := t.Like(t.Shape, l)
	CopyRange(out, 0, t, dim, out.Held(dim).From(t.Held(dim).Start))
	return out
}

// Like makes a tensor of t's type, with room for scales if t has them.
func (t *Tensor) Like(shape []int, l Layout) *Tensor {
	if t.Scales != nil {
		return t.Rank.NewQuantized(t.Quant, shape, l)
	}
	return t.Rank.New(t.Type, shape, l)
}

// CopyRange copies part of one dimension of src's shard to dst's, from index at
// on. The shards agree in every other dimension, and no group is cut.
func CopyRange(dst *Tensor, at int, src *Tensor, dim int, part Range) {
	outer, from, inner := Around(src.Local, dim)
	as, packs := CopiedAs(src.Type)
	elements, size := func(n int) int { return n * inner / packs }, as.Size()
	src.Rank.Run(&device.Copy{
		Dst:       dst.Ptr().Add(elements(at) * size),
		Src:       src.Ptr().Add(elements(part.Start) * size),
		Size:      size,
		Shape:     [device.CopyDims]int{1, 1, 1, outer, elements(part.Len())},
		DstStride: [device.CopyDims]int{3: elements(dst.Local[dim]), 4: 1},
		SrcStride: [device.CopyDims]int{3: elements(from), 4: 1},
	})
	switch q := src.Quant; {
	case src.Scales == nil:
	case dim < len(src.Shape)-1:
		CopyRange(dst.Scales, at, src.Scales, dim, part)
	case q.Group != 0:
		CopyRange(dst.Scales, q.Scales(at), src.Scales, dim, q.Groups(part))
	default:
		src.Scales.CopyTo(dst.Scales.Ptr())
	}
}
