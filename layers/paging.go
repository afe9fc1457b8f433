package layers

import (
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
)

// A pageMap is how one layer finds the pages of a batch's sequences.
type pageMap struct {
	pages  int          // that the layer's keys are kept in
	table  *core.Tensor // nil with no cache, and until [Batch.paged]
	stride int          // of the table

	// A batch with a run that is longer than a layer's ring is staged: the layer works on
	// pages of the moment, which start as copies of those that the runs can see. The
	// cache then keeps only the last. So a chunk's pages are held for one layer at a time.
	staged, cached *core.Tensor
	kept           []int32 // pairs of a cached page and a staged one
}

// A span is the positions of one of a batch's runs.
type span struct {
	*Sequence
	from, to int
}

// sees is the pages of its sequence that the run reads or writes.
func (r span) sees(window int) core.Range {
	return core.Range{Start: max(r.from+1-window, 0) / device.PageTokens, End: device.PagesFor(r.to)}
}

// paged is the batch as a slot's layer sees it, and that layer's pages, which are nil if
// there is no cache. Call [Batch.keep] on it once the batch's keys are in them.
func (b *Batch) paged(op string, slot *Slot, keys core.Spec) (*Batch, *core.Tensor) {
	if b.cache == nil {
		return b, nil
	}
	if slices.ContainsFunc(b.spans, func(r span) bool { return r.cache == nil }) {
		core.PanicMisuse("%s: a sequence of the batch has been freed", op)
	}
	p, view := b.cache.pool(op, slot.window), *b
	view.pageMap = pageMap{pages: p.Pages, table: p.table, stride: p.table.Shape[1]}
	pages := p.storage(op, slot, slot.spec(keys, &view))
	if slot.window == 0 || len(b.spans) == 0 {
		return &view, pages
	}
	b.rank.EachRun(func() { b.advance(op, slot, p.Ring) })
	if !slices.ContainsFunc(b.spans, func(r span) bool { return r.sees(slot.window).Len() > p.Ring }) {
		return &view, pages
	}
	view.stage(op, p, slot.window, pages)
	return &view, view.staged
}

// advance refuses runs whose past the slot's rings no longer hold.
func (b *Batch) advance(op string, slot *Slot, ring int) {
	for _, r := range b.spans {
		if stored := r.stored[slot]; r.from > 0 && r.sees(slot.window).Start < device.PagesFor(stored)-ring {
			core.PanicMisuse("%s: the batch starts at position %d, but the layer has gone on to %d, and keeps only its window of %d: run each batch once, in order",
				op, r.from, stored, slot.window)
		}
		r.stored[slot] = r.to
	}
}

// stage lays the pages that the runs see end to end. The table has a stride of 1, so a
// sequence is known by where its first page would be, and a shift keeps that from being negative.
func (b *Batch) stage(op string, p *pool, window int, cached *core.Tensor) {
	shift := 0
	for _, r := range b.spans {
		shift = max(shift, r.sees(window).Start)
	}
	table, owners := array{host: make([]int32, shift)}, array{host: slices.Clone(b.owners.host)}
	var seen []int32
	token := 0
	for _, r := range b.spans {
		pages := r.sees(window)
		for range r.to - r.from {
			owners.host[token] = int32(len(table.host) - pages.Start)
			token++
		}
		for i := pages.Start; i < pages.End; i++ {
			staged := len(table.host) - shift
			table.add(staged)
			if i < device.PagesFor(r.from) {
				seen = append(seen, int32(staged), p.Page(r.pages, i))
			}
			if i >= max(r.from/device.PageTokens, pages.End-p.Ring) {
				b.kept = append(b.kept, p.Page(r.pages, i), int32(staged))
			}
		}
	}
	table.upload(b.rank)
	owners.upload(b.rank)
	b.owners, b.table, b.stride, b.pages, b.cached = owners, table.tensor, 1, len(table.host)-shift, cached
	b.staged = b.copyPages(op, nil, cached, seen)
}

// keep brings the cache up to date, if the batch is staged.
func (b *Batch) keep(op string) {
	if b.staged != nil {
		b.copyPages(op, b.cached, b.staged, b.kept)
	}
}

// needs reports whether a tensor is one by which the batch finds its pages.
func (b *Batch) needs(t *core.Tensor) bool { return t == b.table || t == b.owners.tensor }

// copyPages makes the batch's staged pages if dst is nil.
func (b *Batch) copyPages(op string, dst, src *core.Tensor, pairs []int32) *core.Tensor {
	list := array{host: pairs}
	list.upload(b.rank)
	defer list.tensor.Free()
	return core.Apply(op, pageCopy{b.pages}, src, dst, list.tensor)
}

// pageCopy's inputs are the source, the destination, and the pairs of their pages. With no
// destination, its result is so many new pages.
type pageCopy struct{ pages int }

func (pageCopy) Accepts(int) core.Form { return core.AnyPlain | core.Absent }

func (c pageCopy) Infer(s *core.Signature) {
	if src, dst := s.In[0], s.In[1]; dst == nil {
		s.Result(src.Like(core.Resized(src.Shape, 0, c.pages), src.Layout))
	} else {
		s.Into(1, dst.Spec)
	}
}

func (pageCopy) Emit(e *core.Emitter) {
	e.Queue(&device.CopyPages{Dst: e.Ptr(e.Out[0]), Src: e.Ptr(e.In[0]), Pairs: e.Ptr(e.In[2]), Count: e.In[2].Count() / 2, PageBytes: pageBytes(e.In[0])})
}
