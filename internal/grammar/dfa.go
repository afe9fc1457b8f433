package grammar

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// A span is the characters from lo to hi. It is empty if lo is greater.
type span struct{ lo, hi rune }

func (s span) and(t span) span { return span{max(s.lo, t.lo), min(s.hi, t.hi)} }
func (s span) isEmpty() bool   { return s.lo > s.hi }

type edge struct {
	span
	to int32
}

// A dfa is a set of strings of characters. It starts in state 0. A state's edges
// are in order, and none has a surrogate.
type dfa struct {
	edges   [][]edge
	accepts []bool
}

const dead = -1

var (
	characters = []span{{0, 0xD7FF}, {0xE000, unicode.MaxRune}}
	anyString  = &dfa{edges: [][]edge{{{characters[0], 0}, {characters[1], 0}}}, accepts: []bool{true}}
)

// within returns the edges from state at that have a character of s.
func (d *dfa) within(at int32, s span) []edge {
	if at == dead || s.isEmpty() {
		return nil
	}
	edges := d.edges[at]
	from, _ := slices.BinarySearchFunc(edges, s.lo, func(e edge, r rune) int { return int(e.hi - r) })
	to := from
	for to < len(edges) && edges[to].lo <= s.hi {
		to++
	}
	return edges[from:to]
}

func (d *dfa) matches(text string) bool {
	at := int32(0)
	for _, r := range text {
		edges := d.within(at, span{r, r})
		if len(edges) == 0 {
			return false
		}
		at = edges[0].to
	}
	return d.accepts[at]
}

// explore builds the DFA of the states that can be reached from start. Visit
// gives a state's edges in order, and reports whether it accepts.
func explore[S comparable](work *budget, start S, visit func(from S, add func(span, S)) bool) *dfa {
	d, states, numbers := &dfa{}, []S{start}, map[S]int32{start: 0}
	var edges []edge
	add := func(s span, state S) {
		work.spend(1)
		to, ok := numbers[state]
		if !ok {
			to = int32(len(states))
			numbers[state], states = to, append(states, state)
		}
		if n := len(edges); n > 0 && edges[n-1].to == to && edges[n-1].hi+1 == s.lo {
			edges[n-1].hi = s.hi
		} else {
			edges = append(edges, edge{s, to})
		}
	}
	for i := 0; i < len(states); i++ {
		work.spend(8)
		edges = edges[:0]
		d.accepts = append(d.accepts, visit(states[i], add))
		d.edges = append(d.edges, slices.Clone(edges))
	}
	return d
}

// both is the strings that are in a and in b.
func (work *budget) both(a, b *dfa) *dfa {
	switch {
	case a == anyString:
		return b
	case b == anyString:
		return a
	}
	return explore(work, [2]int32{}, func(at [2]int32, add func(span, [2]int32)) bool {
		work.spend(len(a.edges[at[0]]))
		for _, e := range a.edges[at[0]] {
			for _, f := range b.within(at[1], e.span) {
				add(e.and(f.span), [2]int32{e.to, f.to})
			}
		}
		return a.accepts[at[0]] && b.accepts[at[1]]
	})
}

// not is the strings that are not in d.
func (work *budget) not(d *dfa) *dfa {
	return explore(work, int32(0), func(at int32, add func(span, int32)) bool {
		for _, rest := range characters {
			for _, e := range d.within(at, rest) {
				if rest.lo < e.lo {
					add(span{rest.lo, e.lo - 1}, dead)
				}
				add(e.span, e.to)
				rest.lo = e.hi + 1
			}
			if !rest.isEmpty() {
				add(rest, dead)
			}
		}
		return at == dead || !d.accepts[at]
	})
}

// literals is just those strings.
func (work *budget) literals(texts []string) *dfa {
	texts = slices.Sorted(slices.Values(texts))
	type prefix struct{ from, to, length int }
	return explore(work, prefix{0, len(texts), 0}, func(p prefix, add func(span, prefix)) (accepts bool) {
		next := func(i int) (rune, int) { return utf8.DecodeRuneInString(texts[i][p.length:]) }
		for i := p.from; i < p.to; {
			r, size := next(i)
			from := i
			for i++; size > 0 && i < p.to; i++ {
				if other, _ := next(i); other != r {
					break
				}
			}
			if size == 0 {
				accepts = true
			} else {
				add(span{r, r}, prefix{from, i, p.length + size})
			}
		}
		return accepts
	})
}

// reaching returns, for each state, the fewest steps to one that is a target, or
// Unlimited. It follows only the edges that are usable.
func (d *dfa) reaching(target func(at int32) bool, usable func(edge) bool) []int32 {
	steps, sources := make([]int32, len(d.edges)), make([][]int32, len(d.edges))
	var queue []int32
	for i, edges := range d.edges {
		at := int32(i)
		if steps[at] = Unlimited; target(at) {
			steps[at], queue = 0, append(queue, at)
		}
		for _, e := range edges {
			if usable(e) {
				sources[e.to] = append(sources[e.to], at)
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, source := range sources[queue[0]] {
			if steps[source] == Unlimited {
				steps[source], queue = steps[queue[0]]+1, append(queue, source)
			}
		}
	}
	return steps
}
