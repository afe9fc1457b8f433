// Package grammar says which tokens may come next if a text is to fit a JSON
// schema, or a grammar that is put together from smaller ones.
//
// A [Grammar] is a graph over bytes that knows no vocabulary. Strings and
// numbers are lexemes: a DFA over characters, with a count of them. Every part
// that can be entered can be finished, so no text that has begun is a dead end.
//
// A [Vocabulary] parses with a graph-structured stack, which keeps every reading
// of an ambiguous text at polynomial cost. Equal stacks are one object, so they
// are the states of a DFA over bytes that is built as it is used, and each
// remembers its mask. A new mask is a walk of that DFA over a trie of the
// tokens. Most tokens can never leave a JSON string, so for them the answer is
// kept apart from the stack, and is the same in every schema.
package grammar

import (
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
)

// Unlimited is the upper bound of a count that has none.
const Unlimited = math.MaxInt32

type kind uint8

const (
	textKind kind = iota
	tokenKind
	lexemeKind
	sequenceKind
	choiceKind
	repeatKind
	endKind
)

// Grammar is a set of texts. It never changes, and may be part of many others.
type Grammar struct {
	kind   kind
	live   bool   // the set is not empty
	serial uint64 // orders the frames of a stack
	text   string
	id     int
	lexeme *lexeme
	parts  []*Grammar
	count  count   // of a repeat's parts, or a lexeme's characters
	needs  byteSet // bytes that a text may be unable to do without
	size   int
}

// A count is how many more of something there must be, and may be.
type count struct{ min, max int32 }

var anyCount = count{0, Unlimited}

// less is the count after one more.
func (c count) less() count {
	if c.max != Unlimited {
		c.max--
	}
	return count{max(c.min-1, 0), c.max}
}

func (c count) and(d count) count { return count{max(c.min, d.min), min(c.max, d.max)} }

type byteSet [4]uint64

func (s *byteSet) add(b byte)      { s[b/64] |= 1 << (b % 64) }
func (s *byteSet) has(b byte) bool { return s[b/64]>>(b%64)&1 != 0 }

// below counts the members that are less than b.
func (s *byteSet) below(b byte) int {
	n := bits.OnesCount64(s[b/64] & (1<<(b%64) - 1))
	for _, word := range s[:b/64] {
		n += bits.OnesCount64(word)
	}
	return n
}

const nodeBytes = 160

var (
	serials atomic.Uint64
	empty   = Sequence()
	nothing = Choice()
	end     = newGrammar(Grammar{kind: endKind})
)

func newGrammar(g Grammar) *Grammar {
	g.serial, g.size = serials.Add(1), g.size+nodeBytes+len(g.text)
	g.adopt()
	return &g
}

// adopt works out what follows from the parts.
func (g *Grammar) adopt() {
	for _, part := range g.parts {
		g.size = min(g.size+part.size, 1<<29) // shared parts are counted each time
		for i := range g.needs {
			g.needs[i] |= part.needs[i]
		}
	}
	g.live = g.lives()
}

func (g *Grammar) lives() bool {
	switch g.kind {
	case lexemeKind:
		return g.lexeme.lives(0, g.count)
	case sequenceKind:
		return !slices.ContainsFunc(g.parts, func(part *Grammar) bool { return !part.live })
	case choiceKind:
		return slices.ContainsFunc(g.parts, func(part *Grammar) bool { return part.live })
	case repeatKind:
		return g.count.min <= g.count.max && (g.count.min == 0 || g.parts[0].live)
	}
	return true
}

// Size estimates the bytes that g holds.
func (g *Grammar) Size() int { return g.size }

// Text is that text, in any tokens.
func Text(text string) *Grammar {
	g := Grammar{kind: textKind, text: text}
	for i := range len(text) {
		g.needs.add(text[i])
	}
	return newGrammar(g)
}

// Token is that one token, which is usually a special one.
func Token(id int) *Grammar { return newGrammar(Grammar{kind: tokenKind, id: id}) }

// Sequence is each part in turn.
func Sequence(parts ...*Grammar) *Grammar {
	return newGrammar(Grammar{kind: sequenceKind, parts: slices.Clone(parts)})
}

// Choice is any one of the parts.
func Choice(parts ...*Grammar) *Grammar {
	return newGrammar(Grammar{kind: choiceKind, parts: slices.Clone(parts)})
}

// Repeat is g from least to most times. Most may be [Unlimited].
func Repeat(g *Grammar, least, most int) *Grammar {
	return repeat(g, count{int32(least), int32(most)})
}

func repeat(g *Grammar, n count) *Grammar {
	return newGrammar(Grammar{kind: repeatKind, parts: []*Grammar{g}, count: n})
}

// Optional is g or no text.
func Optional(g *Grammar) *Grammar { return Choice(g, empty) }

// FreeText is any UTF-8 text that holds none of the markers.
func FreeText(markers ...string) *Grammar {
	work := budget(math.MaxInt)
	return work.lexeme(work.without(markers), anyCount, false)
}

// oneOfTexts is a choice of texts that share their common starts, so that a
// stack holds a frame for each different next byte and not for each text.
func oneOfTexts(texts []string) *Grammar {
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))
	if len(texts) == 0 {
		return nothing
	}
	var branch func(texts []string, from int) *Grammar
	branch = func(texts []string, from int) *Grammar {
		first, last, to := texts[0], texts[len(texts)-1], from
		if len(texts) == 1 {
			return Text(first[from:])
		}
		for to < len(first) && first[to] == last[to] {
			to++
		}
		var tails []*Grammar
		for len(texts) > 0 {
			n := 1
			for len(texts[0]) > to && n < len(texts) && strings.HasPrefix(texts[n][to:], texts[0][to:to+1]) {
				n++
			}
			tails, texts = append(tails, branch(texts[:n], to)), texts[n:]
		}
		return Sequence(Text(first[from:to]), Choice(tails...))
	}
	return branch(texts, 0)
}

// revive finds the parts that are live after all, though they were built while
// a part that they recur to was still unfinished.
func revive(root *Grammar) {
	users, seen := map[*Grammar][]*Grammar{}, map[*Grammar]bool{root: true}
	all := []*Grammar{root}
	for i := 0; i < len(all); i++ {
		g := all[i]
		for _, part := range g.parts {
			if !g.live && !part.live {
				users[part] = append(users[part], g)
			}
			if !seen[part] {
				seen[part], all = true, append(all, part)
			}
		}
	}
	for len(all) > 0 {
		g := all[len(all)-1]
		all = all[:len(all)-1]
		if !g.live && g.lives() {
			g.live, all = true, append(all, users[g]...)
		}
	}
}
