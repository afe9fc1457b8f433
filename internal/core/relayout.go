package core

import (
	"slices"

	"github.com/weft/weft/internal/device"
)

// RedistributeLocal brings t to a layout with no communication, and refuses if that
// takes any. Only a replicated axis can change: to a shard by dropping the
// rest, or to a partial sum by zeroing all copies but the first. The result is
// t itself if it already fits.
func (t *Tensor) RedistributeLocal(op string, want Layout) *Tensor {
	if t.Layout.Equal(&want) {
		return t
	}
	if want[All].State == Partial {
		t.Rank.settle(&want)
	}
	for axis := range NumAxes {
		if have := &t.Layout[axis]; have.State != Replicated && !have.Equal(want[axis]) {
			PanicMisuse("%s: the tensor (%v) must be %s: %s", op, t, want[axis].Describe(axis), Remedy(axis, *have, want[axis]))
		}
	}
	out := t
	for axis := range NumAxes {
		if out.Layout[axis].Equal(want[axis]) {
			continue
		}
		next := Apply(op, narrow{axis: axis, to: want[axis]}, out)
		if out != t {
			out.Free()
		}
		out = next
	}
	return out
}

// narrow changes one replicated axis.
type narrow struct {
	OnMovable
	axis Axis
	to   AxisPlacement
}

func (n narrow) Infer(s *Signature) {
	x, me := s.In[0], s.Rank.Index(n.axis)
	spec := x.Spec
	spec.Layout[n.axis] = n.to
	keepsAll := n.to.State == Partial && me == 0 || n.to.State == Sharded && n.to.Ranges[me].Len() == x.Shape[n.to.Dim]
	// Storage in the heap must be freed at the same point on every rank.
	if keepsAll && (!x.store.inHeap || s.Rank.Size(n.axis) == 1) {
		s.View(0, spec)
	} else {
		s.Result(spec)
	}
}

func (n narrow) Emit(e *Emitter) {
	switch x, out, me := e.In[0], e.Out[0], e.Rank.Index(n.axis); {
	case n.to.State == Sharded:
		e.CopyRange(out, 0, x, n.to.Dim, n.to.Ranges[me])
	case me == 0:
		e.Copy(out, x)
	default:
		e.Queue(&device.Zero{Dst: e.Ptr(out), Bytes: out.Bytes()})
	}
}

func (n narrow) Gradient(node *Node) GradientRule {
	return func() {
		if n.to.State != Partial || !node.tape.termwise {
			node.Pass()
			return
		}
		g := node.Grad(0) // of which only the first rank's is that of the value
		node.Give(0, g.RedistributeLocal(node.Op, g.Layout.With(n.axis, n.to)))
	}
}

// View is a new tensor with the same local elements under another description.
func (t *Tensor) View(op string, shape []int, l Layout) *Tensor {
	return Apply(op, view{shape: shape, layout: l}, t)
}

type view struct {
	OnMovable
	shape  []int
	layout Layout
}

func (v view) Infer(s *Signature) { s.View(0, s.In[0].Like(v.shape, v.layout)) }

func (view) Emit(*Emitter) {}

func (view) Gradient(n *Node) GradientRule {
	if x, out := n.In[0], n.Out[0]; slices.Equal(x.Shape, out.Shape) && x.Layout.Equal(&out.Layout) {
		return n.Pass
	}
	return func() { n.GiveLocal(0, n.Local(0)) }
}

// Crop is a tensor whose dimension dim has a new size, in a new layout. Each rank's
// shard of it is a run of its shard of t, from its own index first on.
func (t *Tensor) Crop(op string, dim, first, size int, l Layout) *Tensor {
	return Apply(op, crop{dim: dim, first: first, size: size, layout: l}, t)
}

type crop struct {
	OnMovable
	dim, first, size int
	layout           Layout
}

func (c crop) Infer(s *Signature) {
	s.Result(s.In[0].Like(Resized(s.In[0].Shape, c.dim, c.size), c.layout))
}

func (c crop) Emit(e *Emitter) {
	e.CopyRange(e.Out[0], 0, e.In[0], c.dim, Range{c.first, c.first + e.Out[0].Local[c.dim]})
}

func (c crop) Gradient(n *Node) GradientRule {
	return func() {
		x := n.In[0]
		n.GiveLocal(0, n.Local(0).Pad(n.Op, c.dim, c.first, x.Shape[c.dim], x.Layout))
	}
}

// Disjoint is t with each overlap left only on the lowest rank that holds it.
func (t *Tensor) Disjoint(op string, axis Axis) *Tensor {
	l, dim := t.Layout, t.Layout[axis].Dim
	l[axis] = AxisPlacement{State: Sharded, Dim: dim, Ranges: Owned(l[axis].Ranges)}
	return t.Crop(op, dim, t.Rank.Held(t.Shape, &l, dim).Start-t.Held(dim).Start, t.Shape[dim], l)
}

// AssignTo replaces dst's values with t's, and returns dst.
func (t *Tensor) AssignTo(op string, dst *Tensor) *Tensor { return Apply(op, assign{}, t, dst) }

type assign struct{ OnPlain }

func (assign) Infer(s *Signature) { s.Into(1, s.In[0].Spec) }

func (assign) Emit(e *Emitter) {
	if e.In[0] != e.Out[0] {
		e.Copy(e.Out[0], e.In[0])
	}
}

func (assign) Gradient(n *Node) GradientRule { return n.Pass }
