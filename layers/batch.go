package layers

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/paging"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Entry is the tokens that a batch adds to one sequence.
type Entry struct {
	Sequence *Sequence // nil for [NewBatch]
	IDs      []int
	// Outputs is how many of the last of them need logits.
	Outputs int
	// Prompt is the length of the sequence's prompt, or 0 if these ids end it.
	// A rotation that depends on the length takes it to be max(Prompt, p+1)
	// for the token at position p, however the tokens are spread over batches.
	Prompt int
	// Adapter is which of an [AdapterSet] the tokens take, or 0 for none.
	Adapter int
}

// Batch is the tokens of several sequences, packed one after another with no
// padding between. Its memory belongs to the scope that it was made in.
type Batch struct {
	rank   *core.Rank
	cache  *Cache // or nil
	spans  []span // none in a decode batch
	bounds device.Batch
	decode bool
	pageMap

	ids, positions, starts, outputs array
	// owners is each token's sequence, then its prompt's length, then the sequence's, and then its adapter.
	// As one array they cost a step one upload.
	owners array

	onOutputs func(*core.Tensor) // or nil
}

// An array is int32s on the host and on the device.
type array struct {
	host   []int32
	tensor *core.Tensor
}

func (a *array) add(v int) { a.host = append(a.host, int32(v)) }

func (a *array) upload(r *core.Rank) {
	if a.tensor == nil {
		a.tensor = r.New(core.Spec{Type: dtype.I32, Shape: []int{len(a.host)}})
	}
	core.Check("layers.Batch", a.tensor)
	a.tensor.Upload(0, core.Bytes(a.host))
}

// Batch appends tokens to their sequences, each of which appears once.
func (c *Cache) Batch(entries ...Entry) *Batch {
	return (&Batch{rank: c.rank, cache: c}).fill(entries)
}

// NewBatch packs whole sequences that no cache will remember, as an encoder or a training
// step takes them. They may have any lengths, up to 2^24 tokens in all.
func NewBatch(r *mesh.Rank, entries ...Entry) *Batch {
	b, entries, tokens := &Batch{rank: core.Inside(r)}, slices.Clone(entries), 0
	for i, e := range entries {
		if tokens += len(e.IDs); e.Sequence != nil || tokens > maxContext {
			core.PanicMisuse("layers.NewBatch: takes at most 2^24 tokens, and no Sequence: for those call Cache.Batch")
		}
		// With no page table, a sequence is known by its first page.
		entries[i].Sequence = &Sequence{pages: &paging.Sequence{Row: int32(b.pages), Capacity: len(e.IDs)}}
		b.pages, b.bounds.Packed = b.pages+device.PagesFor(len(e.IDs)), append(b.bounds.Packed, len(e.IDs))
	}
	return b.fill(entries)
}

func (b *Batch) fill(entries []Entry) *Batch {
	b.pack(entries)
	for run, e := range entries {
		b.bounds.Note(run, e.Sequence.Len()-len(e.IDs), len(e.IDs))
		b.spans = append(b.spans, span{e.Sequence, e.Sequence.Len() - len(e.IDs), e.Sequence.Len()})
		b.bounds.MaxRun = max(b.bounds.MaxRun, len(e.IDs))
		b.bounds.MaxContext = max(b.bounds.MaxContext, e.Sequence.Len())
		for i := range e.Outputs {
			b.outputs.add(b.bounds.Tokens + len(e.IDs) - e.Outputs + i)
		}
		b.starts.add(b.bounds.Tokens)
		b.bounds.Tokens += len(e.IDs)
	}
	return b.finish()
}

// DecodeBatch is a batch for [tensor.Capture]: one token, with its logits, for
// each of up to size sequences. [Batch.Set] fills it before each replay.
func (c *Cache) DecodeBatch(size int) *Batch {
	if size < 1 {
		core.PanicMisuse("layers.Batch: a decode batch needs a size of at least 1, not %d", size)
	}
	b := &Batch{rank: c.rank, cache: c, decode: true, bounds: device.Batch{Tokens: size, MaxRun: 1, MaxContext: c.ledger.Context}}
	b.pack(nil)
	for row := range size {
		b.starts.add(row)
	}
	return b.finish()
}

