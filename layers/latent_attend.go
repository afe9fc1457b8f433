package layers

import (
	"math/bits"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
)

// attend takes each long run by itself in the expanded form, and those between together in
// the absorbed one. Q is tokens × heads × width, and the result is what Out takes.
func (a *LatentAttention) attend(op string, q *core.Tensor, kv *KV) (mixed *core.Tensor) {
	b, first := kv.batch, 0
	apply := func(form core.Primitive, indices *core.Tensor) {
		mixed = core.Apply(op, form, append([]*core.Tensor{q, mixed, kv.pages, a.keys.weight, a.values.weight, indices}, b.tensors()...)...)
	}
	absorbUpTo := func(end int) {
		if runs := (latentRuns{a, b, first, end}); first < end || b.bounds.Runs == 0 {
			apply(absorbed{runs}, runs.indices())
		}
		first = end + 1
	}
	for run, s := range b.spans {
		if a.expands(s.from, s.to-s.from) {
			absorbUpTo(run)
			apply(expanded{latentRuns{a, b, run, run + 1}}, nil)
		}
	}
	absorbUpTo(b.bounds.Runs)
	return mixed
}

// expands reports whether a run saves more on its scores than it takes to expand its past.
func (a *LatentAttention) expands(past, tokens int) bool {
	saved := float64(2*a.latent-a.keyDim-a.vDim) * float64(tokens) * float64(past+tokens/2)
	return !a.out.exact && tokens >= device.PageTokens && saved > device.Count(past, a.latent, a.keyDim+a.vDim)
}

// latentRuns is what the two forms' primitives share. Each fills in the result's rows for
// some neighbouring runs.
type latentRuns struct {
	*LatentAttention
	batch      *Batch
	first, end int
}

// Their inputs, before the batch's tensors.
const (
	inQueries = iota
	inMixed   // the result so far, or nil
	inLatents // the pages
	inKeys
	inValues
	inIndices // nil for the expanded form
)

func (latentRuns) Accepts(input int) core.Form {
	if input == inKeys || input == inValues {
		return core.Packed
	}
	return core.AnyPlain | core.Absent
}

func (p latentRuns) Infer(s *core.Signature) {
	q := s.In[inQueries]
	if spec := q.Like([]int{q.Shape[0], p.out.in.size}, p.out.in.columns()); s.In[inMixed] == nil {
		s.Result(spec)
	} else {
		s.Into(inMixed, spec)
	}
}

func (p latentRuns) rows() core.Range {
	starts := p.batch.starts.host
	return core.Range{Start: int(starts[p.first]), End: int(starts[p.end])}
}

// describe is the runs as a batch of their own, but for its Starts, with their queries and results.
func (p latentRuns) describe(e *core.Emitter) (b device.Batch, q, mixed heads) {
	b, rows := p.batch.describe(e), p.rows()
	b.Sequences, b.Positions = b.Sequences.Add(dtype.I32.Bytes(rows.Start)), b.Positions.Add(dtype.I32.Bytes(rows.Start))
	if b.Tokens, b.Runs = rows.Len(), p.end-p.first; !p.batch.decode {
		b.MaxRun, b.MaxContext, b.DecodeRuns, b.DecodeTokens = 0, 0, 0, 0
		for _, s := range p.batch.spans[p.first:p.end] {
			b.MaxRun, b.MaxContext = max(b.MaxRun, s.to-s.from), max(b.MaxContext, s.to)
		}
	}
	if b.Packed != nil {
		b.Packed = b.Packed[p.first:p.end]
	}
	of := func(t *core.Tensor, width int) heads {
		h := heads{e.Ptr(t), t.Type, e.In[inQueries].Local[1], width}
		h.at = h.from(rows.Start*h.count, 0).at
		return h
	}
	return b, of(e.In[inQueries], p.keyDim+p.ropeDim), of(e.Out[0], p.vDim)
}

// heads is an array of tokens × count × width on the device, from some element on.
type heads struct {
	at           device.Ptr
	typ          dtype.Type
	count, width int
}

func (h heads) from(head, column int) heads {
	h.at = h.at.Add(h.typ.Bytes(head*h.width + column))
	return h
}

