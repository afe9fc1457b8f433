package layers

import (
	"cmp"
	"math"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/tensor"
)

// AttendOptions says what a query sees, and how it scores it. The zero value is causal
// scaled dot-product attention.
type AttendOptions struct {
	// NonCausal lets a token see the later ones of its sequence too, as far as its batch
	// goes. Sequences never see each other.
	NonCausal bool
	// Window, if set, hides every position that is this far from a token's own, or further.
	Window int
	// Scale multiplies q·k. The default is 1/√(the width of a key).
	Scale float32
	// SoftCap, if set, turns a score s into SoftCap·tanh(s/SoftCap).
	SoftCap float32
}

// Attend gives each query the softmax-weighted sum of the values that it sees. The queries
// are tokens × heads × key width, for the batch that kv was stored with, and the result is
// tokens × heads × value width. Each KV head serves an equal group of neighbouring heads.
//
// If the KV heads are replicated, the queries' heads may be sharded in any way. If they are
// sharded, the queries' are sharded to match, in units of whole groups. The result lies
// as the queries do.
func Attend(q *tensor.Tensor, kv *KV, o AttendOptions) *tensor.Tensor {
	out, _ := attend{AttendOptions: o, kv: kv}.apply("layers.Attend", q)
	return out
}

// AttendLogSumExp is [Attend], and also returns the log of each softmax's denominator, as
// f32 of tokens × heads × 1. With that, attention over separate sets of keys can be merged,
// or a sink of some score added: it scales the result by sigmoid(logSumExp − score).
func AttendLogSumExp(q *tensor.Tensor, kv *KV, o AttendOptions) (out, logSumExp *tensor.Tensor) {
	return attend{o, kv, true}.apply("layers.AttendLogSumExp", q)
}

// attend's inputs are the queries, the pages, the keys and values if a gradient needs them, and the batch's tensors.
type attend struct {
	AttendOptions
	kv        *KV
	logSumExp bool
}

func (a attend) apply(op string, q *tensor.Tensor) (out, logSumExp *tensor.Tensor) {
	if a.kv == nil || a.kv.batch == nil {
		core.PanicMisuse("%s: the keys and values must come from Slot.Store", op)
	}
	batch := a.kv.batch
	queries := batch.heads(op, q)
	if queries != core.Inside(q) {
		defer queries.Free()
	}
	var keys, values *core.Tensor
	batch.refuseCached(op, queries)
	if queries.Tracked() || a.kv.keys.Tracked() || a.kv.values.Tracked() {
		if keys, values, a.logSumExp = a.kv.keys, a.kv.values, true; keys == nil {
			core.PanicMisuse("%s: the queries' gradient needs the keys and values: call Slot.Store inside autograd.Grad too", op)
		}
	}
	results := batch.rank.Apply(op, a, append([]*core.Tensor{queries, a.kv.pages, keys, values}, batch.tensors()...)...)
	return handle(results[0]), handle(results[1])
}

func (attend) Accepts(int) core.Form { return core.AnyPlain | core.Absent }

func (a attend) Infer(s *core.Signature) {
	q, pages, widths := s.In[0], s.In[1], &a.kv.slot.pages
	s.SameType(q, pages)
	switch scale, limit := float64(a.Scale), float64(a.SoftCap); {
	case a.Window < 0 || limit < 0 || math.IsNaN(scale+limit) || math.IsInf(scale+limit, 0):
		s.PanicMisuse("Window and SoftCap must not be negative, and Scale and SoftCap must be finite, not %+v", a.AttendOptions)
	case a.kv.slot.window != 0 && (a.Window == 0 || a.Window > a.kv.slot.window):
		s.PanicMisuse("the slot keeps a window of %d, so Window must be from 1 to that, not %d", a.kv.slot.window, a.Window)
	case q.Shape[2] != widths.KeyWidth:
		s.PanicMisuse("the queries (%v) must be as wide as the keys, which is %d", q, widths.KeyWidth)
	case q.Shape[1]%pages.Shape[1] != 0:
		s.PanicMisuse("%d heads cannot be grouped over %d KV heads", q.Shape[1], pages.Shape[1])
	}
	matchHeads(s)
	q = s.In[0]
	s.Result(q.Like(core.Resized(q.Shape, 2, widths.ValueWidth), q.Layout))
	if a.logSumExp {
		s.Result(core.Spec{Type: dtype.F32, Shape: core.Resized(q.Shape, 2, 1), Layout: q.Layout})
	}
}

