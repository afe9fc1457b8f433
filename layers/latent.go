package layers

import (
	"cmp"
	"math"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/norm"
	"github.com/weft/weft/tensor"
)

// LatentAttentionConfig describes a [LatentAttention]. The names in brackets are DeepSeek's.
type LatentAttentionConfig struct {
	Heads int
	// A head of Q or K is KeyDim columns that have no rope (qk_nope_head_dim), and then RopeDim
	// that do. ValueDim is the width of a head of V.
	KeyDim, RopeDim, ValueDim int

	// QDown (q_a_proj), if it has a weight, comes before Q, with an RMSNorm by QNorm between.
	QDown Weights
	QNorm *tensor.Host
	// Q (q_b_proj, or q_proj) gives the queries' heads.
	Q Weights
	// KVDown (kv_a_proj_with_mqa) gives the latent, which has an RMSNorm by KVNorm, and then the
	// RopeDim columns that every head's key ends with. Together they are at most 1,024.
	KVDown Weights
	KVNorm *tensor.Host
	// KVUp (kv_b_proj) turns the latent into each head's KeyDim columns of K, and then its V.
	// It takes no bias.
	KVUp    Weights
	Out     Weights
	NormEps float64

	// Rope, if set, is made for a width of RopeDim. Interleaved is as in [RotaryConfig].
	Rope        Rope
	Interleaved bool
	// Scale multiplies q·k. The default is 1/√(KeyDim+RopeDim), times the square of the mscale
	// that the Rope's mscale_all_dim gives.
	Scale     float32
	Precision Precision
}

// LatentAttention is causal multi-head latent attention (MLA). Its cache holds one row for each
// token, whatever the number of heads, and every rank holds all of that.
//
// A few tokens attend to those rows as they are, with KVUp absorbed into their queries and their
// results. For many that is over three times the arithmetic, so their sequence's keys and values
// are expanded for the while. Exact mode always absorbs, and a pass that needs gradients always expands.
type LatentAttention struct {
	down, q, out  *Linear
	keys, values  *Linear // KVUp, with a matrix for each head; see upByHead
	qNorm, kvNorm norm.RMS
	qRope, kRope  *Rotary
	slot          *Slot

	heads                                features // one for each
	qRank, latent, keyDim, ropeDim, vDim int
	scale                                float32
}

// NewLatentAttention loads the layer. Heads are dealt along axis 0 as evenly as they go,
// with no group of quantised values cut.
func NewLatentAttention(r *mesh.Rank, c LatentAttentionConfig) *LatentAttention {
	rank, f := core.Inside(r), c.Precision.formats("layers.LatentAttention")
	width, qRank, latent := c.check()
	hidden, values := hiddenFeatures(rank, width), splitFeatures(rank, core.Axis0, c.Heads*c.ValueDim, f.whole(c.ValueDim))
	a := &LatentAttention{
		heads: features{AxisPlacement: values.Scaled(1, c.ValueDim), axis: core.Axis0, size: c.Heads},
		qRank: qRank, latent: latent, keyDim: c.KeyDim, ropeDim: c.RopeDim, vDim: c.ValueDim,
		slot:  NewSlot(SlotConfig{KeyWidth: latent + c.RopeDim, ValueWidth: latent, Latent: true}),
		scale: cmp.Or(c.Scale, float32(cmp.Or(c.Rope.sharpening, 1)/math.Sqrt(float64(c.KeyDim+c.RopeDim)))),
		qRope: NewRotary(r, RotaryConfig{Rope: c.Rope, Start: c.KeyDim, Interleaved: c.Interleaved}),
		kRope: NewRotary(r, RotaryConfig{Rope: c.Rope, Start: latent, Interleaved: c.Interleaved}),
	}
	rms := func(weight *tensor.Host) norm.RMS {
		return norm.RMS{Weight: handle(keepParameter(rank, weight)), Eps: c.NormEps}
	}

	// The two weights are sharded as one, so that one all-gather leaves their results in order.
	both := splitFeatures(rank, core.Axis0, qRank+latent+c.RopeDim, unit)
	within := func(part core.Range) features {
		return features{AxisPlacement: both.Within(part), axis: both.axis, size: part.Len()}
	}
	qIn := hidden
	if qRank == 0 {
		a.down = newLinear(rank, f, hidden, []features{both}, c.KVDown)
	} else {
		parts := []features{within(core.Range{End: qRank}), within(core.Range{Start: qRank, End: both.size})}
		a.down, a.qNorm, qIn = newLinear(rank, f, hidden, parts, c.QDown, c.KVDown), rms(c.QNorm), hiddenFeatures(rank, qRank)
	}
	qWidth := c.KeyDim + c.RopeDim
	a.q = newLinear(rank, f, qIn, []features{{AxisPlacement: a.heads.Scaled(qWidth, 1), axis: core.Axis0, size: c.Heads * qWidth}}, c.Q)
	a.kvNorm = rms(c.KVNorm)
	up := func(head, first, rows int) *core.Host {
		first += head * (c.KeyDim + c.ValueDim)
		return core.Inside(c.KVUp.Weight).Slice(0, core.Range{Start: first, End: first + rows})
	}
	a.keys = upByHead(rank, f, a.heads, func(head int) *core.Host { return up(head, 0, c.KeyDim).Permute([]int{1, 0}) })
	a.values = upByHead(rank, f, a.heads, func(head int) *core.Host { return up(head, c.KeyDim, c.ValueDim) })
	a.out = newLinear(rank, f, values, []features{hidden}, c.Out)
	return a
}

