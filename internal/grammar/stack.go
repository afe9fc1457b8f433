package grammar

import (
	"cmp"
	"encoding/binary"
	"slices"
	"unsafe"
)

// A frame is a place in one node of a grammar.
type frame struct {
	g       *Grammar
	at      int32 // a byte of a text, a part of a sequence, or a lexeme's state
	count   count
	partial partial
}

// An entry is a frame, and what follows when it is finished.
type entry struct {
	frame
	then *stack
}

// A stack is a set of stacks of frames, which share what they have in common.
// It is a state of the automaton if each top frame is waiting for input.
type stack struct {
	entries []entry // in order, and never changed
	serial  uint64
	first   byteSet // at least the bytes that can come next
	memo    *memo
}

// A memo is what has been worked out about a state.
type memo struct {
	next          []*stack // for each of the first bytes
	mask          []uint64
	plain, others []uint64 // what it allows of each trie
}

// after is the place of the state that follows one of the first bytes of s.
func (m *memo) after(s *stack, b byte) **stack {
	if len(m.next) == 256 {
		return &m.next[b]
	}
	return &m.next[s.first.below(b)]
}

// An automaton makes and remembers stacks. Forgetting costs only time: a stack
// that is still held works on, though an equal one may then be made.
type automaton struct {
	stacks map[string]*stack
	memos  []*stack // the stacks that have one
	held   int      // bytes
	work   int      // frames handled so far
	serial uint64

	found   []entry
	visited map[entry]struct{}
	key     []byte
}

// maxLexemes bounds the strings and numbers that a state reads at once, since each
// costs work for every byte. Any reading can be finished, so to drop some is safe.
const maxLexemes = 128

// stuck is the state after a byte that is not allowed.
var stuck = &stack{}

func (a *automaton) forget() {
	for _, s := range a.memos {
		s.memo = nil
	}
	*a = automaton{stacks: map[string]*stack{}, visited: map[entry]struct{}{}, serial: a.serial}
}

func compareEntries(x, y entry) int {
	if x.frame == y.frame {
		return cmp.Compare(x.then.serial, y.then.serial)
	}
	if x.g != y.g {
		return cmp.Compare(x.g.serial, y.g.serial)
	}
	return cmp.Or(
		cmp.Compare(x.at, y.at), cmp.Compare(x.count.min, y.count.min), cmp.Compare(x.count.max, y.count.max),
		cmp.Compare(x.partial.owed, y.partial.owed), cmp.Compare(x.partial.length, y.partial.length),
		slices.Compare(x.partial.spelled[:], y.partial.spelled[:]))
}

// intern returns the one stack of these entries, which it reorders.
func (a *automaton) intern(entries ...entry) *stack {
	if len(entries) == 0 {
		return stuck
	}
	a.work += len(entries)
	slices.SortFunc(entries, compareEntries)
	entries = slices.Compact(entries)
	key := a.key[:0]
	for _, e := range entries {
		for _, n := range [...]uint64{e.g.serial, e.then.serial, uint64(e.at), uint64(e.count.min), uint64(e.count.max)} {
			key = binary.AppendUvarint(key, n)
		}
		key = append(append(key, e.partial.owed, e.partial.length), e.partial.spelled[:e.partial.length]...)
	}
	a.key = key
	s := a.stacks[string(key)]
	if s == nil {
		a.serial++
		s = &stack{entries: slices.Clone(entries), serial: a.serial}
		for _, e := range entries {
			switch e.g.kind {
			case lexemeKind:
				s.first = byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}
			case textKind:
				s.first.add(e.g.text[e.at])
			}
		}
		a.stacks[string(key)] = s
		a.held += 2*int(unsafe.Sizeof(*s)) + len(key) + len(entries)*int(unsafe.Sizeof(entries[0]))
	}
	return s
}

// bottom is what follows a whole grammar.
func (a *automaton) bottom() *stack { return a.intern(entry{frame{g: end}, stuck}) }

