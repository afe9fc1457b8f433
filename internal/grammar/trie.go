package grammar

import (
	"bytes"
	"slices"
)

// A trie holds tokens by their bytes. A node's children lie side by side, since
// a walk refuses most of them.
type trie struct {
	nodes []trieNode // the root, and a last one that only ends the children of the one before
	ids   []int32    // in the order of their bytes
}

type trieNode struct {
	children int32 // the first; they end where the next node's begin
	from, to int32 // the ids that end here
	label    byte
}

func newTrie(pieces [][]byte, ids []int32) *trie {
	slices.SortFunc(ids, func(x, y int32) int { return bytes.Compare(pieces[x], pieces[y]) })
	t := &trie{nodes: []trieNode{{to: int32(len(ids))}}, ids: ids}
	// Until its turn, a node's ids are all those at it and below.
	for n, depth, levelEnd := 0, 0, 1; n < len(t.nodes); n++ {
		if n == levelEnd {
			depth, levelEnd = depth+1, len(t.nodes)
		}
		i, to := t.nodes[n].from, t.nodes[n].to
		for i < to && len(pieces[ids[i]]) == depth {
			i++
		}
		t.nodes[n].to, t.nodes[n].children = i, int32(len(t.nodes))
		for i < to {
			child := trieNode{from: i, label: pieces[ids[i]][depth]}
			for i < to && pieces[ids[i]][depth] == child.label {
				i++
			}
			child.to = i
			t.nodes = append(t.nodes, child)
		}
	}
	t.nodes = append(t.nodes, trieNode{children: int32(len(t.nodes))})
	return t
}

// walk sets the bits of the tokens below node n that state s allows. Once the
// automaton's work is past the limit it goes no deeper.
func (t *trie) walk(a *automaton, s *stack, n int32, limit int, mask []uint64) {
	if s == stuck {
		return
	}
	m := a.memoOf(s)
	for c, last := t.nodes[n].children, t.nodes[n+1].children; c < last; c++ {
		child := &t.nodes[c]
		if !s.first.has(child.label) {
			continue
		}
		next := *m.after(s, child.label)
		if next == nil {
			if n > 0 && a.work > limit {
				continue
			}
			next = a.step(s, child.label)
		}
		if next == stuck {
			continue
		}
		for _, id := range t.ids[child.from:child.to] {
			mask[id>>6] |= 1 << (id & 63)
		}
		if child.children < t.nodes[c+1].children {
			t.walk(a, next, c, limit, mask)
		}
	}
}
