package engine

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/device"
)

// A key is all that, beside its ids, decides what a sequence's pages hold or who may share them.
type key struct {
	salt     string
	adapter  int // which lasts as long as the engine does
	rotation int // see [layers.Cache.Rotation]
	realm    int // with no prefix cache, the family that alone shares them
}

// An entry is a sequence that no job extends.
type entry struct {
	key
	ids []int
	*sequence
	usedAt int
}

// prefixes is the prefix cache. Its entries are sorted by key and then by ids, so that those which
// have the most in common with a prompt lie next to where it would. It compares the ids themselves.
type prefixes struct {
	pages   *pages
	entries []*entry
	ids     int // in all of them
	clock   int
	// slack is how many ids of its own an entry may lose, to a newer one that has the rest.
	slack int
}

// Entries that share their pages cost no device memory, so these bound that of the host.
const (
	maxEntries   = 4096
	maxCachedIDs = 1 << 24
)

func commonPrefix(a, b []int) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// search is the place of some ids among the entries.
func (p *prefixes) search(k key, ids []int) int {
	at, _ := slices.BinarySearchFunc(p.entries, ids, func(e *entry, ids []int) int {
		if e.key != k {
			return cmp.Or(cmp.Compare(e.salt, k.salt), e.adapter-k.adapter, e.rotation-k.rotation, e.realm-k.realm)
		}
		return slices.Compare(e.ids, ids)
	})
	return at
}

// at is an entry, if it is there and has a key.
func (p *prefixes) at(i int, k key) *entry {
	if i < 0 || i >= len(p.entries) || p.entries[i].key != k {
		return nil
	}
	return p.entries[i]
}

// find offers the entries to a match, until the rest have less in common with the ids.
func (p *prefixes) find(k key, ids []int, m *match) {
	place := p.search(k, ids)
	for _, side := range [...]struct{ first, step int }{{place, 1}, {place - 1, -1}} {
		for i := side.first; p.at(i, k) != nil; i += side.step {
			e := p.entries[i]
			n := commonPrefix(ids, e.ids)
			if n <= m.length {
				break
			}
			m.offer(e.sequence, n, e)
		}
	}
}

func (p *prefixes) touch(e *entry) {
	p.clock++
	e.usedAt = p.clock
}

// covers reports whether one entry serves every prompt that another would, but for so many ids.
func (p *prefixes) covers(e, other *entry, slack int) bool {
	n := commonPrefix(e.ids, other.ids)
	return n >= len(other.ids)-slack && (n == len(e.ids) || e.Reaches(max(n-p.pages.Rewind, 1)))
}

// add keeps a fork of a sequence that has some ids, unless an entry covers it.
func (p *prefixes) add(k key, ids []int, of *sequence) {
	e, place := &entry{key: k, ids: ids, sequence: of}, p.search(k, ids)
	if next := p.at(place, k); next != nil && p.covers(next, e, 0) {
		p.touch(next)
		return
	}
	for i := place; i >= place-1; i-- {
		if old := p.at(i, k); old != nil && p.covers(e, old, p.slack) {
			p.pages.free(p.remove(i).sequence)
		}
	}
	e.ids, e.sequence = slices.Clone(ids), p.pages.start(fork{of, len(ids)})
	p.touch(e)
	p.insert(e)
	for len(p.entries) > maxEntries || p.ids > maxCachedIDs {
		p.pages.free(p.remove(p.oldest()).sequence)
	}
}

func (p *prefixes) insert(e *entry) {
	p.entries, p.ids = slices.Insert(p.entries, p.search(e.key, e.ids), e), p.ids+len(e.ids)
}

func (p *prefixes) remove(i int) *entry {
	e := p.entries[i]
	p.entries, p.ids = slices.Delete(p.entries, i, i+1), p.ids-len(e.ids)
	return e
}

func (p *prefixes) oldest() (oldest int) {
	for i, e := range p.entries {
		if e.usedAt < p.entries[oldest].usedAt {
			oldest = i
		}
	}
	return oldest
}

// evict takes some pages off the end of the entry that was used least recently, and reports
// whether there was one. It goes altogether if that frees none, as others then share the rest.
func (p *prefixes) evict(pages int) bool {
	if len(p.entries) == 0 {
		return false
	}
	e, used := p.remove(p.oldest()), p.pages.Used()
	if length := (device.PagesFor(len(e.ids)) - pages) * device.PageTokens; length > 0 && e.Reaches(length) {
		if p.pages.cut(e.sequence, length); p.pages.Used() < used {
			e.ids = e.ids[:length]
			p.insert(e)
			return true
		}
	}
	p.pages.free(e.sequence)
	return true
}

// forget frees the entries of a realm.
func (p *prefixes) forget(realm int) {
	for i := len(p.entries) - 1; i >= 0; i-- {
		if p.entries[i].realm == realm {
			p.pages.free(p.remove(i).sequence)
		}
	}
}