func (b *Batch) finish() *Batch {
	b.bounds.Runs = len(b.starts.host)
	b.starts.add(b.bounds.Tokens)
	b.starts.upload(b.rank)
	b.outputs.upload(b.rank)
	return b
}

// Set refills a decode batch. Entry i is row i, and has one id. Rows left over
// are padding, whose results mean nothing.
func (b *Batch) Set(entries ...Entry) {
	if !b.decode || len(entries) > b.bounds.Tokens || slices.ContainsFunc(entries, func(e Entry) bool { return len(e.IDs) != 1 }) {
		core.PanicMisuse("layers.Batch: Set takes a DecodeBatch and, for no more sequences than its size, one id each")
	}
	b.pack(entries)
}

// pack uploads what is known of each token, and lengthens the sequences.
func (b *Batch) pack(entries []Entry) {
	r := b.rank
	r.RequireEager("making or filling a batch")
	arrays := [...]*array{&b.ids, &b.positions, &b.owners}
	for _, a := range arrays {
		a.host = a.host[:0]
	}
	if b.cache != nil {
		b.cache.batches++
	}
	for _, e := range entries {
		b.check(e)
		for _, id := range e.IDs {
			b.ids.add(id)
			b.positions.add(e.Sequence.Len())
			b.owners.add(int(e.Sequence.pages.Row))
			e.Sequence.pages.Length++
		}
	}
	for len(b.ids.host) < b.bounds.Tokens {
		b.ids.add(0)
		b.positions.add(0)
		b.owners.add(-1)
	}
	tokens := len(b.ids.host)
	b.owners.host = slices.Grow(b.owners.host, 3*tokens)[:4*tokens]
	prompts, lengths, adapters, row := b.owners.host[tokens:], b.owners.host[2*tokens:], b.owners.host[3*tokens:], 0
	clear(prompts)
	for _, e := range entries {
		for range e.IDs {
			prompts[row], lengths[row] = int32(cmp.Or(e.Prompt, e.Sequence.Len())), int32(e.Sequence.Len())
			adapters[row] = int32(e.Adapter)
			row++
		}
	}
	for _, a := range arrays {
		a.upload(r)
	}
}

func (b *Batch) check(e Entry) {
	const op = "layers.Batch"
	switch s := e.Sequence; {
	case s == nil || s.cache != b.cache:
		core.PanicMisuse("%s: a sequence is nil, freed, or from another cache", op)
	case b.cache != nil && s.batch == b.cache.batches:
		core.PanicMisuse("%s: a sequence appears twice", op)
	case len(e.IDs) == 0 || e.Outputs < 0 || e.Outputs > len(e.IDs):
		core.PanicMisuse("%s: an entry needs at least one id and no more outputs than ids, not %d and %d", op, len(e.IDs), e.Outputs)
	case s.Len()+len(e.IDs) > s.pages.Capacity:
		core.PanicMisuse("%s: %d more tokens do not fit a sequence that has %d and was added with room for %d", op, len(e.IDs), s.Len(), s.pages.Capacity)
	case e.Prompt < 0 || e.Prompt > math.MaxInt32:
		core.PanicMisuse("%s: an entry's Prompt must be from 0 to 2^31−1, not %d", op, e.Prompt)
	case e.Adapter < 0 || e.Adapter > math.MaxInt32:
		core.PanicMisuse("%s: an entry's Adapter must be from 0 to 2^31−1, not %d", op, e.Adapter)
	case slices.Min(e.IDs) < 0 || slices.Max(e.IDs) > math.MaxInt32:
		core.PanicMisuse("%s: ids must be from 0 to 2^31−1", op)
	case b.cache != nil:
		s.batch = b.cache.batches
	}
}

