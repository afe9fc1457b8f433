// Package paging counts the pages of a KV cache: which sequences hold each, and which are
// free. It touches no device. Every rank's cache has a [Ledger], and the scheduler has one
// of its own, so it knows to the page what the ranks have room for.
package paging

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/device"
)

// Config is a layers.CacheConfig with no field left to its default.
type Config struct {
	Context, Sequences, Tokens int
	Initial, Rewind            int
}

// Ring is the most pages that a sequence holds in a layer: those that one token's window
// can touch, and the rewind before it. A window of 0 is none.
func (c Config) Ring(window int) int {
	reach := min(cmp.Or(window, c.Context), c.Context) + c.Rewind
	return min(device.PagesFor(reach-1)+1, device.PagesFor(c.Context))
}

// Pages is those of such a layer, in a cache that has memory for so many tokens. It has a ring
// for each of the Sequences, or for each whole context in the Tokens if those are more.
func (c Config) Pages(window, tokens int) int {
	rings := max(c.Sequences, (device.PagesFor(c.Tokens)-1)/device.PagesFor(c.Context)+1)
	return min(device.PagesFor(tokens), rings*c.Ring(window))
}

// A Ledger is the pools of a cache, and the sequences that hold their pages.
type Ledger struct {
	Config
	size      int // in tokens
	pools     []*Pool
	unsure    bool // no layer is known, and the one pool stands for the widest there could be
	sequences map[*Sequence]struct{}
	freeRows  []int32
}

// NewLedger has no sequences, and knows no layer.
func NewLedger(c Config) *Ledger {
	l := &Ledger{Config: c, size: c.Initial, unsure: true, sequences: map[*Sequence]struct{}{}}
	l.pools = []*Pool{l.newPool(0, nil)}
	for row := c.Sequences - 1; row >= 0; row-- {
		l.freeRows = append(l.freeRows, int32(row))
	}
	return l
}

// Pool is that of the layers with a window. A new one takes its memory from open, which
// may be nil, and catches up with the sequences. It is nil if they do not fit it.
func (l *Ledger) Pool(window int, open func() Memory) *Pool {
	ring := l.Ring(window)
	if i := slices.IndexFunc(l.pools, func(p *Pool) bool { return p.Ring == ring }); i >= 0 && !l.unsure {
		l.pools[i].window = max(l.pools[i].window, cmp.Or(window, l.Context))
		return l.pools[i]
	}
	pages := 0
	for s := range l.sequences {
		pages += min(device.PagesFor(s.Capacity), ring)
	}
	if pages > l.Pages(window, l.size) {
		return nil
	}
	var memory Memory
	if open != nil {
		memory = open()
	}
	if l.unsure {
		l.pools, l.unsure = nil, false
	}
	p := l.newPool(window, memory)
	l.pools = append(l.pools, p)
	for s := range l.sequences {
		s.held = append(s.held[:p.index], holding{})
		p.own(s, 0, s.Capacity)
		p.list(s, 0, s.Capacity)
	}
	return p
}

// Size is the tokens that the cache has memory for.
func (l *Ledger) Size() int { return l.size }

// Expand raises the size.
func (l *Ledger) Expand(tokens int) {
	l.size = max(l.size, tokens)
	for _, p := range l.pools {
		p.Pages = l.Pages(p.window, l.size)
	}
}

// widest is the pool in which a sequence holds the most.
func (l *Ledger) widest() *Pool {
	return slices.MaxFunc(l.pools, func(a, b *Pool) int { return a.Ring - b.Ring })
}

// Room is the most pages of any pool that a sequence of some length holds.
func (l *Ledger) Room(length int) int { return min(device.PagesFor(length), l.widest().Ring) }

// Slides reports whether a sequence can lose its past in some layer.
func (l *Ledger) Slides() bool {
	return slices.ContainsFunc(l.pools, func(p *Pool) bool { return p.Ring < device.PagesFor(l.Context) })
}

// Used is the pages that sequences hold in the widest pool.
func (l *Ledger) Used() int { return l.widest().used() }

// Active is those of them that are held by sequences with a row.
func (l *Ledger) Active() int { return l.widest().active }

// FreeRows is how many more sequences can grow.
func (l *Ledger) FreeRows() int { return len(l.freeRows) }

// Fits reports whether new sequences of these lengths could all be grown now.
func (l *Ledger) Fits(lengths ...int) bool {
	for _, p := range l.pools {
		pages := p.used()
		for _, n := range lengths {
			pages += min(device.PagesFor(n), p.Ring)
		}
		if pages > p.Pages {
			return false
		}
	}
	return len(lengths) <= len(l.freeRows)
}

// Add starts an empty sequence, which has no room.
func (l *Ledger) Add() *Sequence {
	s := &Sequence{ledger: l, Row: noRow, held: make([]holding, len(l.pools))}
	l.sequences[s] = struct{}{}
	return s
}
