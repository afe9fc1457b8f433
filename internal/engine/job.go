package engine

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Request is what a job is to do.
type Request struct {
	Prompt []int
	// Limit is the most tokens to generate. With 0, the prompt is read for Scoring.
	Limit int
	// Salt keeps its pages from the jobs that have another.
	Salt string
	// Adapter is as in [layers.Entry].
	Adapter int
	Choice
	Scoring
}

// A Job is a request on its way. Once submitted it is the scheduler's, until its
// tokens end.
type Job struct {
	Request

	Finish          Finish
	CachedTokens    int // of its prompt, which it did not have to read
	Prefill, Decode time.Duration
	Err             error

	outbox  outbox
	ctx     context.Context
	unwatch func() bool
	ids     []int // the prompt, and what has been generated
	started time.Time
	chooser chooser

	family *family
	realm  int  // see key
	given  int  // the length of its prompt, or for a draft that of the job it is for
	awaits fork // a prefix that another job has yet to read

	// While it runs:
	sequence *sequence
	prompt   int // the length that its rotation takes the prompt to have
	mark     int // where its prompt leaves another's, if the windows there are to be kept
	chunk    int // of its ids, in the step being planned
	speculation
}

// An outbox is the tokens that have been sent and not yet read. Sending never waits.
type outbox struct {
	sync.Mutex
	changed sync.Cond
	tokens  []Token
	read    int
	ended   bool
}

// NewJob makes a job that ending ctx cancels.
func NewJob(ctx context.Context, r Request) *Job {
	j := &Job{Request: r, ctx: ctx, ids: slices.Clip(r.Prompt), given: len(r.Prompt)}
	j.outbox.changed.L = &j.outbox
	return j
}

// Tokens yields each token once, as it comes, until the job ends.
func (j *Job) Tokens(yield func(Token) bool) {
	for t, ok := j.outbox.next(); ok && yield(t); t, ok = j.outbox.next() {
	}
}

// Wait discards its tokens, and returns its Err.
func (j *Job) Wait() error {
	j.Tokens(func(Token) bool { return true })
	return j.Err
}

func (o *outbox) next() (t Token, ok bool) {
	o.Lock()
	defer o.Unlock()
	for len(o.tokens) == 0 {
		if o.ended {
			return t, false
		}
		o.changed.Wait()
	}
	t = o.tokens[o.read]
	if o.read++; o.read == len(o.tokens) {
		o.tokens, o.read = o.tokens[:0], 0
	}
	return t, true
}

// longest is the most tokens that its sequence will hold.
func (j *Job) longest() int { return len(j.Prompt) + max(j.Limit-1, 0) }

// unread is how many of its ids no step has been given.
func (j *Job) unread() int { return len(j.ids) - j.sequence.Length }

// decodes reports whether it has only its last id to read, and the next to draw.
func (j *Job) decodes() bool { return j.Limit > 0 && j.sequence.Length > 0 && j.unread() <= 1 }

// send delivers the token that its ids have just gained.
func (j *Job) send(t Token) {
	if elapsed := time.Since(j.started); len(j.ids) == len(j.Prompt)+1 {
		j.Prefill = elapsed
	} else {
		j.Decode = elapsed - j.Prefill
	}
	j.outbox.Lock()
	defer j.outbox.Unlock()
	j.outbox.tokens = append(j.outbox.tokens, t)
	j.outbox.changed.Signal()
}

func (j *Job) end(err error) {
	j.Err = err
	if j.unwatch != nil {
		j.unwatch()
	}
	j.outbox.Lock()
	defer j.outbox.Unlock()
	j.outbox.ended = true
	j.outbox.changed.Broadcast()
}
