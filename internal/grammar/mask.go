package grammar

import "slices"

func set(mask []uint64, id int) { mask[id/64] |= 1 << (id % 64) }

func include(mask, other []uint64) {
	for i, word := range other {
		mask[i] |= word
	}
}

// mask returns the tokens that state s allows.
func (v *Vocabulary) mask(s *stack) []uint64 {
	if s == stuck {
		return make([]uint64, len(v.scratch))
	}
	m := v.memoOf(s)
	if m.mask != nil {
		return m.mask
	}
	mask := v.scratch
	clear(mask)
	var outside, unbounded []entry
	for _, e := range s.entries {
		if !v.includeInterior(mask, e.frame) {
			outside = append(outside, e)
		}
		unbounded = append(unbounded, entry{e.unbounded(v.reach), e.then})
	}
	v.plain.walk(&v.automaton, v.intern(outside...), 0, v.maxWork, mask)
	if like := v.intern(unbounded...); like != s {
		include(mask, v.walked(v.others, like, &v.memoOf(like).others))
	} else {
		v.others.walk(&v.automaton, s, 0, v.maxWork, mask)
	}
	for _, e := range s.entries {
		if e.g.kind == tokenKind && e.g.id < len(v.pieces) {
			set(mask, e.g.id)
		} else if e.g == end {
			for _, id := range v.endIDs {
				set(mask, id)
			}
		}
	}
	m.mask = v.share(mask)
	return m.mask
}

// includeInterior adds the plain tokens that f allows, if they do not depend on what follows it.
func (v *Vocabulary) includeInterior(mask []uint64, f frame) bool {
	l, longest := f.g.lexeme, int32(len(v.plainUpTo)-1)
	switch {
	case l == nil:
		return false
	case l.takesPlain(f):
		include(mask, v.plainUpTo[min(f.count.max, longest)])
		return true
	case !l.quoted || v.work > v.maxWork:
		return false
	}
	short := v.plainUpTo[longest]
	if l.farthest == 0 && f.count.min == 0 && f.partial == (partial{}) {
		// The string may end after any character, so a token need only fit in it.
		short, f.count.max = v.plainUpTo[min(f.count.max, longest)], Unlimited
	}
	alone := v.intern(entry{f.unbounded(longest), v.bottom()})
	for i, word := range v.walked(v.plain, alone, &v.memoOf(alone).plain) {
		mask[i] |= word & short[i]
	}
	return true
}

// walked returns the tokens of t that s allows, until the next call.
func (v *Vocabulary) walked(t *trie, s *stack, kept *[]uint64) []uint64 {
	if *kept == nil {
		clear(v.part)
		t.walk(&v.automaton, s, 0, v.maxWork, v.part)
		if v.work > v.maxWork {
			return v.part // it may lack tokens, and other schemas share s
		}
		*kept = v.share(v.part)
		v.work += v.maxWork / 16 // a walk takes time even where it makes no state
	}
	return *kept
}

// share returns a lasting copy of mask, which is the same for equal ones.
func (v *Vocabulary) share(mask []uint64) []uint64 {
	var hash uint64
	for i, word := range mask {
		word = (word + uint64(i)*0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9
		hash += word ^ word>>31
	}
	if !slices.Equal(v.masks[hash], mask) {
		v.masks[hash] = slices.Clone(mask)
		v.held += 8 * len(mask)
	}
	return v.masks[hash]
}
