package layers

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Ignored is the target of a row that [CrossEntropy] leaves out. It is torch's.
const Ignored = -100

// LossOptions adjusts a [CrossEntropy].
type LossOptions struct {
	// Tokens, if set, is a replicated tensor of one number, which the sum is divided by in place of the
	// number of these targets. Given a whole step's, its micro-batches' losses and gradients add up to the step's.
	Tokens *tensor.Tensor
	// ChunkRows is the most rows of a head's logits that exist at once. By default they take
	// about 128 MiB on a CPU rank, and 512 MiB on a GPU.
	ChunkRows int
}

// CrossEntropy is the mean of −log softmax(row)[target] over the rows of logits, as a replicated
// float32 of no dimensions. The logits may lie in any way, and a sharded vocabulary is never gathered.
//
// Targets is a replicated int32 for each row. Rows whose target is [Ignored] do not count, and if none
// counts the loss is 0. Any other id outside the vocabulary is a fault.
//
// Inside autograd.Grad, the logits of a head from [NewLMHead] or [Embedding.LMHead] are made and used a chunk of rows
// at a time, if only all-reduces, all-gathers and element-wise functions of one tensor have been applied to them.
func CrossEntropy(logits, targets *tensor.Tensor, options ...LossOptions) *tensor.Tensor {
	const op = "layers.CrossEntropy"
	z, ids := core.Inside(logits), core.Inside(targets)
	o := checkLoss(op, z, ids, options)
	r, s := z.Rank, z.Rank.Enter()
	ids = ids.RedistributeLocal(op, core.Layout{}).View(op, []int{ids.Count()}, core.Layout{})
	l := loss{op: op, targets: handle(ids), weights: handle(core.Apply(op, countTargets{vocabulary: z.Shape[len(z.Shape)-1]}, ids))}
	tokens := tensor.Sum(l.weights, 0)
	if o.Tokens != nil {
		tokens = tensor.Reshape(tensor.Cast(o.Tokens, dtype.F32), tensor.Shape{})
	}
	// With no tokens the sum is 0, and so is the loss.
	l.tokens = tensor.Add(tokens, tensor.Cast(tensor.Equal(tokens, tensor.Full(core.Handle[mesh.Rank](r), dtype.F32, tensor.Shape{}, 0)), dtype.F32))
	if p := z.Pending(); p != nil && z.Tracked() {
		return handle(s.Return(l.inChunks(p, o.ChunkRows)))
	}
	return handle(s.Return(l.whole(z)))
}

func checkLoss(op string, logits, targets *core.Tensor, options []LossOptions) (o LossOptions) {
	core.Expect(op+", for the logits", core.Floats|core.ExactSum, logits)
	core.Expect(op+", for the targets", core.Integers, targets)
	logits.Rank.PanicOtherRank(op, "the logits and the targets", targets)
	if len(options) > 0 {
		o = options[0]
	}
	switch last := len(logits.Shape) - 1; {
	case last < 0 || logits.Shape[last] == 0 || logits.Shape[last] > math.MaxInt32:
		core.PanicMisuse("%s: the last dimension of the logits (%v) must be a vocabulary", op, logits)
	case targets.Type != dtype.I32 || !slices.Equal(targets.Shape, logits.Shape[:last]):
		core.PanicMisuse("%s: the targets (%v) must be an i32 for each row of the logits (%v)", op, targets, logits)
	case len(options) > 1 || o.ChunkRows < 0:
		core.PanicMisuse("%s takes at most one LossOptions, whose ChunkRows is not negative", op)
	}
	if tokens := core.Inside(o.Tokens); tokens != nil {
		if core.Expect(op+", for Tokens", core.Floats|core.Integers, tokens); core.Product(tokens.Shape) != 1 || !tokens.Layout.Is(core.All, core.Replicated) || tokens.Tracked() {
			core.PanicMisuse("%s: Tokens (%v) must be one replicated number, which has no gradient", op, tokens)
		}
	}
	return o
}

// loss is a call of [CrossEntropy], or some of its rows.
type loss struct {
	op               string
	targets, weights *tensor.Tensor // the second is 1 or 0
	tokens           *tensor.Tensor
}

// whole is for logits that have values.
func (l loss) whole(logits *core.Tensor) *core.Tensor {
	z := l.placed(logits)
	n := core.Begin(l.op, z)
	sum, totals := l.sum(z)
	out := core.Inside(tensor.Div(sum, l.tokens))
	if n != nil {
		save := func(t *tensor.Tensor) *tensor.Tensor { return handle(n.Save(core.Inside(t))) }
		z, totals, l := n.Save(z), save(totals), loss{l.op, save(l.targets), save(l.weights), save(l.tokens)}
		n.End(func() {
			l := loss{op: l.op, targets: l.targets, weights: tensor.Mul(l.weights, tensor.Div(handle(n.Grad(0)), l.tokens))}
			n.Give(0, l.gradient(z, totals, dtype.F32))
		}, out)
	}
	return out
}

// placed is the logits as a float32 matrix, of which only the columns may be sharded, with no overlap.
func (l loss) placed(logits *core.Tensor) *core.Tensor {
	var want core.Layout
	last := len(logits.Shape) - 1
	if axis, split := logits.Layout.Splitting(last); split && !core.Overlap(logits.Layout[axis].Ranges) {
		want[axis] = logits.Layout[axis]
	}
	z := cast(core.Inside(ccl.Redistribute(handle(logits), core.Placements[tensor.Placement](want)...)), dtype.F32)
	if last == 1 {
		return z
	}
	return z.View(l.op, []int{core.Product(z.Shape[:last]), z.Shape[last]}, want.Renumber(func(int) int { return 1 }))
}

