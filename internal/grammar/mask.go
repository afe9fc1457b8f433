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
	var interiors [][]uint64
	var outside []entry
	for _, e := range s.entries {
		if interior, ok := v.interior(e.frame); ok {
			interiors = append(interiors, interior)
		} else {
			outside = append(outside, e)
		}
	}
	mask := v.scratch
	clear(mask)
	for _, interior := range interiors {
		include(mask, interior)
	}
	v.plain.walk(&v.automaton, v.intern(outside...), 0, v.maxWork, mask)
	v.others.walk(&v.automaton, s, 0, v.maxWork, mask)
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

// interior returns the plain tokens that f allows, if they do not depend on what follows it.
func (v *Vocabulary) interior(f frame) (mask []uint64, ok bool) {
	l, longest := f.g.lexeme, int32(len(v.plainUpTo)-1)
	switch {
	case l == nil:
		return nil, false
	case l.takesPlain(f):
		return v.plainUpTo[min(f.count.max, longest)], true
	case !l.quoted || v.work > v.maxWork:
		return nil, false
	case f.count.min == 0 && f.count.max > longest+l.farthest:
		f.count.max = Unlimited // no one token comes near it
	}
	alone := v.intern(entry{f, v.bottom()})
	m := v.memoOf(alone)
	if m.interior == nil {
		clear(v.scratch)
		v.plain.walk(&v.automaton, alone, 0, v.maxWork, v.scratch)
		m.interior = v.share(v.scratch)
		v.work += v.maxWork / 64 // a walk takes time even where it makes no state
	}
	return m.interior, true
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