// IDs is each token's id, as replicated int32s.
func (b *Batch) IDs() *tensor.Tensor { return handle(b.ids.tensor) }

// Positions is each token's place in its sequence, as replicated int32s.
func (b *Batch) Positions() *tensor.Tensor { return handle(b.positions.tensor) }

// manyTokens is where sharing out the rows starts to be worth a second round of
// signals.
const manyTokens = 16

// Scatters reports whether a model should shard this batch's residual by rows,
// which is sequence parallelism. It is for the Fusion.Scatter of the first norm.
//
// That suits a prompt of many tokens, and changes no bit on a mesh of one
// column. So it is false for decoding, and where the rank's defaults name a wire
// format or an algorithm that a reduce-scatter would not follow to the bit.
func (b *Batch) Scatters() bool {
	r := b.rank
	plain := r.Defaults == core.Method{} || r.Defaults == core.Method{Algorithm: core.TwoShot}
	return plain && !b.decode && b.bounds.Tokens >= manyTokens && r.Size(core.Axis0) > 1
}

// Outputs picks the rows of x whose logits were asked for, in order.
func (b *Batch) Outputs(x *tensor.Tensor) *tensor.Tensor {
	const op = "layers.Batch.Outputs"
	c := core.Inside(x)
	b.checkRows(op, c)
	core.Expect(op, core.Floats, c)
	if b.onOutputs != nil {
		b.onOutputs(c)
	}
	if b.decode {
		return handle(c.View(op, c.Shape, c.Layout))
	}
	return tensor.Gather(x, 0, handle(b.outputs.tensor))
}

// Hidden runs a network's pass, and returns what that gave to [Batch.Outputs]: the last
// hidden state of every token. If no entry has outputs, the head has nothing to compute.
// It is an error if the pass does not call Outputs exactly once.
func (b *Batch) Hidden(forward func(*Batch) *tensor.Tensor) (*tensor.Tensor, error) {
	scope := b.rank.Enter()
	var given []*core.Tensor
	b.onOutputs = func(x *core.Tensor) { given = append(given, x.Retain()) } // past the pass's own scopes
	forward(b)
	b.onOutputs = nil
	scope.Return(nil)
	for _, x := range given {
		defer x.Free()
	}
	if len(given) != 1 {
		return nil, fmt.Errorf("the network's hidden states are what it passes to Batch.Outputs, but it calls that %d times", len(given))
	}
	return handle(given[0].View("layers.Batch.Hidden", given[0].Shape, given[0].Layout)), nil
}

func (b *Batch) mustExist(op string) {
	if b == nil {
		core.PanicMisuse("%s: the batch is nil", op)
	}
}

// checkRows refuses a tensor that is not one whole row for each token.
func (b *Batch) checkRows(op string, x *core.Tensor) {
	b.mustExist(op)
	checkInput(op, b.rank, x)
	if len(x.Shape) != 2 || x.Shape[0] != b.bounds.Tokens {
		core.PanicMisuse("%s: the batch has %d tokens, but the tensor is %v", op, b.bounds.Tokens, x)
	}
	x.RequireWhole(op, 0)
}

// tensors is what a primitive that describes the batch takes as inputs.
func (b *Batch) tensors() []*core.Tensor {
	return []*core.Tensor{b.owners.tensor, b.positions.tensor, b.starts.tensor, b.table}
}

func (b *Batch) describe(e *core.Emitter) device.Batch {
	d := b.bounds
	d.Sequences, d.Positions, d.Starts = e.Ptr(b.owners.tensor), e.Ptr(b.positions.tensor), e.Ptr(b.starts.tensor)
	d.Prompts, d.Lengths = d.Sequences.Add(dtype.I32.Bytes(d.Tokens)), d.Sequences.Add(dtype.I32.Bytes(2*d.Tokens))
	d.Table, d.TableStride = e.Ptr(b.table), b.stride
	return d
}
