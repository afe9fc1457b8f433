package layers

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// The inputs of an [Attention]'s node.
const (
	nodeQKV = iota
	nodeSinks
	nodeQNorm
	nodeKNorm
)

// attentionPass is the rule for the fused step of an [Attention]. It keeps Q, K and V as the product
// gave them, and norms and rotates them again.
//
// It works on this rank's own arrays, as replicated tensors whose shapes differ from rank to rank.
// Each copy of a shared KV head gets the term of the queries beside it.
type attentionPass struct {
	*Attention
	node  *core.Node
	batch *Batch

	qkv, sinks, out, logSumExp *core.Tensor
	norms                      [2]*core.Tensor
}

// track runs the fused step as one node, so that a trained pass has the bits of any other.
func (a *Attention) track(n *core.Node, qkv *core.Tensor, batch *Batch) *core.Tensor {
	p := &attentionPass{
		Attention: a, node: n, batch: batch.saved(n),
		qkv: n.Save(qkv), sinks: n.Save(a.sinks), norms: [...]*core.Tensor{n.Save(a.qNorm), n.Save(a.kNorm)},
	}
	scratch := qkv.View(n.Op, qkv.Shape, qkv.Layout) // which is copied when the step overwrites it
	results := attention{a, batch, true}.apply(n.Op, scratch, nil, a.squares(n.Op, qkv))
	p.out, p.logSumExp = n.Save(results[0]), n.Save(results[1])
	n.End(p.backward, results[0])
	return results[0]
}

// own is a rank's shard as a tensor of its own.
func (p *attentionPass) own(t *core.Tensor, shape ...int) *core.Tensor {
	return t.View(p.node.Op, shape, core.Layout{})
}

func (p *attentionPass) backward() {
	n, op, tokens := p.node, p.op, p.batch.bounds.Tokens
	qkv := p.own(p.qkv, tokens, op.Heads+2*op.KVHeads, op.HeadDim)
	heads := func(first, count int) *core.Tensor { return qkv.Crop(n.Op, 1, first, count, core.Layout{}) }
	// The scores must be those that gave the log-sum-exp, or large ones get weights that are far out.
	// The fused step rounds the keys, and on a CPU never the queries.
	typ := qkv.Type
	if mesh.Device(qkv.Rank.Kind) == mesh.CPU {
		typ = dtype.F32
	}
	q, qBack := p.prepare(0, cast(heads(0, op.Heads), typ))
	k, kBack := p.prepare(1, heads(op.Heads, op.KVHeads))
	a := attended{q: q, k: cast(k, typ), v: cast(heads(op.Heads+op.KVHeads, op.KVHeads), typ), out: cast(p.out, typ), logSumExp: p.logSumExp}

	firstHead := p.Attention.qkv.parts[0].held(qkv.Rank).Start / op.HeadDim
	var dSinks *core.Tensor
	if p.sinks != nil {
		a.sinks, dSinks = p.sinks.Crop(n.Op, 0, firstHead, op.Heads, core.Layout{}), p.own(p.logSumExp, tokens, op.Heads).Zeros(n.Op, dtype.F32)
	}
	d := attendGradient{op.Attend(), p.batch}.apply(n.Op, &a, cast(n.Local(0), typ), nil, dSinks)
	if n.Needs(nodeSinks) {
		n.GiveLocal(nodeSinks, core.Inside(tensor.Sum(handle(dSinks), 0)).Pad(n.Op, 0, firstHead, p.sinks.Shape[0], core.Layout{}))
	}
	dq, dk, dv := cast(qBack(d[0]), qkv.Type), cast(kBack(d[1]), qkv.Type), cast(d[2], qkv.Type)
	if n.Needs(nodeQKV) {
		n.GiveLocal(nodeQKV, core.Inside(tensor.Concat(1, handle(dq), handle(dk), handle(dv))))
	}
}

// prepare norms and rotates the heads of Q (part 0) or K (part 1), and returns the way back for their gradient.
func (p *attentionPass) prepare(part int, x *core.Tensor) (y *core.Tensor, back func(*core.Tensor) *core.Tensor) {
	if p.norms[part] == nil {
		return p.rotate(x, false), func(g *core.Tensor) *core.Tensor { return p.rotate(g, true) }
	}
	norm := p.normOf(part, x)
	scope := x.Rank.Enter()
	y = scope.Return(cast(p.rotate(norm.forward(), false), x.Type))
	return y, func(g *core.Tensor) *core.Tensor {
		scope := x.Rank.Enter()
		return scope.Return(cast(norm.backward(handle(p.rotate(cast(g, dtype.F32), true))), x.Type))
	}
}

