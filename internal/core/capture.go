package core

import (
	"fmt"

	"github.com/weft/weft/internal/device"
)

// Capture is a recorded list of ops, and a hold on all the memory they name.
type Capture struct {
	rank    *Rank
	ops     []device.Op
	program device.Program // nil once closed
	before  []func()       // each replay

	made   []*storage
	pinned map[*storage]bool // its inputs, its constants and, once recorded, its results
	spare  allocator         // its temporaries, which only it may reuse
}

// Capture records the ops that f issues, and runs none of them.
func (r *Rank) Capture(f func()) *Capture {
	r.RequireEager("starting another capture")
	r.requireNoTape("starting a capture")
	c := &Capture{rank: r, pinned: map[*storage]bool{}}
	r.recording = c
	defer func() { r.recording = nil }()
	f()
	for i := 0; i < len(c.made); i++ { // unsharing makes more
		if s := c.made[i]; len(s.users) > 0 {
			s.users[0].unshare()
			c.pinned[s] = true
			s.pins++
		}
	}
	var err error
	if c.program, err = r.Device.Compile(c.ops); err != nil {
		panic(Halt{fmt.Errorf("compiling a capture: %w", err)})
	}
	return c
}

// RequireEager is for what a replay could not repeat.
func (r *Rank) RequireEager(what string) {
	if r.recording != nil {
		PanicMisuse("%s is not possible inside a capture, whose operations only run when it is replayed", what)
	}
}

func (r *Rank) requireNoTape(what string) {
	if r.tape != nil {
		PanicMisuse("%s is not possible inside autograd.Grad, which would not see its operations: capture the call of Grad", what)
	}
}

// EachRun is for a check on the host that goes with the ops being issued. It calls f
// now or, in a capture, before each replay.
func (r *Rank) EachRun(f func()) {
	if c := r.recording; c != nil {
		c.before = append(c.before, f)
	} else {
		f()
	}
}

func (c *Capture) allocate(bytes int) *storage {
	b, ok := c.spare.reuse(bytes)
	if !ok {
		b = c.rank.allocator.take(c.rank.Device, bytes)
	}
	s := &storage{block: b, maker: c}
	c.made = append(c.made, s)
	return s
}

// pin keeps a tensor from outside the capture where it is.
func (c *Capture) pin(t *Tensor) {
	s := t.store
	if s.maker == c || c.pinned[s] {
		return
	}
	if s.pins == 0 {
		t.unshare()
	}
	c.pinned[s] = true
	s.pins++
}

// Replay queues the recorded ops.
func (c *Capture) Replay() {
	c.rank.RequireEager("replaying a capture")
	c.rank.requireNoTape("replaying a capture")
	if c.program == nil {
		PanicMisuse("the capture was replayed after Close")
	}
	for _, f := range c.before {
		f()
	}
	for _, s := range c.made {
		s.maker = nil
	}
	c.made = nil
	if !c.rank.Aborted() {
		c.program.Replay()
	}
	c.rank.reportFault()
}

// Close releases the capture's memory. Its results keep their last values.
func (c *Capture) Close() {
	if c.program == nil {
		return
	}
	r := c.rank
	c.program.Close()
	for s := range c.pinned {
		s.pins--
		r.release(s)
	}
	for _, class := range c.spare.idle {
		for _, b := range class {
			r.allocator.give(b.block)
		}
	}
	*c = Capture{rank: r}
}