// matchHeads sees to it that each rank has the KV heads of its queries.
func matchHeads(s *core.Signature) {
	q, pages := s.In[0], s.In[1]
	axis, sharded := pages.Layout.Splitting(1)
	if !sharded {
		return
	}
	group := q.Shape[1] / pages.Shape[1]
	have, served := q.Layout[axis], pages.Layout[axis].Scaled(group, 1)
	if _, sharded := q.Layout.Splitting(1); !sharded {
		s.Place(0, q.Layout.With(axis, served))
		return
	}
	// Ranges that were given outright may repeat a KV head on all the ranks that need it.
	covered := have.State == core.Sharded && (have.Rule == core.Rule{} || served.Rule == core.Rule{})
	for rank, heads := range have.Ranges {
		covered = covered && heads.Intersect(served.Ranges[rank]).Len() == heads.Len()
	}
	if !covered && !have.Equal(served) {
		s.PanicMisuse("the queries (%v) do not lie with their %d KV heads (%v) on every mesh: shard the queries along %v in units of %d heads "+
			"for each KV head of a unit, which is free, or call ccl.AllGather along it on the keys and values", q, pages.Shape[1], &pages.Layout, axis, group)
	}
}

// describe is the op, but for its arrays.
func (a attend) describe(q, pages *core.Tensor) device.Attend {
	group := q.Shape[1] / pages.Shape[1]
	return device.Attend{
		Heads: q.Local[1], Group: group, Phase: max(q.Held(1).Start-pages.Held(1).Start*group, 0),
		Scale: scaleOr(a.Scale, q.Shape[2]), SoftCap: a.SoftCap, Window: a.Window, NonCausal: a.NonCausal,
	}
}

func (a attend) Emit(e *core.Emitter) {
	q, pages := e.In[0], e.In[1]
	op := a.describe(q, pages)
	op.Dst, op.Q, op.Pages, op.Batch = e.Ptr(e.Out[0]), e.Ptr(q), a.kv.slot.describe(e, pages), a.kv.batch.describe(e)
	if a.logSumExp {
		op.LogSumExp = e.Ptr(e.Out[1])
	}
	e.Queue(&op)
}

func scaleOr(scale float32, width int) float32 {
	return cmp.Or(scale, float32(1/math.Sqrt(float64(width))))
}

// heads refuses all but tokens × heads × width, sharded at most by heads. It may return
// a new view of x.
func (b *Batch) heads(op string, of *tensor.Tensor) *core.Tensor {
	x := core.Inside(of)
	b.mustExist(op)
	core.Expect(op, core.Floats, x)
	checkInput(op, b.rank, x)
	if len(x.Shape) != 3 || x.Shape[0] != b.bounds.Tokens || x.Shape[1] < 1 || x.Shape[2] > device.MaxWidth {
		core.PanicMisuse("%s: takes the batch's %d tokens × heads × a width of at most %d, but the tensor is %v: call tensor.Reshape first", op, b.bounds.Tokens, device.MaxWidth, x)
	}
	x.RequireSummed(op)
	x.RequireWhole(op, 0)
	// A reshape cannot tell one whole head on one rank from a width that is all on that rank.
	if axis, split := x.Layout.Splitting(2); split && x.Shape[1] == 1 && x.Layout[axis].Rule.Units == 1 {
		return x.View(op, x.Shape, x.Layout.With(axis, x.Layout[axis].Scaled(1, x.Shape[2]).On(1)))
	}
	if axis, split := x.Layout.Splitting(2); split {
		core.PanicMisuse("%s: the tensor (%v) must have whole heads: shard it in units of their width, which is free, or call ccl.AllGather along %v", op, x, axis)
	}
	return x
}
