package tensor

import (
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// TopK returns the k largest values along the last dimension, the largest first, and
// their int32 indices. A tie goes to the lowest index, and NaN counts as largest. With
// a k of the whole dimension it is a stable sort. The values are floats or int32s, and
// the dimension must not be sharded.
func TopK(x *Tensor, k int) (values, indices *Tensor) {
	return (&topK{dim: -1, k: k}).apply("tensor.TopK", x)
}

// TopKDim is [TopK] along any dimension.
func TopKDim(x *Tensor, dim, k int) (values, indices *Tensor) {
	return (&topK{dim: dim, k: k}).apply("tensor.TopKDim", x)
}

// ArgMax is the int32 index of the largest value along the last dimension,
// which must not be sharded. A tie goes to the lowest, and NaN counts as largest.
func ArgMax(x *Tensor) *Tensor { return apply("tensor.ArgMax", &topK{dim: -1, k: 1, argMax: true}, x) }

type topK struct {
	dim, k int
	argMax bool // the last dimension goes, and there are no values
}

func (t *topK) apply(op string, x *Tensor) (values, indices *Tensor) {
	results := applyMany(op, t, x)
	return handle(results[1]), handle(results[0])
}

func (*topK) Accepts(int) core.Form { return core.Floats | core.Integers }

func (t *topK) Infer(s *core.Signature) {
	x := s.In[0]
	if x.Type == dtype.I64 {
		s.PanicMisuse("the tensor (%v) must be f32, f16, bf16 or i32: call tensor.Cast first", x)
	}
	t.dim = core.Dim(x.Shape, t.dim)
	x.RequireSummed(s.Op)
	x.RequireWhole(s.Op, t.dim)
	checkIndexable(s, "the dimension", x.Shape[t.dim])
	if t.k < 0 || t.k > x.Shape[t.dim] {
		s.PanicMisuse("cannot take the largest %d along dimension %d of the tensor (%v)", t.k, t.dim, x)
	}
	if t.argMax {
		s.Result(core.Spec{Type: dtype.I32, Shape: x.Shape[:t.dim], Layout: x.Layout})
		return
	}
	shape := core.Resized(x.Shape, t.dim, t.k)
	s.Result(core.Spec{Type: dtype.I32, Shape: shape, Layout: x.Layout})
	s.Result(x.Like(shape, x.Layout))
}

func (t *topK) Emit(e *core.Emitter) {
	op := &device.TopK{Indices: e.Ptr(e.Out[0]), Lines: linesOf(e, t.dim), K: t.k}
	if !t.argMax {
		op.Values = e.Ptr(e.Out[1])
	}
	e.Queue(op)
}

func (t *topK) Gradient(n *core.Node) core.GradientRule {
	indices := save(n, n.Out[0])
	return func() {
		n.Give(0, core.Inside(ScatterAdd(handle(n.Deferred(1)), t.dim, indices, n.In[0].Shape[t.dim])))
	}
}

// SortByGroup sorts int32 ids, each from 0 to groups−1, for a [GroupedMatMul]. The ids are
// replicated, and have a row for each token: one id, or k of them as [TopK] chooses. An id out
// of range is a fault, which the next read reports. The results are vectors of int32s:
//
//	order      each sorted id's position among all of them; those of one group ascend
//	rows       the row that it was in: for tokens × k ids, order / k
//	offsets    where each group begins, and lastly the number of ids
func SortByGroup(ids *Tensor, groups int) (order, rows, offsets *Tensor) {
	results := applyMany("tensor.SortByGroup", sortByGroup{groups: groups}, ids)
	return handle(results[0]), handle(results[1]), handle(results[2])
}

type sortByGroup struct {
	core.OnPlain
	groups int
}

func (g sortByGroup) Infer(s *core.Signature) {
	ids := s.In[0]
	checkIndices(s, "ids", ids)
	if n := len(ids.Shape); n != 1 && n != 2 {
		s.PanicMisuse("the ids (%v) must be a vector or a matrix: call tensor.Reshape first", ids)
	}
	s.Place(0, core.Layout{})
	count := core.Product(ids.Shape)
	checkIndexable(s, "the number of ids", count)
	checkIndexable(s, "the number of groups", g.groups)
	for _, n := range [...]int{count, count, g.groups + 1} {
		s.Result(core.Spec{Type: dtype.I32, Shape: []int{n}})
	}
}

func (g sortByGroup) Emit(e *core.Emitter) {
	ids := e.In[0]
	e.Queue(&device.SortByGroup{
		Order: e.Ptr(e.Out[0]), Rows: e.Ptr(e.Out[1]), Offsets: e.Ptr(e.Out[2]), IDs: e.Ptr(ids),
		Count: core.Product(ids.Shape), Width: core.Product(ids.Shape[1:]), Groups: g.groups,
	})
}

// applyMany is apply for a primitive with several results.
func applyMany(op string, p core.Primitive, x *Tensor) [core.MaxResults]*core.Tensor {
	c := core.Inside(x)
	core.Check(op, c)
	return c.Rank.Apply(op, p, c)
}