// scratch is an array of h's type.
func (h heads) scratch(e *core.Emitter, tokens, count, width int) heads {
	return heads{e.Scratch(h.typ, tokens*count*width), h.typ, count, width}
}

// copyTo copies the first columns of the first heads. If h has only one head, they all get that.
func (h heads) copyTo(dst heads, tokens, count, width int) *device.Copy {
	return &device.Copy{
		Dst: dst.at, Src: h.at, Size: h.typ.Size(), Shape: [...]int{1, 1, tokens, count, width},
		DstStride: [...]int{2: dst.count * dst.width, dst.width, 1}, SrcStride: [...]int{2: h.count * h.width, min(h.count-1, 1) * h.width, 1},
	}
}

// absorbed takes the queries to the latent's space, attends there, and brings the results back.
// Its products with a matrix for each head are those of experts that every token has chosen.
type absorbed struct{ latentRuns }

// indices is the runs' starts, and then the arrays of that [device.Routing].
func (p latentRuns) indices() *core.Tensor {
	r, rows, all := p.batch.rank, p.rows(), array{}
	tokens, heads := rows.Len(), p.heads.held(r).Len()
	for _, start := range p.batch.starts.host[p.first : p.end+1] {
		all.add(int(start) - rows.Start)
	}
	for choice := range tokens * heads {
		all.add(choice % heads)
	}
	for i := range tokens * heads {
		all.add(i%tokens*heads + i/tokens)
	}
	for head := range heads + 1 {
		all.add(head * tokens)
	}
	all.upload(r)
	return all.tensor
}

func (p absorbed) Emit(e *core.Emitter) {
	b, q, mixed := p.describe(e)
	tokens, n := b.Tokens, q.count
	if tokens*n == 0 {
		return
	}
	b.Starts = e.Ptr(e.In[inIndices])
	chosen, choices := b.Starts.Add(dtype.I32.Bytes(b.Runs+1)), dtype.I32.Bytes(tokens*n)
	routing := device.Routing{Chosen: chosen, Order: chosen.Add(choices), Offsets: chosen.Add(2 * choices), Tokens: tokens, TopK: n, Experts: n}
	byHead := func(dst, x heads, weights device.Stack) {
		op := device.Linear{Dst: dst.at, X: x.at, W: weights.First, Type: x.typ, DstType: x.typ, Rows: tokens * n}
		e.Queue(&device.ExpertLinear{Linear: op, Routing: routing, Stride: weights.Stride, Fanout: 1})
	}

	plain, latent, whole := q.scratch(e, tokens, n, p.keyDim), q.scratch(e, tokens, n, p.latent), q.scratch(e, tokens, n, p.latent+p.ropeDim)
	e.Queue(q.copyTo(plain, tokens, n, p.keyDim))
	byHead(latent, plain, e.Stack(e.In[inKeys]))
	e.Queue(latent.copyTo(whole, tokens, n, p.latent))
	e.Queue(q.from(0, p.keyDim).copyTo(whole.from(0, p.latent), tokens, n, p.ropeDim))
	e.Queue(&device.Attend{Dst: latent.at, Q: whole.at, Heads: n, Group: n, Scale: p.scale, Pages: p.slot.describe(e, e.In[inLatents]), Batch: b})
	byHead(mixed, latent, e.Stack(e.In[inValues]))
}

// expanded makes ordinary pages of one run's whole sequence, and attends to those. To bound its
// memory it takes a few heads at a time, and expands so many tokens at a time.
type expanded struct{ latentRuns }

const expandedTokens = 1024

// headsAtOnce is how many of n heads to take, if the pages of each have so many bytes. A GPU
// needs several to have work for all of its multiprocessors.
func headsAtOnce(r *core.Rank, n, bytes int) int {
	room := 512 << 20
	if mesh.Device(r.Kind) == mesh.CPU {
		room = 8 << 20
	}
	passes := (n-1)/min(max(room/bytes, 1), 32) + 1
	return (n-1)/passes + 1
}

