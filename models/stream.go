package models

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/tokenizer"
)

// Token is one generated token.
type Token struct {
	ID int
	// Text is what the token completes. A character whose bytes span tokens
	// comes whole with the last of them. Without a tokenizer it is empty.
	Text string
}

// Finish is why generation ended.
type Finish string

// The ways to finish. A request that fails or is cancelled has none.
const (
	FinishEOS    Finish = "eos"
	FinishLength Finish = "length"
)

// Result is a whole continuation.
type Result struct {
	PromptIDs []int
	// IDs includes a final end-of-sequence id, which Text leaves out.
	IDs    []int
	Text   string
	Finish Finish
	// Prefill is from the request's first step to its first token, and Decode
	// from there to its last.
	Prefill, Decode time.Duration
}

// Stream is a continuation in progress, for one goroutine to read. Generation
// does not wait for it to be read.
type Stream struct {
	job     *job
	cancel  context.CancelFunc
	decoder *tokenizer.Stream
	ids     []int
	text    strings.Builder
}

// Generate checks a request and starts on it. Ending ctx cancels it.
func (m *Model) Generate(ctx context.Context, r Request) (*Stream, error) {
	prompt, err := m.promptIDs(&r)
	if err != nil {
		return nil, err
	}
	// The last token is never fed back, so it needs no place in the context.
	limit := m.context - len(prompt) + 1
	if r.MaxTokens > 0 {
		limit = min(limit, r.MaxTokens)
	}
	s := &Stream{job: newJob(prompt, limit)}
	s.job.ctx, s.cancel = context.WithCancel(ctx)
	s.job.sampler = newSampler(&r)
	if !r.IgnoreEOS {
		s.job.endIDs = m.endIDs
	}
	if t, err := m.tokenizer(); err == nil {
		s.decoder = t.NewStream()
		if !r.chats(t) {
			// Some decoders drop the space before a text's first word.
			for _, id := range prompt {
				s.decoder.Add(id)
			}
		}
	}
	m.engine.submit(s.job)
	return s, nil
}

// Tokens yields the tokens as they come. Leaving the loop early cancels the
// request. [Stream.Result] then says how it ended.
func (s *Stream) Tokens() iter.Seq[Token] {
	return func(yield func(Token) bool) {
		defer s.cancel() // at the end too, or a long-lived parent context would keep it
		for g := range s.job.tokens {
			if !yield(s.receive(g)) {
				return
			}
		}
	}
}

func (s *Stream) receive(g generated) Token {
	token := Token{ID: g.id}
	if s.decoder != nil {
		if g.finish != FinishEOS {
			token.Text = s.decoder.Add(g.id)
		}
		if g.finish != "" {
			token.Text += s.decoder.Flush()
		}
	}
	s.ids = append(s.ids, g.id)
	s.text.WriteString(token.Text)
	return token
}

// Result waits for the end. With an error, it holds what there was by then.
func (s *Stream) Result() (Result, error) {
	for g := range s.job.tokens {
		s.receive(g)
	}
	s.cancel()
	j := s.job
	return Result{
		PromptIDs: slices.Clone(j.prompt), IDs: slices.Clone(s.ids), Text: s.text.String(),
		Finish: j.finish, Prefill: j.prefill, Decode: j.decode,
	}, j.err
}