func (p *attentionPass) rotate(x *core.Tensor, reverse bool) *core.Tensor {
	if p.frequencies == nil {
		return x
	}
	rotation := device.Rotation{Pairs: (p.op.HeadDim - p.op.Unrotated) / 2, Scale: p.op.RopeScale, Dynamic: p.op.Dynamic}
	return rotate{device.Rope{Rotation: rotation, Reverse: reverse}, p.batch}.apply(p.node.Op, x, p.frequencies)
}

// headNorm is the norm of a rank's own heads of Q or K, in float32.
type headNorm struct {
	*attentionPass
	part              int
	held              core.Range // of the weight
	x, weight, factor *tensor.Tensor
}

func (p *attentionPass) normOf(part int, x *core.Tensor) *headNorm {
	h, width := &headNorm{attentionPass: p, part: part, held: core.Range{End: p.op.HeadDim}, x: handle(x)}, p.op.HeadDim
	if h.spansHeads() {
		h.held = p.Attention.qkv.parts[part].held(x.Rank)
	}
	weight := p.norms[part].Crop(p.node.Op, 0, h.held.Start, h.held.Len(), core.Layout{})
	h.weight = tensor.AddScalar(handle(p.own(weight, h.held.Len()/width, width)), p.op.NormOffset)
	scope, wide := tensor.Enter(h.x.Rank()), tensor.Cast(h.x, dtype.F32)
	h.factor = scope.Return(tensor.Rsqrt(tensor.AddScalar(h.mean(h.once(tensor.Mul(wide, wide))), p.op.NormEps)))
	return h
}

func (h *headNorm) spansHeads() bool { return h.columns != nil }

// once is for a norm that spans heads, which counts a shared KV head once: on the rank where its
// group of queries begins. On the others it zeroes that head.
func (h *headNorm) once(x *tensor.Tensor) *tensor.Tensor {
	if !h.spansHeads() || h.part == 0 || h.op.Phase == 0 {
		return x
	}
	return handle(core.Inside(x).Crop(h.node.Op, 1, 1, h.op.KVHeads-1, core.Layout{}).Pad(h.node.Op, 1, 1, h.op.KVHeads, core.Layout{}))
}

// mean is over all that the norm spans, and broadcasts over x.
func (h *headNorm) mean(x *tensor.Tensor) *tensor.Tensor {
	sums := tensor.Sum(x, 2)
	if h.spansHeads() {
		partial := core.Layout{}.With(core.Axis0, core.AxisPlacement{State: core.Partial})
		sums = ccl.AllReduce(handle(core.Inside(tensor.Sum(sums, 1)).View(h.node.Op, []int{h.batch.bounds.Tokens, 1}, partial)), mesh.Axis0)
	}
	return tensor.Unsqueeze(tensor.MulScalar(sums, 1/float32(h.norms[h.part].Shape[0])), 2)
}

func (h *headNorm) standard() *tensor.Tensor {
	return tensor.Mul(tensor.Cast(h.x, dtype.F32), h.factor)
}

func (h *headNorm) forward() *core.Tensor { return core.Inside(tensor.Mul(h.standard(), h.weight)) }

// backward gives the weight its gradient, and returns x's.
func (h *headNorm) backward(g *tensor.Tensor) *core.Tensor {
	n, standard := h.node, h.standard()
	terms := tensor.Mul(g, standard)
	if n.Needs(nodeQNorm + h.part) {
		sum := tensor.Sum(terms, 0)
		if !h.spansHeads() {
			sum = tensor.Sum(sum, 0)
		}
		n.GiveLocal(nodeQNorm+h.part, h.own(core.Inside(sum), h.held.Len()).Pad(n.Op, 0, h.held.Start, h.norms[h.part].Shape[0], core.Layout{}))
	}
	throughFactor := tensor.Mul(h.once(standard), h.mean(tensor.Mul(terms, h.weight)))
	return core.Inside(tensor.Mul(tensor.Sub(tensor.Mul(g, h.weight), throughFactor), h.factor))
}
