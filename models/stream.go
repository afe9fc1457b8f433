package models

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/tokenizer"
)

// Token is one generated token.
type Token struct {
	ID int
	// Text is what the token completes. A character whose bytes span tokens
	// comes whole with the last of them. Without a tokenizer it is empty.
	Text string
	// Likelihood is nil unless the request has LogProbs.
	Likelihood *Likelihood
}

// Finish is why generation ended.
type Finish string

// The ways to finish. A request that fails or is cancelled has none.
const (
	FinishEOS    Finish = "eos"
	FinishLength Finish = "length"
	FinishStop   Finish = "stop" // at one of the request's Stop or StopIDs
)

// Result is a whole continuation.
type Result struct {
	PromptIDs []int
	// IDs includes a final end-of-sequence id, which Text leaves out.
	IDs    []int
	Text   string
	Finish Finish
	// LogProbs has one for each of IDs, if the request has LogProbs.
	LogProbs []Likelihood
	// Prefill is from the request's first step to its first token, and Decode
	// from there to its last.
	Prefill, Decode time.Duration
}

// Stream is a continuation in progress, for one goroutine to read. Generation
// does not wait for it to be read.
type Stream struct {
	job      *engine.Job
	cancel   context.CancelFunc
	decoder  *tokenizer.Stream
	ids      []int
	logProbs []Likelihood
	text     strings.Builder
}

// newStream makes a request's job, and does not submit it.
func (m *Model) newStream(ctx context.Context, r *Request, request engine.Request) *Stream {
	ctx, cancel := context.WithCancel(ctx)
	s := &Stream{job: engine.NewJob(ctx, request), cancel: cancel}
	if t, err := m.tokenizer(); err == nil {
		s.decoder = t.NewStream()
		if !r.chats(t) {
			// Some decoders drop the space before a text's first word.
			for _, id := range request.Prompt {
				s.decoder.Add(id)
			}
		}
	}
	return s
}

// Tokens yields the tokens as they come. Leaving the loop early cancels the
// request. [Stream.Result] then says how it ended.
func (s *Stream) Tokens() iter.Seq[Token] {
	return func(yield func(Token) bool) {
		defer s.cancel() // at the end too, or a long-lived parent context would keep it
		for g := range s.job.Tokens {
			if !yield(s.receive(g)) {
				return
			}
		}
	}
}

func (s *Stream) receive(g engine.Token) Token {
	token := Token{ID: g.ID}
	if s.decoder != nil {
		if g.Finish != engine.EOS {
			token.Text = s.decoder.Add(g.ID)
		}
		if g.Finish != "" {
			token.Text += s.decoder.Flush()
		}
	}
	if g.Likelihood != nil {
		token.Likelihood = likelihood(g.Likelihood)
		s.logProbs = append(s.logProbs, *token.Likelihood)
	}
	s.ids = append(s.ids, g.ID)
	s.text.WriteString(token.Text)
	return token
}

// Result waits for the end. With an error, it holds what there was by then.
func (s *Stream) Result() (Result, error) {
	for g := range s.job.Tokens {
		s.receive(g)
	}
	s.cancel()
	j := s.job
	return Result{
		PromptIDs: slices.Clone(j.Prompt), IDs: slices.Clone(s.ids), Text: s.text.String(),
		Finish: Finish(j.Finish), LogProbs: slices.Clone(s.logProbs), Prefill: j.Prefill, Decode: j.Decode,
	}, j.Err
}
