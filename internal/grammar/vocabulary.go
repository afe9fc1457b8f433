package grammar

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"
)

const (
	// maxHeld is the bytes of states and masks at which a vocabulary forgets them.
	maxHeld = 128 << 20
	// maxMaskWork bounds the frames that one mask may handle. Past it, a mask lacks
	// some tokens of several bytes, whose text can still be written byte by byte.
	maxMaskWork = 1 << 18
	// maxPlain is the most characters in a token that is classed as plain.
	maxPlain = 128
)

// Vocabulary turns grammars into masks over one model's tokens. It is safe for
// concurrent use, and so are its states.
type Vocabulary struct {
	pieces  [][]byte
	endIDs  []int
	singles byteSet // the bytes that are tokens
	// A plain token has only plain characters, the last of which may be unfinished.
	plain, others *trie
	plainUpTo     [][]uint64 // by the most characters
	reach         int32      // the most characters that one of the others can add to a string

	mu sync.Mutex
	automaton
	starts           map[*Grammar]*stack
	masks            map[uint64][]uint64 // by hash
	scratch, part    []uint64
	maxHeld, maxWork int
}

// NewVocabulary takes each id's bytes, and keeps them. An id with none, as a
// special token should be, is allowed only where a grammar has it as a [Token].
// The end ids are allowed where a grammar is complete, and never as text.
func NewVocabulary(pieces [][]byte, endIDs []int) *Vocabulary {
	words := (len(pieces) + 63) / 64
	v := &Vocabulary{pieces: slices.Clone(pieces), scratch: make([]uint64, words), part: make([]uint64, words), maxHeld: maxHeld, maxWork: maxMaskWork}
	for _, id := range endIDs {
		if id >= 0 && id < len(pieces) {
			v.endIDs, v.pieces[id] = append(v.endIDs, id), nil
		}
	}
	for _, piece := range v.pieces {
		if len(piece) == 1 {
			v.singles.add(piece[0])
		}
	}
	finishesCharacters := v.singles[2] == ^uint64(0) // 0x80 to 0xBF
	var plainIDs, otherIDs []int32
	v.plainUpTo = [][]uint64{make([]uint64, words)}
	for id, piece := range v.pieces {
		if len(piece) == 0 || !finishesCharacters && !utf8.Valid(piece) {
			v.pieces[id] = nil
			continue
		}
		n, ok := countPlain(piece)
		if !ok || n > maxPlain {
			otherIDs, v.reach = append(otherIDs, int32(id)), max(v.reach, reach(piece))
			continue
		}
		for len(v.plainUpTo) <= n {
			v.plainUpTo = append(v.plainUpTo, make([]uint64, words))
		}
		plainIDs = append(plainIDs, int32(id))
		set(v.plainUpTo[n], id)
	}
	for n := 1; n < len(v.plainUpTo); n++ {
		include(v.plainUpTo[n], v.plainUpTo[n-1])
	}
	v.plain, v.others = newTrie(v.pieces, plainIDs), newTrie(v.pieces, otherIDs)
	v.forget()
	return v
}

// countPlain counts the characters of a token, if it is plain.
func countPlain(piece []byte) (n int, ok bool) {
	for from, to := 0, 1; to <= len(piece); to++ {
		c := decode(piece[from:to], false)
		if !slices.ContainsFunc(plain, func(s span) bool { return !s.and(c.spans[0]).isEmpty() }) {
			return 0, false
		}
		if c.done || to == len(piece) {
			from, n = to, n+1
		}
	}
	return n, true
}

// reach is at least the characters that a token can add to the JSON string that it starts in.
func reach(piece []byte) int32 {
	switch i := bytes.IndexFunc(piece, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }); {
	case i >= 0 && piece[i] < ' ':
		return 0
	case i > 0 && piece[i] == '"':
		return int32(i)
	}
	return int32(len(piece))
}

// Check reports why a text of g might be impossible to finish with these tokens.
// If it finds nothing, every state of g allows some token.
func (v *Vocabulary) Check(g *Grammar) error {
	switch {
	case !g.live:
		return errors.New("no text fits the grammar")
	case len(v.endIDs) == 0:
		return errors.New("the model has no end-of-sequence token to end it with")
	}
	for b := range 256 {
		if g.needs.has(byte(b)) && !v.singles.has(byte(b)) {
			return fmt.Errorf("it may need the byte %#02x, for which the model has no token", b)
		}
	}
	return nil
}

func (v *Vocabulary) forget() {
	v.automaton.forget()
	v.starts, v.masks = map[*Grammar]*stack{}, map[uint64][]uint64{}
}

// lock begins a call, which is the only time at which nothing relies on a memo.
func (v *Vocabulary) lock() {
	v.mu.Lock()
	if v.work = 0; v.held > v.maxHeld {
		v.forget()
	}
}

// State is a place in a grammar. It is a value: taking a token makes another.
// The zero State stands for no grammar, and its methods must not be called.
type State struct {
	v  *Vocabulary
	at *stack
}

// Start returns the state before any token of g.
func (v *Vocabulary) Start(g *Grammar) State {
	v.lock()
	defer v.mu.Unlock()
	if v.starts[g] == nil {
		v.enter(g, v.bottom())
		v.starts[g] = v.settle()
		v.held += g.size // the stacks keep it alive
	}
	return State{v, v.starts[g]}
}

// Allowed has bit id%64 of word id/64 set for each id that may come next. States
// share it, so it must not be changed.
func (s State) Allowed() []uint64 {
	s.v.lock()
	defer s.v.mu.Unlock()
	return s.v.mask(s.at)
}

// Next returns the state after id, or s and false if id is not allowed. After an
// end id, only end ids are.
func (s State) Next(id int) (State, bool) {
	v := s.v
	if id < 0 || id >= len(v.pieces) {
		return s, false
	}
	v.lock()
	defer v.mu.Unlock()
	next := stuck
	if piece := v.pieces[id]; piece != nil {
		next = s.at
		for _, b := range piece {
			next = v.step(next, b)
		}
	}
	for _, e := range s.at.entries {
		if e.g.kind == tokenKind && e.g.id == id {
			v.pop(e.then)
		} else if e.g == end && slices.Contains(v.endIDs, id) {
			v.resume(e)
		}
	}
	if len(v.found) > 0 {
		v.found = append(v.found, next.entries...)
		next = v.settle()
	}
	if next == stuck {
		return s, false
	}
	return State{v, next}, true
}
