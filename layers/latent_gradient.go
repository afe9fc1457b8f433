package layers

import (
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/tensor"
)

// tracks reports whether a gradient is wanted of the queries, of the rows that a cache would hold, or of KVUp.
func (a *LatentAttention) tracks(op string, q, rows *core.Tensor, batch *Batch) bool {
	if !batch.rank.Taping() {
		return false
	}
	inputs := a.values.withMasters(a.keys.withMasters(q, rows)...)
	batch.refuseCached(op, inputs...)
	return slices.ContainsFunc(inputs, (*core.Tensor).Tracked)
}

// attendTracked is the expanded form for all heads at once, in operations that have gradients.
func (a *LatentAttention) attendTracked(op string, q, rows *core.Tensor, batch *Batch) *core.Tensor {
	tokens, heads := batch.bounds.Tokens, a.heads.size
	latents := handle(rows.Crop(op, 2, 0, a.latent, core.Layout{}).View(op, []int{tokens, a.latent}, core.Layout{}))
	expand := func(byHead *tensor.Tensor, width int) *tensor.Tensor { // of heads × width × latent
		weight := core.Inside(byHead).View(op, []int{heads * width, a.latent}, core.Layout{}.With(a.heads.axis, a.heads.Scaled(width, 1).On(0)))
		return handle(core.Inside(tensor.MatMulNT(latents, handle(weight))).View(op, []int{tokens, heads, width}, a.heads.columns()))
	}
	k := expand(tensor.Transpose(handle(a.keys.dense(op, q.Type)), 1, 2), a.keyDim)
	v := expand(handle(a.values.dense(op, q.Type)), a.vDim)
	if a.ropeDim > 0 {
		eachHead := &core.Tensor{Rank: q.Rank, Spec: core.Spec{Shape: []int{1, heads, 1}, Layout: a.heads.columns()}}
		k = tensor.Concat(2, k, tensor.Add(handle(eachHead.Zeros(op, q.Type)), tensor.Slice(handle(rows), 2, a.latent, a.latent+a.ropeDim)))
	}
	kv := NewSlot(SlotConfig{KeyWidth: a.keyDim + a.ropeDim, ValueWidth: a.vDim}).Store(k, v, batch)
	mixed, _ := attend{AttendOptions: AttendOptions{Scale: a.scale}, kv: kv}.apply(op, handle(q))
	return core.Inside(mixed).View(op, []int{tokens, a.out.in.size}, a.out.in.columns())
}