func (a *automaton) memoOf(s *stack) *memo {
	if s.memo == nil {
		s.memo, a.memos = &memo{next: make([]*stack, s.first.below(255)+1)}, append(a.memos, s)
		a.held += int(unsafe.Sizeof(*s.memo)) + 8*len(s.memo.next)
	}
	return s.memo
}

// join takes the leading entries that have one frame, and returns them as one entry, and the others.
func (a *automaton) join(entries []entry) (entry, []entry) {
	joined, n := entries[0], 1
	for n < len(entries) && entries[n].frame == joined.frame {
		n++
	}
	if n > 1 && joined.g != end {
		var below []entry
		for _, e := range entries[:n] {
			below = append(below, e.then.entries...)
		}
		joined.then = a.intern(below...)
	}
	return joined, entries[n:]
}

// isNew reports whether this step has yet to pass through e.
func (a *automaton) isNew(e entry) bool {
	before := len(a.visited)
	a.visited[e] = struct{}{}
	return len(a.visited) > before
}

func (a *automaton) enter(g *Grammar, then *stack) {
	if g.live {
		a.resume(entry{frame{g: g, count: g.count}, then})
	}
}

// resume goes from e to all the frames that wait for input, and adds them to found.
func (a *automaton) resume(e entry) {
	a.work++
	switch g := e.g; g.kind {
	case textKind:
		if int(e.at) == len(g.text) {
			a.pop(e.then)
		} else {
			a.found = append(a.found, e)
		}
	case tokenKind, endKind:
		a.found = append(a.found, e)
	case lexemeKind:
		between := e.partial == partial{}
		if between && e.count.min == 0 && g.lexeme.accepts[e.at] {
			a.pop(e.then)
		}
		if !between || e.count.max > 0 {
			a.found = append(a.found, e)
		}
	case sequenceKind:
		switch rest := g.parts[e.at:]; len(rest) {
		case 0:
			a.pop(e.then)
		case 1:
			a.enter(rest[0], e.then)
		default:
			e.at++
			a.enter(rest[0], a.intern(e))
		}
	case choiceKind:
		if a.isNew(e) {
			for _, part := range g.parts {
				a.enter(part, e.then)
			}
		}
	case repeatKind:
		if !a.isNew(e) {
			return
		}
		if e.count.min == 0 {
			a.pop(e.then)
		}
		if e.count.max > 0 {
			e.count = e.count.less()
			a.enter(g.parts[0], a.intern(e))
		}
	}
}

func (a *automaton) pop(s *stack) {
	for rest := s.entries; len(rest) > 0; {
		var e entry
		e, rest = a.join(rest)
		a.resume(e)
	}
}

// settle ends a step, and returns the state of what it found.
func (a *automaton) settle() *stack {
	slices.SortFunc(a.found, compareEntries)
	joined, lexemes := a.found[:0], 0
	for rest := a.found; len(rest) > 0; {
		var e entry
		e, rest = a.join(rest)
		if e.g.kind == lexemeKind {
			if lexemes++; lexemes > maxLexemes {
				continue
			}
		}
		joined = append(joined, e)
	}
	s := a.intern(joined...)
	a.found = a.found[:0]
	if len(a.visited) > 64 {
		a.visited = map[entry]struct{}{} // clearing takes as long as a map was ever large
	} else if len(a.visited) > 0 {
		clear(a.visited)
	}
	return s
}

// step returns the state after a byte.
func (a *automaton) step(s *stack, b byte) *stack {
	if !s.first.has(b) {
		return stuck
	}
	next := a.memoOf(s).after(s, b)
	if *next != nil {
		return *next
	}
	a.work += len(s.entries) / 8
	for _, e := range s.entries {
		ok := false
		switch e.g.kind {
		case textKind:
			ok = e.g.text[e.at] == b
			e.at++
		case lexemeKind:
			e.frame, ok = e.g.lexeme.step(e.frame, b)
		}
		if ok {
			a.resume(e)
		}
	}
	*next = a.settle()
	return *next
}
