package engine

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/grammar"
)

// Offsets is a bias as a [Choice] takes it.
func Offsets(bias map[int]float64) (offsets []uint64) {
	for _, id := range slices.Sorted(maps.Keys(bias)) {
		offsets = append(offsets, device.Offset(id, float32(bias[id])))
	}
	return offsets
}

// A chooser is what a job's draws need to know of its tokens so far. Only the process that
// leads keeps it, and a step carries what it needs, so a rank has no state to fork or undo.
type chooser struct {
	read      int           // how many of the job's ids the rest covers
	seen      []uint64      // the set of them
	counts    map[int]usage // of the generated ones
	penalties []uint64      // an offset for each of those
	state     grammar.State
	scratch   []uint64 // for the lists of draws that follow drafts
}

// A usage is how often an id has been generated, and where in the penalties it is.
type usage struct{ count, place int }

func (c *Choice) penalizesRepeats() bool { return c.Repetition != 0 && c.Repetition != 1 }

func (c *Choice) penalizesCounts() bool { return c.Presence != 0 || c.Frequency != 0 }

func (c *Choice) constrained() bool { return c.Grammar != grammar.State{} }

func (c *Choice) penalty(id, count int) uint64 {
	return device.Offset(id, -float32(c.Presence+c.Frequency*float64(count)))
}

// catchUp reads the ids that are new, and gives up the lists of earlier draws.
func (j *Job) catchUp() {
	c := &j.chooser
	for c.scratch = c.scratch[:0]; c.read < len(j.ids) && j.needsTokens(); c.read++ {
		id := j.ids[c.read]
		if j.penalizesRepeats() {
			c.seen = include(c.seen, 0, id)
		}
		if c.read < len(j.Prompt) {
			c.state = j.Grammar
			continue
		}
		if j.constrained() {
			c.state, _ = c.state.Next(id) // which its mask allowed
		}
		if !j.penalizesCounts() {
			continue
		}
		if c.counts == nil {
			c.counts = map[int]usage{}
		}
		t := c.counts[id]
		if t.count++; t.count == 1 {
			t.place, c.penalties = len(c.penalties), append(c.penalties, 0)
		}
		c.counts[id], c.penalties[t.place] = t, j.penalty(id, t.count)
	}
}

// include adds an id to the set that is words[start:].
func include(words []uint64, start, id int) []uint64 {
	for len(words) <= start+id/64 {
		words = append(words, 0)
	}
	words[start+id/64] |= 1 << (id % 64)
	return words
}

// edits is for the token that follows its ids and then some drafts.
func (j *Job) edits(drafts []int) edits {
	c := &j.chooser
	e := edits{bias: j.Bias, seen: c.seen, penalties: c.penalties, repetition: float32(j.Repetition)}
	if state := c.state; j.constrained() {
		for _, id := range drafts {
			state, _ = state.Next(id)
		}
		e.allowed = state.Allowed()
	}
	if len(drafts) > 0 && j.penalizesRepeats() {
		start := len(c.scratch)
		c.scratch = append(c.scratch, c.seen...)
		for _, id := range drafts {
			c.scratch = include(c.scratch, start, id)
		}
		e.seen = c.scratch[start:]
	}
	if len(drafts) > 0 && j.penalizesCounts() {
		start := len(c.scratch)
		c.scratch = append(c.scratch, c.penalties...)
		for i, id := range drafts {
			if slices.Contains(drafts[:i], id) {
				continue
			}
			t, known := c.counts[id]
			if !known {
				t.place, c.scratch = len(c.scratch)-start, append(c.scratch, 0)
			}
			for _, other := range drafts[i:] {
				if other == id {
					t.count++
				}
			}
			c.scratch[start+t.place] = j.penalty(id, t.count)
		}
		e.penalties = c.scratch[start:]
	}
	return e
}

// callHook has a goroutine and a copy of the ids for it, so that nothing that it does to
// either can harm another job.
func (j *Job) callHook(logits []float32) error {
	done := make(chan error)
	go func() {
		err := errHookExited
		defer func() {
			switch cause := recover().(type) {
			case nil:
			case error:
				err = fmt.Errorf("the hook panicked: %w\n%s", cause, debug.Stack())
			default:
				err = fmt.Errorf("the hook panicked: %v\n%s", cause, debug.Stack())
			}
			done <- err
		}()
		j.Hook(slices.Clone(j.ids), logits)
		err = nil
	}()
	return <-done
}

var errHookExited = errors.New("the hook ended its goroutine")