func (p expanded) Emit(e *core.Emitter) {
	b, q, mixed := p.describe(e)
	if q.count == 0 {
		return
	}
	counting := func(n, first, step int) device.Ptr {
		at := e.Scratch(dtype.I32, n)
		e.Queue(&device.Generate{Dst: at, Type: dtype.I32, Shape: []int{n}, Stride: []int{step}, First: first})
		return at
	}
	length, block, width := b.MaxContext, min(b.MaxContext, expandedTokens), p.keyDim+p.ropeDim
	naturals := counting(max(length, p.latent, p.vDim), 0, 1)
	cached := device.Batch{Sequences: counting(block, int(p.batch.owners.host[p.rows().Start]), 0), Table: b.Table, TableStride: b.TableStride}
	b.Sequences, b.Starts, b.Table = counting(max(block, b.Tokens), 0, 0), counting(2, 0, b.Tokens), 0

	// As a power of two it is the same for many chunks of a prompt, which so reuse their memory.
	room := 1 << bits.Len(uint(length-1))
	most := headsAtOnce(e.Rank, q.count, q.typ.Bytes(room*(width+p.vDim)))
	scratch := func(tokens, width int) heads { return q.scratch(e, tokens, most, width) }
	pages := device.Pages{Data: scratch(room, width+p.vDim).at, Type: q.typ, KeyWidth: width, ValueWidth: p.vDim}
	rows, latents := q.scratch(e, block, 1, p.latent+p.ropeDim), q.scratch(e, block, 1, p.latent)
	keyWeights, valueWeights, one := scratch(p.latent, p.keyDim), scratch(p.latent, p.vDim), q.scratch(e, p.latent, 1, p.keyDim)
	plain, keys, values := scratch(block, p.keyDim), scratch(block, width), scratch(block, p.vDim)
	queries, results := scratch(b.Tokens, width), scratch(b.Tokens, p.vDim)
	widen := func(dst heads, m device.Matrix) {
		e.Queue(&device.Embed{Dst: dst.at, IDs: naturals, Table: m, Type: q.typ, Count: m.Rows, Vocabulary: m.Rows})
	}

	for first := 0; first < q.count; first += most {
		n := min(most, q.count-first)
		pages.Heads, keyWeights.count, plain.count, keys.count, queries.count, results.count = n, n, n, n, n, n
		for head := range n {
			widen(one, e.Stack(e.In[inKeys]).At(first+head))
			e.Queue(one.copyTo(keyWeights.from(head, 0), p.latent, 1, p.keyDim))
			widen(valueWeights.from(head*p.latent, 0), e.Stack(e.In[inValues]).At(first+head))
		}
		for start := 0; start < length; start += block {
			tokens := min(block, length-start)
			cached.Tokens, cached.Positions = tokens, naturals.Add(dtype.I32.Bytes(start))
			e.Queue(&device.Load{K: rows.at, Pages: p.slot.describe(e, e.In[inLatents]), Batch: cached})
			e.Queue(rows.copyTo(latents, tokens, 1, p.latent))
			e.Queue(&device.MatMul{Dst: plain.at, A: latents.at, B: keyWeights.at, Type: q.typ, Batch: 1, M: tokens, N: n * p.keyDim, K: p.latent})
			e.Queue(&device.MatMul{Dst: values.at, A: latents.at, B: valueWeights.at, Type: q.typ, Batch: 1, M: tokens, N: n * p.vDim, K: p.latent, TransposedB: true})
			e.Queue(plain.copyTo(keys, tokens, n, p.keyDim))
			e.Queue(rows.from(0, p.latent).copyTo(keys.from(0, p.keyDim), tokens, n, p.ropeDim))
			e.Queue(&device.Store{K: keys.at, V: values.at, Pages: pages, Batch: device.Batch{Sequences: b.Sequences, Positions: cached.Positions, Tokens: tokens}})
		}
		e.Queue(q.from(first, 0).copyTo(queries, b.Tokens, n, width))
		e.Queue(&device.Attend{Dst: results.at, Q: queries.at, Heads: n, Group: 1, Scale: p.scale, Pages: pages, Batch: b})
		e.Queue(results.copyTo(mixed.from(first, 0), b.Tokens, n, p.vDim))
	}
}
