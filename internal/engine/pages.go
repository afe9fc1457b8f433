package engine

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/paging"
)

// pages is the scheduler's count of the ranks' caches, and the edits that they have yet to
// repeat. They grow a sequence only when it is fed, which never takes more pages than here.
type pages struct {
	*paging.Ledger
	edits   []Edit
	serials int
	limit   int // in tokens: the config's, unless the ranks have run out of memory
	expand  func(tokens int) int
}

// A sequence is known to the ranks by its serial, once it has tokens.
type sequence struct {
	*paging.Sequence
	serial int
	freed  bool
}

// start makes a sequence that shares some tokens of another. Between steps no sequence that can be
// forked has room beyond its length, so that takes no page.
func (p *pages) start(from fork) *sequence {
	p.serials++
	if from.length == 0 {
		return &sequence{Sequence: p.Add(), serial: p.serials}
	}
	shared, _ := from.Fork(from.length)
	p.edits = append(p.edits, Edit{Serial: p.serials, From: from.serial, Length: from.length})
	return &sequence{Sequence: shared, serial: p.serials}
}

// cut leaves a sequence at least one token.
func (p *pages) cut(s *sequence, length int) {
	if length < s.Length {
		s.Truncate(length)
		p.edits = append(p.edits, Edit{Serial: s.serial, Length: length})
	}
}

func (p *pages) free(s *sequence) {
	if s.Length > 0 {
		p.edits = append(p.edits, Edit{Serial: s.serial})
	}
	s.Free()
	s.freed = true
}

// enlarge doubles the cache, or gives it so many more pages if that is more, as far as the
// limit and the ranks' memory allow. It reports whether it has any more.
func (p *pages) enlarge(pages int) bool {
	size := p.Size()
	if size >= p.limit || p.expand == nil {
		return false
	}
	wanted := min(max(2*size, size+pages*device.PageTokens), p.limit)
	if p.Expand(min(p.expand(wanted), wanted)); p.Size() < wanted {
		p.limit = p.Size()
	}
	return p.Size() > size
}

// grow finds the pages for each job's chunk, oldest first.
func (s *Scheduler) grow() {
	for i := 0; i < len(s.running); {
		j := s.running[i]
		length := j.sequence.Length + j.chunk + len(j.drafts)
		lacks, expandable := j.sequence.Lacks(length)
		switch {
		case lacks == 0:
			j.sequence.Grow(length)
			i++
		case expandable && s.pages.enlarge(lacks):
		case s.prefixes.evict(lacks):
		case len(j.drafts) > 0:
			j.drafts = nil
		case len(s.running) > 1:
			s.preempt()
		default:
			// A job alone always fits the config's limit, so the ranks once lacked the memory.
			if s.pages.limit = s.config.Cache.Tokens; !s.pages.enlarge(lacks) {
				s.running = s.running[:0]
				s.finish(j, fmt.Errorf("out of device memory: the request needs a cache of %d tokens, and there is room for %d", len(j.ids), s.pages.Size()))
			}
		}
	}
}

// preempt sends the newest job back to wait. It has to read again only what is evicted meanwhile.
func (s *Scheduler) preempt() {
	last := len(s.running) - 1
	j := s.running[last]
	s.keep(j)
	s.release(j)
	s.running, s.waiting = slices.Delete(s.running, last, last+1), slices.Insert(s.waiting, 0, j)
	s.counts.Preemptions++
}
