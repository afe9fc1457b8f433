package device

import (
	"cmp"

	"github.com/weft/weft/dtype"
)

// PageTokens is the number of tokens in one page of a KV cache.
const PageTokens = 32

// PagesFor is the pages that hold so many tokens.
func PagesFor(tokens int) int { return (tokens + PageTokens - 1) / PageTokens }

// MaxHeadDim is the width of the widest head of an [Attention], and MaxWidth that of
// the widest in its parts.
const (
	MaxHeadDim = 256
	MaxWidth   = 1024
)

// Pages is one layer's keys and values. A page is PageTokens × Heads × Width elements, in
// a layout that only the device knows. Positions that were never stored hold anything,
// NaN too.
type Pages struct {
	Data                        Ptr
	Type                        dtype.Type
	Heads, KeyWidth, ValueWidth int // both widths are at least 1 if there is a head
	// Latent pages hold only keys, whose first ValueWidth columns are the values.
	Latent bool
}

// Width is the elements that one head of one token takes.
func (p *Pages) Width() int {
	if p.Latent {
		return p.KeyWidth
	}
	return p.KeyWidth + p.ValueWidth
}

// Store puts each token's keys and values at its position.
type Store struct {
	K, V  Ptr // Tokens × Heads × the width of each. Latent pages take no V.
	Pages Pages
	Batch Batch
}

// Name implements [Op].
func (*Store) Name() string { return "cache store" }

// Work implements [Op].
func (op *Store) Work() Work {
	p := &op.Pages
	return Work{VectorType: p.Type, Bytes: Count(2, op.Batch.Tokens, p.Heads, p.Width(), p.Type.Size())}
}

// Load is the inverse of a [Store], for the keys alone. It leaves the rows of padding as they are.
type Load struct {
	K     Ptr // Tokens × Heads × KeyWidth
	Pages Pages
	Batch Batch
}

// Name implements [Op].
func (*Load) Name() string { return "cache load" }

// Work implements [Op].
func (op *Load) Work() Work {
	p := &op.Pages
	return Work{VectorType: p.Type, Bytes: Count(2, op.Batch.Tokens, p.Heads, p.KeyWidth, p.Type.Size())}
}

// Attend is grouped-query attention over pages. Each query sees its sequence's positions
// up to its own. A back end may round the attention weights to the pages' type, which is
// also that of Q and Dst.
type Attend struct {
	Dst       Ptr // Tokens × Heads × ValueWidth
	LogSumExp Ptr // Tokens × Heads float32s, or zero: log Σ exp(score) over what a query sees
	Q         Ptr // Tokens × Heads × KeyWidth

	// Query head h uses head (Phase+h) / Group of the pages: a rank's first head may fall
	// in the middle of a group, and the pages may hold heads that no query uses.
	Heads, Group, Phase int

	Scale     float32 // of q·k
	SoftCap   float32 // if not 0, a score s becomes SoftCap·tanh(s/SoftCap)
	Window    int     // if not 0, a query sees only positions less than this far from its own
	NonCausal bool    // it sees on to the end of its run
	// Sinks, unless zero, is a float32 for each head: one more score in its softmax, which
	// has no value. It is not scaled or capped, and is no part of LogSumExp.
	Sinks Ptr

	Pages Pages
	Batch Batch
}

// Name implements [Op].
func (*Attend) Name() string { return "attention" }

// Work implements [Op].
func (op *Attend) Work() Work { return op.Batch.work(op.WorkOf) }

// KVHeads is how many of the pages' heads the queries use.
func (op *Attend) KVHeads() int {
	if op.Heads == 0 {
		return 0
	}
	return min((op.Phase+op.Heads-1)/op.Group-op.Phase/op.Group+1, op.Pages.Heads)
}

