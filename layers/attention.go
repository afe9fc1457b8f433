package layers

import (
	"cmp"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// AttentionConfig describes an [Attention].
type AttentionConfig struct {
	// Heads is a multiple of KVHeads, whose default it is. HeadDim is even and
	// at most 256.
	Heads, KVHeads, HeadDim int
	Q, K, V, Out            Weights
	Precision               Precision

	// Scale multiplies q·k. The default is 1/√HeadDim.
	Scale float32
	// SoftCap, if set, turns a score s into SoftCap·tanh(s/SoftCap).
	SoftCap float32
	// Window, if set, is how many positions a token sees, its own included. The cache keeps no more.
	Window int
	// NonCausal is as in [AttendOptions], for an encoder.
	NonCausal bool
	// Sinks, if set, is a score for each head that joins its softmax and has no value.
	Sinks *tensor.Host
	// Rope, if set, rotates Q and K by position: the first two columns of a head for
	// each of its frequencies.
	Rope Rope
	// QNorm and KNorm, if set, are the weights of an RMSNorm that comes before the
	// rotation. If they have HeadDim values it is over each head, and if they have one
	// for each output of Q and of K it is over all the heads together.
	QNorm, KNorm *tensor.Host
	NormEps      float64
	// NormOffset is added to those weights in float32, for models that store 1 + w as w.
	NormOffset float32
}

// Attention is grouped-query attention. It keeps its keys and values in
// the [Cache] of the batch that it is given, so a model calls each Attention
// once per batch. Between its products it does, in one fused step, what [Rotary],
// [Slot.Store] and [Attend] do in three.
type Attention struct {
	qkv, out *Linear
	op       *device.Attention // with no addresses
	slot     *Slot
	keys     *core.Spec // of one token, but for the type

	frequencies, sinks, qNorm, kNorm *core.Tensor // or nil
	columns                          *core.Tensor // of [device.HeadSquares], if the norms span heads
}

// NewAttention loads an attention layer. Query heads are dealt along axis 0 as
// evenly as they go, with no group of quantised values cut, and each rank holds
// the KV heads that its own need.
func NewAttention(r *mesh.Rank, c AttentionConfig) *Attention {
	rank := core.Inside(r)
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	hidden := splitFeatures(rank, core.Axis1, c.check(), unit)

	group, f := c.Heads/c.KVHeads, c.Precision.formats("layers.Attention")
	q := splitFeatures(rank, core.Axis0, c.Heads*c.HeadDim, f.whole(c.HeadDim))
	kv := features{AxisPlacement: core.AxisPlacement{State: core.Sharded}, axis: core.Axis0, size: c.KVHeads * c.HeadDim}
	for _, held := range q.Ranges {
		first, end := held.Start/c.HeadDim, held.End/c.HeadDim
		// A rank with no head comes after the last, so its range is empty too.
		kv.Ranges = append(kv.Ranges, core.Range{Start: first / group * c.HeadDim, End: (end + group - 1) / group * c.HeadDim})
	}

	a := &Attention{
		qkv:  newLinear(rank, f, hidden, []features{q, kv, kv}, c.Q, c.K, c.V),
		out:  newLinear(rank, f, q, []features{hidden}, c.Out),
		slot: NewSlot(SlotConfig{KeyWidth: c.HeadDim, Window: c.Window}),
		keys: &core.Spec{Shape: []int{1, c.KVHeads, c.HeadDim}, Layout: core.Layout{}.With(kv.axis, kv.Scaled(1, c.HeadDim).On(1))},
		op: &device.Attention{
			Heads: q.held(rank).Len() / c.HeadDim, KVHeads: kv.held(rank).Len() / c.HeadDim, HeadDim: c.HeadDim,
			Group: group, Phase: q.held(rank).Start / c.HeadDim % group,
			Scale: scaleOr(c.Scale, c.HeadDim), SoftCap: c.SoftCap, Window: c.Window, NonCausal: c.NonCausal,
			NormEps: float32(c.NormEps), NormOffset: c.NormOffset, RopeScale: cmp.Or(c.Rope.Scale, 1), Dynamic: c.Rope.dynamic,
		},
	}
	if pairs := len(c.Rope.Frequencies); pairs > 0 {
		a.frequencies, a.op.Unrotated = c.Rope.keep(rank), c.HeadDim-2*pairs
	}
	if c.Sinks != nil {
		a.sinks = keepParameter(rank, c.Sinks)
	}
	if c.QNorm != nil {
		a.qNorm, a.kNorm = keepParameter(rank, c.QNorm), keepParameter(rank, c.KNorm)
	}
	if c.normsSpanHeads() {
		a.op.Squares = device.HeadSquares{Width: a.qkv.packed.size / c.HeadDim, Heads: c.Heads, KVHeads: c.KVHeads}
		a.columns = a.keepColumns()
	}
	return a
}

func (c *AttentionConfig) normsSpanHeads() bool {
	return c.QNorm != nil && c.Heads > 1 && slices.Equal(c.QNorm.Shape(), tensor.Shape{c.Heads * c.HeadDim})
}

// check returns the hidden width.
func (c *AttentionConfig) check() int {
	const what = "layers.Attention"
	switch {
	case c.Heads < 1 || c.KVHeads < 1 || c.Heads%c.KVHeads != 0:
		core.PanicMisuse("%s: %d heads cannot be grouped over %d KV heads", what, c.Heads, c.KVHeads)
	case c.HeadDim < 2 || c.HeadDim%2 != 0 || c.HeadDim > device.MaxHeadDim:
		core.PanicMisuse("%s: a head's width must be even and at most %d, not %d", what, device.MaxHeadDim, c.HeadDim)
	case c.Window < 0 || c.SoftCap < 0 || c.NormEps < 0:
		core.PanicMisuse("%s: Window, SoftCap and NormEps must not be negative", what)
	case len(c.Rope.Frequencies) > c.HeadDim/2:
		core.PanicMisuse("%s: heads of %d take at most %d rope frequencies, not %d", what, c.HeadDim, c.HeadDim/2, len(c.Rope.Frequencies))
	case (c.QNorm == nil) != (c.KNorm == nil):
		core.PanicMisuse("%s: QNorm and KNorm come together", what)
	case c.normsSpanHeads():
		checkVector(what+"'s QNorm", c.QNorm, c.Heads*c.HeadDim)
		checkVector(what+"'s KNorm", c.KNorm, c.KVHeads*c.HeadDim)
	case c.QNorm != nil:
		checkVector(what+"'s QNorm", c.QNorm, c.HeadDim)
		checkVector(what+"'s KNorm", c.KNorm, c.HeadDim)
	}
	if c.Sinks != nil {
		checkVector(what+"'s Sinks", c.Sinks, c.Heads)
	}
	_, hidden := c.Q.shape(what + "'s Q")
	c.Q.expect(what+"'s Q", c.Heads*c.HeadDim, hidden)
	c.K.expect(what+"'s K", c.KVHeads*c.HeadDim, hidden)
	c.V.expect(what+"'s V", c.KVHeads*c.HeadDim, hidden)
	c.Out.expect(what+"'s Out", hidden, c.Heads*c.HeadDim)
	return hidden
}

// Forward takes the batch's hidden activations, and returns a partial sum along
// axis 0.
func (a *Attention) Forward(x *tensor.Tensor, batch *Batch) *tensor.Tensor {
	const what = "layers.Attention"
	r := a.qkv.rank
	s := r.Enter()
	batch.checkRows(what, core.Inside(x))
	qkv := a.qkv.summed(what, x)
	batch.refuseCached(what, qkv, a.sinks, a.qNorm, a.kNorm)
	if n := core.Begin(what, qkv, a.sinks, a.qNorm, a.kNorm); n != nil {
		return handle(s.Return(a.out.product(what, a.track(n, qkv, batch))))
	}
	batch.noteRope(a.op.Dynamic)
	batch, pages := batch.paged(what, a.slot, a.keys.As(qkv.Type))
	heads := attention{a, batch, false}.apply(what, qkv, pages, a.squares(what, qkv))[0]
	batch.keep(what)
	return handle(s.Return(a.out.product(what, heads)))
}

// attention is the primitive between a layer's products. Its inputs are the packed Q, K
// and V, the layer's pages if there is a cache, its frequencies, sinks and norms, the heads'
// squares and their columns, and the batch's tensors.
type attention struct {
	layer     *Attention
	batch     *Batch
	logSumExp bool // is a second result
}

func (a attention) apply(op string, qkv, pages, squares *core.Tensor) [core.MaxResults]*core.Tensor {
	l := a.layer
	return qkv.Rank.Apply(op, a, append([]*core.Tensor{qkv, pages, l.frequencies, l.sinks, l.qNorm, l.kNorm, squares, l.columns}, a.batch.tensors()...)...)
}

func (attention) Accepts(int) core.Form { return core.AnyPlain | core.Absent }

func (a attention) Infer(s *core.Signature) {
	s.Overwrite(0)
	if s.In[1] != nil {
		s.Overwrite(1)
	}
	s.Result(a.layer.out.input(s.In[0]))
	if q, width := a.layer.qkv.parts[0], a.layer.op.HeadDim; a.logSumExp {
		s.Result(core.Spec{Type: dtype.F32, Shape: []int{s.In[0].Shape[0], q.size / width}, Layout: core.Layout{}.With(q.axis, q.Scaled(1, width).On(1))})
	}
}

func (a attention) Emit(e *core.Emitter) {
	op := *a.layer.op
	op.Dst, op.QKV, op.Type, op.Cache = e.Ptr(e.Out[0]), e.Ptr(e.In[0]), e.In[0].Type, e.Ptr(e.In[1])
	op.Frequencies, op.QNorm, op.KNorm, op.Batch = e.Ptr(e.In[2]), e.Ptr(e.In[4]), e.Ptr(e.In[5]), a.batch.describe(e)
	q, k := a.layer.qkv.parts[0].held(e.Rank), a.layer.qkv.parts[1].held(e.Rank)
	if sinks := e.In[3]; sinks != nil {
		op.Sinks = e.Ptr(sinks).Add(dtype.F32.Bytes(q.Start / op.HeadDim))
	}
	if squares := e.In[6]; squares != nil {
		op.Squares.Sums, op.Squares.Columns = e.Ptr(squares), e.Ptr(e.In[7])
		op.QNorm, op.KNorm = op.QNorm.Add(dtype.F32.Bytes(q.Start)), op.KNorm.Add(dtype.F32.Bytes(k.Start))
	}
	if a.logSumExp {
		op.LogSumExp = e.Ptr(e.Out[1])
	}
	if e.In[1] == nil {
		op.Cache = e.Scratch(op.Type, a.batch.pages*device.PageTokens*op.KVHeads*a.layer.slot.pages.Width())
	}
	e.Queue(&op)
}
