package paging

import (
	"cmp"

	"github.com/weft/weft/internal/device"
)

// Memory is a pool's pages on a device, and the table by which kernels find them.
type Memory interface {
	// Copy gives one page the contents of another, in every layer.
	Copy(dst, src int32)
	// List says where a row keeps the pages of its tokens, from the first on.
	List(row int32, first int, pages []int32)
}

// A Pool deals out the pages of those layers of a cache that keep equally many of a
// sequence. A page is written only by a sequence that holds it alone.
//
// A sequence's pages are a ring: once it has them all, each new page of its tokens takes
// the place of the oldest, which has left the window. No kernel looks up a page that lies
// wholly before a run's first window, so the table's entries for those are left as they are.
type Pool struct {
	Pages, Ring int
	Memory      Memory // or nil

	index, window int     // the widest of its layers'
	counts        []count // of the pages that have ever been taken, which are the lowest
	free          []int32
	active        int     // pages with an active holder
	entries       []int32 // on their way to the table
}

// A count is the sequences that hold a page, and those of them that have a row.
type count struct{ holders, active int32 }

// A holding is a sequence's pages in one pool.
type holding struct {
	ring  []int32 // with noPage in the gaps
	first int     // no earlier page of its tokens is there, even if the ring is long enough
}

const noPage = -1

func (l *Ledger) newPool(window int, memory Memory) *Pool {
	return &Pool{Pages: l.Pages(window, l.size), Ring: l.Ring(window), Memory: memory, index: len(l.pools), window: cmp.Or(window, l.Context)}
}

// Page is where a sequence keeps the ith page of its tokens.
func (p *Pool) Page(s *Sequence, i int) int32 {
	if ring := s.held[p.index].ring; i%p.Ring < len(ring) {
		return ring[i%p.Ring]
	}
	return noPage
}

// Touched is how many of the pages, from the lowest, have ever been taken.
func (p *Pool) Touched() int { return len(p.counts) }

func (p *Pool) used() int { return len(p.counts) - len(p.free) }

func (p *Pool) take() (page int32) {
	if last := len(p.free) - 1; last >= 0 {
		page, p.free = p.free[last], p.free[:last]
		return page
	}
	p.counts = append(p.counts, count{})
	return int32(len(p.counts) - 1)
}

// hold adds one to a page's holders, or takes one away.
func (p *Pool) hold(s *Sequence, page, by int32) {
	if page == noPage {
		return
	}
	if s.Row != noRow {
		p.activate(page, by)
	}
	if p.counts[page].holders += by; p.counts[page].holders == 0 {
		p.free = append(p.free, page)
	}
}

func (p *Pool) activate(page, by int32) {
	c := &p.counts[page]
	p.active += int(min(c.active+by, 1) - min(c.active, 1))
	c.active += by
}

// sees is the first page that the token at a position attends to.
func (p *Pool) sees(position int) int { return max(position+1-p.window, 0) / device.PageTokens }

// first is the first page of its tokens that a sequence still has.
func (p *Pool) first(s *Sequence) int {
	return max(s.held[p.index].first, device.PagesFor(s.Length)-p.Ring)
}

// writes is the pages of its tokens that a sequence writes between two lengths, up to one
// turn of the ring.
func (p *Pool) writes(from, to int) (first, end int) {
	if first = from / device.PageTokens; from >= to {
		return first, first
	}
	return first, min(device.PagesFor(to), first+p.Ring)
}

func (p *Pool) alone(page int32) bool { return page != noPage && p.counts[page].holders == 1 }

// own gives a sequence to itself the pages that it writes between two lengths. It returns
// the first page of its tokens that has moved.
func (p *Pool) own(s *Sequence, from, to int) (moved int) {
	h, moved := &s.held[p.index], device.PagesFor(to)
	for i, end := p.writes(from, to); i < end; i++ {
		old := p.Page(s, i)
		if p.alone(old) {
			continue
		}
		page := p.take()
		for len(h.ring) <= i%p.Ring {
			h.ring = append(h.ring, noPage)
		}
		h.ring[i%p.Ring], moved = page, min(moved, i)
		p.hold(s, page, 1)
		if old == noPage {
			continue
		}
		// The old page has the start of this one, or else the page that was a turn earlier.
		contents := i
		if i*device.PageTokens >= from {
			contents -= p.Ring
		}
		if contents < p.sees(from-s.ledger.Rewind) {
			h.first = max(h.first, contents+1)
		} else if moved = min(moved, contents); p.Memory != nil {
			p.Memory.Copy(page, old)
		}
		p.hold(s, old, -1)
	}
	return moved
}

// list writes a sequence's row of the table, from a page of its tokens up to a length.
func (p *Pool) list(s *Sequence, first, length int) {
	first = max(first, s.held[p.index].first)
	if p.Memory == nil || s.Row == noRow || first >= device.PagesFor(length) {
		return
	}
	p.entries = p.entries[:0]
	for i := first; i < device.PagesFor(length); i++ {
		p.entries = append(p.entries, p.Page(s, i))
	}
	p.Memory.List(s.Row, first, p.entries)
}

// cut lets go of the pages that hold none of a sequence's tokens before a length.
func (p *Pool) cut(s *Sequence, length int) {
	h, end := &s.held[p.index], device.PagesFor(length)
	h.first = min(p.first(s), end)
	for slot := len(h.ring) - 1; slot >= 0; slot-- {
		// The slot's last page before the end.
		if i := end - 1 - (end-1-slot)%p.Ring; slot >= end || i < h.first {
			p.hold(s, h.ring[slot], -1)
			h.ring[slot] = noPage
		}
	}
	h.ring = h.ring[:min(len(h.ring), end)]
}
