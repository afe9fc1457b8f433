package layers

import (
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/paging"
)

// Sequence is one sequence in a cache.
type Sequence struct {
	cache  *Cache // nil once freed
	pages  *paging.Sequence
	batch  int           // the last of its cache's that it was in
	stored map[*Slot]int // in each layer with a window, as far as batches other than decoding went
}

// Add starts an empty sequence, and sets aside room for it to reach a length.
// The length must fit; see [Cache.Fits].
func (c *Cache) Add(length int) *Sequence {
	c.rank.RequireEager("adding a sequence to a cache")
	if !c.Fits(length) {
		c.panicFull(length)
	}
	s := &Sequence{cache: c, pages: c.ledger.Add(), stored: map[*Slot]int{}}
	s.Grow(length)
	return s
}

// live is the cache of a sequence that is about to be changed.
func (s *Sequence) live(change string) *Cache {
	if s.cache == nil {
		core.PanicMisuse("layers.Cache: a sequence cannot %s once it is freed", change)
	}
	s.cache.rank.RequireEager("changing a sequence")
	return s.cache
}

// CanGrow reports whether the cache has the room for [Sequence.Grow].
func (s *Sequence) CanGrow(length int) bool {
	if s.cache == nil || length > s.cache.ledger.Context {
		return false
	}
	lacks, _ := s.pages.Lacks(length)
	return length <= s.pages.Capacity || lacks == 0 && (s.pages.HasRow() || s.cache.ledger.FreeRows() > 0)
}

// Grow sets aside room for the sequence to reach a length, if it has less. It copies any
// shared page that it would write. The cache must have that room; see [Sequence.CanGrow].
func (s *Sequence) Grow(length int) {
	if c := s.live("grow"); !s.CanGrow(length) {
		c.panicFull(length)
	}
	s.pages.Grow(length)
}

// Len is the number of tokens that batches have added to the sequence.
func (s *Sequence) Len() int { return s.pages.Length }

// Reaches reports whether the sequence can be forked or truncated at a length. It can at any
// up to its own, unless a layer's window has let go of what the next token would see there;
// see [CacheConfig.Rewind].
func (s *Sequence) Reaches(length int) bool { return s.cache != nil && s.pages.Reaches(length) }

func (s *Sequence) mustReach(length int) {
	if length < 0 || length > s.Len() {
		core.PanicMisuse("layers.Cache: a sequence of %d tokens cannot be cut at %d", s.Len(), length)
	} else if !s.Reaches(length) {
		core.PanicMisuse("layers.Cache: a sequence of %d tokens cannot be cut at %d, as a layer keeps only its window: set CacheConfig.Rewind", s.Len(), length)
	}
}

// Fork starts a sequence that shares the pages of this one's first tokens, whose batches must
// have run. The fork has no room for more, and is none of the cache's Sequences, until it grows.
// So any number can be kept, to be forked in their turn.
//
// If this one has room left in a page that it now shares, it takes a copy of that page.
func (s *Sequence) Fork(length int) *Sequence {
	c := s.live("be forked")
	s.mustReach(length)
	fork, ok := s.pages.Fork(length)
	if !ok {
		c.panicFull(s.pages.Capacity)
	}
	return &Sequence{cache: c, pages: fork, stored: map[*Slot]int{}}
}

// Truncate forgets the tokens from a length on, and gives up the room for them and for any more.
func (s *Sequence) Truncate(length int) {
	s.live("be truncated")
	s.mustReach(length)
	s.pages.Truncate(length)
	clear(s.stored)
}

// Free returns the sequence's room to its cache, but for the pages that others share.
// Freeing twice does nothing.
func (s *Sequence) Free() {
	if s.cache != nil {
		length := s.Len()
		s.pages.Free()
		s.cache, s.pages.Length = nil, length
	}
}
