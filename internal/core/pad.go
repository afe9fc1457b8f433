package core

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// Pad is the transpose of [Tensor.Crop]: zeros whose dimension dim has a new size, in a new
// layout, with each rank's shard of t in its own, from its own index first on.
func (t *Tensor) Pad(op string, dim, first, size int, l Layout) *Tensor {
	return Apply(op, pad{dim: dim, first: first, size: size, layout: l}, t)
}

type pad struct {
	OnPlain
	dim, first, size int
	layout           Layout
}

func (p pad) Infer(s *Signature) {
	s.Result(s.In[0].Like(Resized(s.In[0].Shape, p.dim, p.size), p.layout))
}

func (p pad) Emit(e *Emitter) {
	x, out := e.In[0], e.Out[0]
	e.Queue(&device.Zero{Dst: e.Ptr(out), Bytes: out.Bytes()})
	if x.Count() > 0 {
		e.CopyRange(out, p.first, x, p.dim, Range{0, x.Local[p.dim]})
	}
}

// WithoutOverlaps is [Tensor.Disjoint] along every axis where shards overlap, or t itself if none do.
func (t *Tensor) WithoutOverlaps(op string) *Tensor {
	for axis, a := range t.Layout {
		if a.State == Sharded && Overlap(a.Ranges) {
			t = t.Disjoint(op, Axis(axis))
		}
	}
	return t
}

// Once is t with zeros in each overlap on all but the lowest rank that holds it, so that
// its copies are terms. It is t itself if no shards overlap.
func (t *Tensor) Once(op string) *Tensor {
	for axis, a := range t.Layout {
		if a.State == Sharded && Overlap(a.Ranges) {
			own := t.Disjoint(op, Axis(axis))
			t = own.Pad(op, a.Dim, own.Held(a.Dim).Start-t.Held(a.Dim).Start, t.Shape[a.Dim], t.Layout)
		}
	}
	return t
}

// Terms is the tensor in which the copies of t's overlapping shards are added up: a partial sum along
// each axis where they overlap. It is t itself if none do.
func (t *Tensor) Terms(op string) *Tensor {
	for axis, a := range t.Layout {
		if a.State == Sharded && Overlap(a.Ranges) {
			t = t.Pad(op, a.Dim, t.Held(a.Dim).Start, t.Shape[a.Dim], t.Layout.With(Axis(axis), AxisPlacement{State: Partial}))
		}
	}
	return t
}

// Zeros is a gradient of zeros for t, in the innermost scope. Unlike a constant it takes no
// lasting memory in a capture. Only t's spec is read, so it may have been freed.
func (t *Tensor) Zeros(op string, of dtype.Type) *Tensor {
	return t.Rank.Apply(op, zeros{spec: Spec{Type: of, Shape: t.Shape, Layout: t.Layout.dual()}})[0]
}

type zeros struct {
	OnNothing
	spec Spec
}

func (z zeros) Infer(s *Signature) { s.Result(z.spec) }

func (zeros) Emit(e *Emitter) { e.Queue(&device.Zero{Dst: e.Ptr(e.Out[0]), Bytes: e.Out[0].Bytes()}) }