// check returns the hidden width, and those that the queries and the keys go down to.
func (c *LatentAttentionConfig) check() (hidden, qRank, latent int) {
	const what = "layers.LatentAttention"
	row, hidden := c.KVDown.shape(what + "'s KVDown")
	switch latent = row - c.RopeDim; {
	case min(c.Heads, c.KeyDim, c.ValueDim, latent) < 1 || c.RopeDim < 0 || max(row, c.KeyDim, c.KeyDim+c.RopeDim, c.ValueDim) > device.MaxWidth:
		core.PanicMisuse("%s: needs a head, and widths from 1 to %d, not %d heads with keys of %d+%d, values of %d and a latent of %d+%[5]d",
			what, device.MaxWidth, c.Heads, c.KeyDim, c.RopeDim, c.ValueDim, latent)
	case len(c.Rope.Frequencies) > 0 && 2*len(c.Rope.Frequencies) != c.RopeDim:
		core.PanicMisuse("%s: the rope turns %d columns, but RopeDim is %d", what, 2*len(c.Rope.Frequencies), c.RopeDim)
	case !(c.NormEps >= 0) || math.IsNaN(float64(c.Scale)) || math.IsInf(float64(c.Scale), 0):
		core.PanicMisuse("%s: NormEps must not be negative, and Scale must be finite", what)
	case c.KVNorm == nil || (c.QDown == Weights{}) != (c.QNorm == nil):
		core.PanicMisuse("%s: needs a KVNorm, and QDown and QNorm come together", what)
	case c.KVUp.Bias != nil:
		core.PanicMisuse("%s: KVUp takes no bias", what)
	case c.QNorm != nil:
		qRank, _ = c.QDown.shape(what + "'s QDown")
		c.QDown.expect(what+"'s QDown", max(qRank, 1), hidden)
		checkVector(what+"'s QNorm", c.QNorm, qRank)
	}
	checkVector(what+"'s KVNorm", c.KVNorm, latent)
	c.Q.expect(what+"'s Q", c.Heads*(c.KeyDim+c.RopeDim), cmp.Or(qRank, hidden))
	c.KVUp.expect(what+"'s KVUp", c.Heads*(c.KeyDim+c.ValueDim), latent)
	c.Out.expect(what+"'s Out", hidden, c.Heads*c.ValueDim)
	return hidden, qRank, latent
}

// upByHead loads a stack with a whole matrix for each of a rank's heads. Each is outputs ×
// inputs as the absorbed form applies it, and so is quantised along what that sums over.
func upByHead(r *core.Rank, f formats, heads features, matrix func(head int) *core.Host) *Linear {
	like := matrix(0)
	rows, cols := like.Shape[0], like.Shape[1]
	f.inputs = core.Quant{}
	l := &Linear{rank: r, formats: f, in: features{axis: core.Axis1, size: cols}, packed: features{size: rows}}
	l.allocate(core.Spec{Type: like.Type, Shape: []int{heads.size, rows, cols}, Layout: core.Layout{}.With(heads.axis, heads.On(0))}, like)
	for _, held := range heads.Ranges {
		for head := held.Start; head < held.End; head++ {
			own := core.Range{Start: head * rows, End: (head + 1) * rows}
			outputs := features{AxisPlacement: heads.Scaled(rows, 1).Within(own), axis: heads.axis, size: rows}
			l.register(matrix(head), &weightPart{part{layer: l, outputs: outputs, first: (head - held.Start) * outputs.held(r).Len()}})
		}
	}
	return l
}

// Forward takes the batch's hidden activations, and returns a partial sum along axis 0.
func (a *LatentAttention) Forward(x *tensor.Tensor, batch *Batch) *tensor.Tensor {
	const what = "layers.LatentAttention"
	s := a.down.rank.Enter()
	batch.checkRows(what, core.Inside(x))
	a.keys.checkHeld(what)
	tokens, down := batch.bounds.Tokens, ccl.AllGather(handle(a.down.summed(what, x)), mesh.Axis0)
	if a.qRank > 0 {
		x = a.qNorm.Forward(tensor.Slice(down, 1, 0, a.qRank))
	}
	end := a.qRank + a.latent
	k := tensor.Concat(1, a.kvNorm.Forward(tensor.Slice(down, 1, a.qRank, end)), tensor.Slice(down, 1, end, end+a.ropeDim))
	k = a.kRope.Forward(tensor.Unsqueeze(k, 1), batch)

	q := a.q.summed(what, x).View(what, []int{tokens, a.heads.size, a.keyDim + a.ropeDim}, a.heads.columns())
	q = core.Inside(a.qRope.Forward(handle(q), batch))
	var mixed *core.Tensor
	if a.tracks(what, q, core.Inside(k), batch) {
		mixed = a.attendTracked(what, q, core.Inside(k), batch)
	} else {
		mixed = a.attend(what, q, a.slot.Store(k, nil, batch))
	}
	return handle(s.Return(a.out.product(what, mixed)))
}
