package engine

import (
	"context"
	"slices"
	"time"
)

// Request is what a job is to do.
type Request struct {
	Prompt []int
	// Limit is the most tokens to generate. With 0, the prompt is read for Scoring.
	Limit int
	Choice
	Scoring
}

// A Job is a request on its way. Once submitted it is the scheduler's, until Tokens
// is closed.
type Job struct {
	Request
	Tokens chan Token // has room for all of them

	Finish          Finish
	Prefill, Decode time.Duration
	Err             error

	ctx     context.Context
	unwatch func() bool
	ids     []int // the prompt, and what has been generated
	started time.Time
	chooser chooser

	// While it runs:
	serial int // names its sequence on every rank
	fed    int // tokens in that sequence
	prompt int // the length that their rotation takes its prompt to have
	pages  int // set aside for it
}

// NewJob makes a job that ending ctx cancels.
func NewJob(ctx context.Context, r Request) *Job {
	return &Job{Request: r, Tokens: make(chan Token, r.Limit), ctx: ctx, ids: slices.Clip(r.Prompt)}
}

// longest is the most tokens that its sequence will hold.
func (j *Job) longest() int { return len(j.Prompt) + max(j.Limit-1, 0) }

// send delivers the token that its ids have just gained.
func (j *Job) send(t Token) {
	if elapsed := time.Since(j.started); len(j.ids) == len(j.Prompt)+1 {
		j.Prefill = elapsed
	} else {
		j.Decode = elapsed - j.Prefill
	}
	j.Tokens <- t
}

func (j *Job) end(err error) {
	j.Err = err
	if j.unwatch != nil {
		j.unwatch()
	}
	close(j.Tokens)
}