// WorkOf is the work on one run, whatever the op's own batch.
func (op *Attend) WorkOf(r Run) Work {
	// pairs is how many keys the first n queries of a sequence see between them, if causal.
	pairs := func(n int) float64 {
		growing := min(n, cmp.Or(op.Window, n))
		return Count(growing, growing+1)/2 + Count(n-growing, growing)
	}
	p, end := &op.Pages, r.Past+r.Tokens
	seen := pairs(end) - pairs(r.Past)
	if op.NonCausal {
		seen += pairs(r.Tokens) - float64(r.Tokens)
	}
	scores, keys := Count(r.Sequences, op.Heads)*seen, min(r.Past, cmp.Or(op.Window, end)-1)+r.Tokens
	widths := p.KeyWidth + p.ValueWidth
	return Work{
		Matrix: 2 * scores * float64(widths), MatrixType: p.Type, Vector: SoftmaxOps * scores, VectorType: dtype.F32,
		Bytes: Count(r.Sequences, r.Tokens*op.Heads*widths+keys*op.KVHeads()*p.Width(), p.Type.Size()),
	}
}

// Attention is the usual layer's steps as one op. For every token it norms Q and K,
// rotates them as a [Rope] from column 0 does, and does a [Store] of K and V. Then it is
// the op that [Attention.Attend] describes. A back end may round Q and K to Type.
type Attention struct {
	Dst  Ptr // Tokens × Heads × HeadDim
	QKV  Ptr // Tokens × (Heads + 2·KVHeads) × HeadDim; the op may overwrite it
	Type dtype.Type

	LogSumExp Ptr // as in Attend

	// HeadDim is even. The rest are as in Attend.
	Heads, KVHeads, HeadDim int
	Group, Phase            int
	Scale, SoftCap          float32
	Window                  int
	NonCausal               bool
	Sinks                   Ptr

	// QNorm and KNorm are the float32 weights of an RMSNorm over each head, or
	// both zero. NormOffset is added to them.
	QNorm, KNorm        Ptr
	NormEps, NormOffset float32
	// Squares, if present, has each norm span all the heads of a layer, with weights for
	// each of the op's own.
	Squares HeadSquares

	// Frequencies is zero for no rotation. The last Unrotated columns of a head, an even
	// number, have none.
	Frequencies Ptr
	Unrotated   int
	RopeScale   float32
	Dynamic     DynamicRope

	Cache Ptr // the Data of its Pages
	Batch Batch
}

// HeadSquares is the sum of squares of every head of a layer, on any rank.
type HeadSquares struct {
	Sums Ptr // Tokens × Width float64s, or zero
	// Columns is Heads + KVHeads int32s: where in a row each of the layer's query heads is,
	// and then each of its key heads. They are added in an order that depends on nothing else.
	Columns               Ptr
	Width, Heads, KVHeads int
}

// Rotation has no pairs if there is none.
func (op *Attention) Rotation() Rotation {
	if op.Frequencies == 0 {
		return Rotation{}
	}
	return Rotation{op.Frequencies, (op.HeadDim - op.Unrotated) / 2, op.RopeScale, op.Dynamic}
}

// Attend is the op's last step, but for where the queries are.
func (op *Attention) Attend() Attend {
	return Attend{
		Dst: op.Dst, Heads: op.Heads, Group: op.Group, Phase: op.Phase, Scale: op.Scale, SoftCap: op.SoftCap, Window: op.Window,
		NonCausal: op.NonCausal, Sinks: op.Sinks, LogSumExp: op.LogSumExp,
		Pages: Pages{Data: op.Cache, Type: op.Type, Heads: op.KVHeads, KeyWidth: op.HeadDim, ValueWidth: op.HeadDim}, Batch: op.Batch,
	}
}

// Name implements [Op].
func (*Attention) Name() string { return "attention" }

// Work implements [Op].
func (op *Attention) Work() Work { return op.Batch.work(op.WorkOf) }

// WorkOf is the work on one run, whatever the op's own batch.
func (op *Attention) WorkOf(r Run) Work {
	attend := op.Attend()
	w := attend.WorkOf(r)
	w.Bytes += Count(r.Sequences, r.Tokens, op.KVHeads, attend.Pages.Width(), op.Type.Size()) // K and V are written too
	return w
}
