package grammar

import "slices"

// A lexeme reads the characters of a DFA from bytes, and counts them.
type lexeme struct {
	*dfa
	// quoted means the inside of a JSON string, where characters may be escaped,
	// and which only a quotation mark can follow.
	quoted bool
	// shortest[n*states+at] is the fewest characters, and at least n, from a state
	// to one that accepts, or Unlimited.
	shortest []int32
	farthest int32 // the most of those that are finite, for n = 0 and a state after a character
	// Plain characters keep an open state live, and a settled one accepting.
	open, settled []bool
}

// plain is the characters that stand for themselves in a JSON string, less the
// two line breaks that a pattern's dot leaves out.
var plain = []span{{' ', '!'}, {'#', '['}, {']', 0x2027}, {0x202A, 0xD7FF}, characters[1]}

func (work *budget) lexeme(d *dfa, length count, quoted bool) *Grammar {
	if length.min > length.max {
		return nothing
	}
	l, states, cost := &lexeme{dfa: d, quoted: quoted}, len(d.edges), 0
	for _, edges := range d.edges {
		cost += 1 + len(edges)
	}
	work.spend(cost + int(int64(cost)*int64(length.min)/4))
	l.shortest = d.reaching(func(at int32) bool { return d.accepts[at] }, func(edge) bool { return true })
	for _, edges := range d.edges {
		for _, e := range edges {
			if n := l.shortest[e.to]; n != Unlimited {
				l.farthest = max(l.farthest, n)
			}
		}
	}
	l.open = d.keptByPlain(func(at int32) bool { return l.shortest[at] != Unlimited })
	l.settled = d.keptByPlain(func(at int32) bool { return d.accepts[at] })
	for range length.min {
		after := l.shortest[len(l.shortest)-states:]
		for _, edges := range d.edges {
			least := int32(Unlimited - 1) // so that one more is Unlimited
			for _, e := range edges {
				least = min(least, after[e.to])
			}
			l.shortest = append(l.shortest, least+1)
		}
	}
	g := Grammar{kind: lexemeKind, lexeme: l, count: length, size: 16*cost + 4*len(l.shortest)}
	for b := byte(' '); b <= '~'; b++ {
		g.needs.add(b) // in escapes, these spell any character
	}
	if !quoted {
		d.addNeeds(&g.needs)
	}
	return newGrammar(g)
}

// addNeeds adds the bytes of one character for each edge that has no printable one in ASCII beside it.
func (d *dfa) addNeeds(needs *byteSet) {
	for at, edges := range d.edges {
		printable := d.within(int32(at), span{' ', '~'})
		for _, e := range edges {
			if !slices.ContainsFunc(printable, func(p edge) bool { return p.to == e.to }) {
				for _, b := range []byte(string(e.hi)) {
					needs.add(b)
				}
			}
		}
	}
}

// keptByPlain finds the states from which every plain text leads to a good one.
func (d *dfa) keptByPlain(good func(at int32) bool) []bool {
	bad := func(at int32) bool {
		for _, rest := range plain {
			for _, e := range d.within(at, rest) {
				if e.lo <= rest.lo {
					rest.lo = e.hi + 1
				}
			}
			if !rest.isEmpty() {
				return true
			}
		}
		return !good(at)
	}
	isPlain := func(e edge) bool {
		return slices.ContainsFunc(plain, func(s span) bool { return !s.and(e.span).isEmpty() })
	}
	kept := make([]bool, len(d.edges))
	for at, steps := range d.reaching(bad, isPlain) {
		kept[at] = steps == Unlimited
	}
	return kept
}

// lives reports whether some number of characters that n allows lead from a state to the end.
func (l *lexeme) lives(at int32, n count) bool {
	least := l.shortest[int(n.min)*len(l.edges)+int(at)]
	return least != Unlimited && least <= n.max
}

// takesPlain reports whether f allows a plain text if and only if it is short enough.
func (l *lexeme) takesPlain(f frame) bool {
	if f.partial != (partial{}) {
		return false
	}
	return f.count.max == Unlimited && l.open[f.at] || l.quoted && l.settled[f.at]
}

// unbounded drops a quoted lexeme's upper bound if so many characters cannot come near it.
func (f frame) unbounded(characters int32) frame {
	if l := f.g.lexeme; l != nil && l.quoted && f.count.min == 0 && f.count.max > characters+l.farthest {
		f.count.max = Unlimited
	}
	return f
}

// step returns the frame after a byte, if the lexeme can still be finished from there.
func (l *lexeme) step(f frame, b byte) (frame, bool) {
	p := &f.partial
	if p.owed > 0 {
		p.owed--
		return f, isContinuation(b)
	}
	p.spelled[p.length] = b
	p.length++
	c, after := decode(p.spelled[:p.length], l.quoted), f.count.less()
	for _, s := range c.spans {
		for _, e := range l.within(f.at, s) {
			if !l.lives(e.to, after) {
				continue
			}
			// Once the rest of the character cannot matter, it is forgotten, and many states are one.
			if c.done || c.owed > 0 && e.and(s) == s {
				f.at, f.count, f.partial = e.to, after, partial{owed: c.owed}
			}
			return f, true
		}
	}
	return f, false
}
