package paging

import (
	"slices"

	"github.com/weft/weft/internal/device"
)

// A Sequence holds pages in each pool of a ledger. Those that it writes between its Length
// and its Capacity are its alone.
type Sequence struct {
	// Length is for its owner to raise, as far as Capacity, when it stores tokens.
	Length, Capacity int
	// Row is its row of the tables, which it takes when it first grows.
	Row int32

	ledger *Ledger
	held   []holding // by pool
}

const noRow = -1

// HasRow reports whether it has ever grown.
func (s *Sequence) HasRow() bool { return s.Row != noRow }

// Lacks is the most pages that any pool is short of, for the sequence to grow to a length.
// Expandable says that a larger cache would give that pool more.
func (s *Sequence) Lacks(length int) (pages int, expandable bool) {
	for _, p := range s.ledger.pools {
		short := p.used() - p.Pages
		for i, end := p.writes(s.Length, length); i < end; i++ {
			if !p.alone(p.Page(s, i)) {
				short++
			}
		}
		if short > pages {
			pages, expandable = short, p.Pages < s.ledger.Pages(p.window, s.ledger.Tokens)
		}
	}
	return pages, expandable
}

// Grow sets aside room for it to reach a length. It must lack no page, and have or find a row.
func (s *Sequence) Grow(length int) {
	if length <= s.Capacity {
		return
	}
	l, listed := s.ledger, device.PagesFor(s.Capacity)
	if last := len(l.freeRows) - 1; s.Row == noRow {
		s.Row, l.freeRows, listed = l.freeRows[last], l.freeRows[:last], 0
		for _, p := range l.pools {
			for _, page := range s.held[p.index].ring {
				if page != noPage {
					p.activate(page, 1)
				}
			}
		}
	}
	s.claim(length, listed)
}

// claim makes the room up to a length its own. The table has so many of its pages.
func (s *Sequence) claim(length, listed int) {
	for _, p := range s.ledger.pools {
		p.list(s, min(p.own(s, s.Length, length), listed), length)
	}
	s.Capacity = length
}

// Reaches reports whether it can go on from a length: no window has let go of what the
// token there would see.
func (s *Sequence) Reaches(length int) bool {
	return length == 0 || length > 0 && length <= s.Length &&
		!slices.ContainsFunc(s.ledger.pools, func(p *Pool) bool { return p.sees(length) < p.first(s) })
}

// Truncate cuts it back to a length that it reaches, and gives up its room.
func (s *Sequence) Truncate(length int) {
	for _, p := range s.ledger.pools {
		p.cut(s, length)
	}
	s.Length, s.Capacity = length, length
}

// Fork starts a sequence that shares its tokens up to a length that it reaches. That takes
// no page, unless this one has room that it must keep its own; ok is false if there is none.
func (s *Sequence) Fork(length int) (fork *Sequence, ok bool) {
	fork = s.ledger.Add()
	for _, p := range s.ledger.pools {
		h := s.held[p.index]
		fork.held[p.index] = holding{slices.Clone(h.ring), h.first}
		for _, page := range h.ring {
			p.hold(fork, page, 1)
		}
	}
	fork.Length = s.Length
	fork.Truncate(length)
	if pages, _ := s.Lacks(s.Capacity); pages > 0 {
		fork.Free()
		return nil, false
	}
	s.claim(s.Capacity, device.PagesFor(s.Capacity))
	return fork, true
}

// Free gives up its pages and its row.
func (s *Sequence) Free() {
	s.Truncate(0)
	if s.Row != noRow {
		s.ledger.freeRows, s.Row = append(s.ledger.freeRows, s.Row), noRow
	}
	delete(s.ledger.sequences, s)
}

// Busy is how many whole pages of its first tokens are among the ledger's [Ledger.Active] ones.
func (s *Sequence) Busy(length int) (pages int) {
	p := s.ledger.widest()
	for i := p.first(s); i < length/device.PageTokens; i++ {
		pages += int(min(p.counts[p.Page(s, i)].active, 1))
	}
	return pages
}
