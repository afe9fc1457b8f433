package layers

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// refuseCached stops a gradient at a cache, which holds tokens whose passes are long over.
func (b *Batch) refuseCached(op string, inputs ...*core.Tensor) {
	if b.cache != nil && slices.ContainsFunc(inputs, (*core.Tensor).Tracked) {
		core.PanicMisuse("%s: no gradient passes through a KV cache: give it whole sequences, packed by layers.NewBatch", op)
	}
}

// saved is the batch for a gradient's rule, which may run after the batch's scope has ended.
func (b *Batch) saved(n *core.Node) *Batch {
	return &Batch{
		rank: b.rank, bounds: b.bounds,
		owners: array{tensor: n.Save(b.owners.tensor)}, positions: array{tensor: n.Save(b.positions.tensor)}, starts: array{tensor: n.Save(b.starts.tensor)},
	}
}

func (r rotate) Gradient(n *core.Node) core.GradientRule {
	frequencies := n.Save(n.In[1])
	r.batch, r.op.Reverse = r.batch.saved(n), !r.op.Reverse
	return func() { n.GiveLocal(0, r.apply(n.Op, n.Local(0), frequencies)) }
}

func (a attend) Gradient(n *core.Node) core.GradientRule {
	p := attendGradient{a.describe(n.In[0], n.In[1]), a.kv.batch.saved(n)}
	saved := attended{q: n.Save(n.In[0]), k: n.Save(n.In[2]), v: n.Save(n.In[3]), out: n.Save(n.Out[0]), logSumExp: n.Save(n.Out[1])}
	return func() {
		dOut := n.Local(0)
		if dOut == nil {
			dOut = saved.out.Zeros(n.Op, saved.out.Type)
		}
		for i, g := range p.apply(n.Op, &saved, dOut, n.Local(1), nil) {
			n.GiveLocal([...]int{0, 2, 3}[i], g)
		}
	}
}

// attended is what the backward pass needs of the forward one. The first three are tokens × heads × width.
type attended struct{ q, k, v, out, logSumExp, sinks *core.Tensor }

// attendGradient is the primitive that gives the gradients of a rank's own queries, keys and values.
// Its inputs are in the order of apply's list.
type attendGradient struct {
	forward device.Attend // with no addresses
	batch   *Batch
}

// apply fills in dSinks, if there are sinks, with each token's term of their gradient.
func (p attendGradient) apply(op string, a *attended, dOut, dLogSumExp, dSinks *core.Tensor) [core.MaxResults]*core.Tensor {
	return p.batch.rank.Apply(op, p, append([]*core.Tensor{a.q, a.k, a.v, a.out, a.logSumExp, a.sinks, dOut, dLogSumExp, dSinks}, p.batch.tensors()...)...)
}

func (attendGradient) Accepts(int) core.Form { return core.AnyPlain | core.Absent }

func (attendGradient) Infer(s *core.Signature) {
	for _, x := range s.In[:3] {
		s.Result(x.Spec)
	}
	if s.In[8] != nil {
		s.Overwrite(8)
	}
}

func (p attendGradient) Emit(e *core.Emitter) {
	f, k, v := &p.forward, e.In[1], e.In[2]
	in := func(i int) device.Ptr { return e.Ptr(e.In[i]) }
	e.Queue(&device.AttendGradient{
		Q: in(0), K: in(1), V: in(2), Out: in(3), LogSumExp: in(4), Sinks: in(5), DOut: in(6), DLogSumExp: in(7), DSinks: in(8),
		DQ: e.Ptr(e.Out[0]), DK: e.Ptr(e.Out[1]), DV: e.Ptr(e.Out[2]), Scratch: e.Scratch(dtype.F32, 2*f.Heads*k.Shape[0]),
		Type: k.Type, KVHeads: k.Local[1], KeyWidth: k.Shape[2], ValueWidth: v.Shape[2], Heads: f.Heads, Group: f.Group, Phase: f.Phase,
		Scale: f.Scale, SoftCap: f.SoftCap, Window: f.Window, NonCausal: f.NonCausal, Batch: p.batch.describe(e),
	})
}