// sum adds up the rows' losses, and also returns their log-sum-exps. The ranks exchange two numbers a row.
func (l loss) sum(z *core.Tensor) (sum, totals *tensor.Tensor) {
	both, rows := ccl.Redistribute(handle(core.Apply(l.op, rowStatistics{}, z, core.Inside(l.targets)))), z.Shape[0]
	totals = tensor.LogSumExp(tensor.Slice(both, 1, 0, rows), 0)
	losses := tensor.Sub(totals, tensor.Sum(tensor.Slice(both, 1, rows, 2*rows), 0))
	// An ignored row may hold anything, so it is not multiplied by its 0.
	return tensor.Sum(tensor.Where(tensor.Cast(l.weights, dtype.I32), losses, l.weights), 0), totals
}

// gradient is that of the weighted sum.
func (l loss) gradient(z *core.Tensor, totals *tensor.Tensor, t dtype.Type) *core.Tensor {
	return core.Apply(l.op, logitGradient{t}, z, core.Inside(l.targets), core.Inside(totals), core.Inside(l.weights))
}

// headMaker is how a head's pending logits are made.
type headMaker struct{ head *Linear }

// Make is for [core.Pending].
func (m headMaker) Make(op string, x *core.Tensor) *core.Tensor {
	m.head.checkHeld(op)
	return m.head.forward(op, x)
}

// inChunks is for logits that are pending. It finds each chunk's gradients along with its loss, so that
// the head's product is made once, and the backward pass only scales them.
func (l loss) inChunks(p *core.Pending, most int) *core.Tensor {
	head, op := p.Maker.(headMaker).head, l.op
	r, x := head.rank, p.Input
	n := core.Begin(op, head.withMasters(p.Source)...)
	rows, _ := x.Rows()
	x = x.View(op, []int{rows, head.in.size}, head.in.columns())

	var sum *tensor.Tensor
	var pieces []*tensor.Tensor
	grads := make([]*core.Tensor, 1+len(head.trained))
	scope := r.Enter()
	for _, chunk := range head.chunks(rows, most) {
		cut := func(t *tensor.Tensor) *tensor.Tensor { return tensor.Slice(t, 0, chunk.Start, chunk.End) }
		input := core.Inside(cut(handle(x)))
		own, g := loss{op: op, targets: cut(l.targets), weights: cut(l.weights)}.chunk(n, p, input)
		if sum != nil {
			own = tensor.Add(sum, own)
		}
		if sum = own; n.Needs(0) {
			pieces = append(pieces, handle(head.inputGradient(op, g)))
		}
		for i, part := range head.trained {
			if n.Needs(1 + i) {
				grads[1+i] = part.gradient(op, g, input, nil, grads[1+i])
			}
		}
		scope.Sweep(func(t *core.Tensor) bool {
			return t == core.Inside(sum) || slices.Contains(grads, t) || slices.Contains(pieces, handle(t))
		})
	}
	if n.Needs(0) {
		all := core.Inside(tensor.Concat(0, pieces...))
		grads[0] = all.View(op, p.Input.Shape, head.inputTerms(all.Type, p.Input.Shape[:len(p.Input.Shape)-1]).Layout)
	}
	for i, g := range grads {
		grads[i] = n.Save(g)
	}
	out, tokens := core.Inside(tensor.Div(sum, l.tokens)), handle(n.Save(core.Inside(l.tokens)))
	n.End(func() {
		scale := tensor.Div(handle(n.Grad(0)), tokens)
		for i, g := range grads {
			if g != nil {
				n.Give(i, core.Inside(tensor.Mul(handle(cast(g, dtype.F32)), scale)))
			}
		}
	}, out)
	return scope.Return(out)
}

// chunk is the sum of the losses of some of a head's inputs, and its gradient by their logits, in their type.
func (l loss) chunk(n *core.Node, p *core.Pending, x *core.Tensor) (sum *tensor.Tensor, g *core.Tensor) {
	gradient := func(z *core.Tensor, t dtype.Type) *core.Tensor {
		var totals *tensor.Tensor
		z = l.placed(z)
		sum, totals = l.sum(z)
		return l.gradient(z, totals, t)
	}
	if z := p.Maker.Make(l.op, x); p.Plain() {
		g = gradient(z, x.Type)
	} else {
		g = cast(n.Pullback(z, p.Finish, func(z *core.Tensor) *core.Tensor { return gradient(z, dtype.F32) }), x.Type)
	}
	return sum, g
}

// chunks cuts so many rows evenly, and alike on every rank. There is always one.
func (l *Linear) chunks(rows, most int) []core.Range {
	const tile = 128 // rows that suit every kernel
	logits := 1 << 27
	if mesh.Device(l.rank.Kind) == mesh.CPU {
		logits = 1 << 25
	}
	most = min(cmp.Or(most, max(logits/(l.packed.size/l.rank.Size(l.packed.axis)+1)/tile, 1)*tile), max(rows, 1))
	unit := 1
	if most%tile == 0 {
		unit = tile
	}
	return core.SplitRanges(rows, unit, max((rows+most-1)/most, 1))
}
