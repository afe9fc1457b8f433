package tensor

import (
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// Gather picks elements of x along a dimension, by int32 indices. For a dim of 0:
//
//	a vector of indices takes whole rows    out[j][i] = x[indices[j]][i]
//	others have x's shape outside dim       out[j][i] = x[indices[j][i]][i]
//
// These are PyTorch's index_select and gather. The dimension must not be sharded.
// A shard of any other, or a partial sum, passes through. An index that is negative
// or too large is a fault, which the next read reports.
func Gather(x *Tensor, dim int, indices *Tensor) *Tensor {
	return apply("tensor.Gather", &gather{indexed: indexed{dim}}, x, indices)
}

type gather struct {
	core.OnPlain
	indexed
}

func (g *gather) Infer(s *core.Signature) {
	layout, count := g.place(s)
	s.Result(s.In[0].Like(resized(s.In[0].Shape, g.dim, count), layout))
}

func (g *gather) Emit(e *core.Emitter) {
	x, out := e.In[0], e.Out[0]
	e.Queue(&device.Gather{Dst: e.Ptr(out), Src: e.Ptr(x), Indexing: g.indexing(e, x, out)})
}

func (g *gather) Gradient(n *core.Node) core.GradientRule {
	indices := save(n, n.In[1])
	return func() {
		n.Give(0, core.Inside(ScatterAdd(handle(n.Deferred(0)), g.dim, indices, n.In[0].Shape[g.dim])))
	}
}

// ScatterAdd is the transpose of [Gather]. It adds each element of x, at its index, to
// zeros whose dimension dim has the given size. For a dim of 0:
//
//	a vector of indices adds whole rows     out[indices[j]][i] += x[j][i]
//	others have x's shape                   out[indices[j][i]][i] += x[j][i]
//
// Floats are added as float32s in the order of j, so every run and every device gives
// the same bits. Placements and bad indices are as for Gather.
func ScatterAdd(x *Tensor, dim int, indices *Tensor, size int) *Tensor {
	return apply("tensor.ScatterAdd", &scatterAdd{indexed{dim}, size}, x, indices)
}

type scatterAdd struct {
	indexed
	size int
}

func (*scatterAdd) Accepts(int) core.Form { return core.Floats | core.Integers }

func (a *scatterAdd) Infer(s *core.Signature) {
	layout, count := a.place(s)
	x := s.In[0]
	if count != x.Shape[a.dim] {
		s.PanicMisuse("there are %d indices for the %d of dimension %d of the tensor (%v)", count, x.Shape[a.dim], a.dim, x)
	}
	checkIndexable(s, "the number of indices", count)
	checkIndexable(s, "the size", a.size)
	s.Result(x.Like(resized(x.Shape, a.dim, a.size), layout))
}

func (a *scatterAdd) Emit(e *core.Emitter) {
	x, out := e.In[0], e.Out[0]
	e.Queue(&device.ScatterAdd{Dst: e.Ptr(out), Src: e.Ptr(x), Indexing: a.indexing(e, out, x)})
}

func (a *scatterAdd) Gradient(n *core.Node) core.GradientRule {
	indices := save(n, n.In[1])
	return func() { n.Give(0, core.Inside(Gather(handle(n.Deferred(0)), a.dim, indices))) }
}

// indexed is what is common to primitives that take values and then indices.
type indexed struct{ dim int }

// place has the inputs lie alike. It returns how the result lies, and the number of
// indices along the dimension.
func (p *indexed) place(s *core.Signature) (layout core.Layout, count int) {
	x, indices := s.In[0], s.In[1]
	checkIndices(s, "indices", indices)
	p.dim = core.Dim(x.Shape, p.dim)
	x.RequireWhole(s.Op, p.dim)
	if len(indices.Shape) == 1 {
		indices.RequireWhole(s.Op, 0)
		return x.Layout, indices.Shape[0]
	}
	if len(indices.Shape) != len(x.Shape) || !slices.Equal(core.Resized(x.Shape, p.dim, indices.Shape[p.dim]), indices.Shape) {
		s.PanicMisuse("the indices (%v) must be a vector, or have the shape of the tensor (%v) outside dimension %d", indices, x, p.dim)
	}
	indices.RequireWhole(s.Op, p.dim)
	var shards core.Layout
	for axis, placement := range x.Layout {
		if placement.State == core.Replicated {
			placement = indices.Layout[axis]
		}
		if layout[axis] = placement; placement.State == core.Sharded {
			shards[axis] = placement
		}
	}
	s.Place(1, shards)
	s.Place(0, layout)
	return layout, indices.Shape[p.dim]
}

// indexing pairs the elements of a tensor that has one for each index with those of a table.
func (p *indexed) indexing(e *core.Emitter, table, picked *core.Tensor) device.Indexing {
	outer, size, inner := core.Around(table.Local, p.dim)
	return device.Indexing{
		Index: e.Ptr(e.In[1]), WholeRows: len(e.In[1].Shape) == 1, Type: table.Type,
		Outer: outer, Size: size, Count: picked.Local[p.dim], Inner: inner,
	}
}

func checkIndices(s *core.Signature, what string, t *core.Tensor) {
	if t.Type != dtype.I32 {
		s.PanicMisuse("the %s (%v) must be i32: call tensor.Cast first", what, t)
	}
	t.RequireSummed(s.Op)
}

// checkIndexable refuses a size that an int32 cannot hold.
func checkIndexable(s *core.Signature, what string, n int) {
	if n < 0 || n > math.MaxInt32 {
		s.PanicMisuse("%s is %d, and must be from 0 to 2^31−1", what, n)
	}
}

// resized is [core.Resized] for a size that may make the shape too large.
func resized(shape []int, dim, size int) []int {
	shape = core.Resized(shape, dim, size)
	core.CheckShape(shape)
	return shape
}
