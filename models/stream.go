package models

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/reply"
	"github.com/weft/weft/tokenizer"
)

// Token is one generated token.
type Token struct {
	ID int
	// Text is what the token completes. A character whose bytes span tokens
	// comes whole with the last of them. Without a tokenizer it is empty.
	// What may be the start of a stop string or of a tag waits for a later token.
	Text string
	// Reasoning is more of the model's reasoning, if the request is parsed.
	Reasoning string
	// Likelihood is nil unless the request has LogProbs.
	Likelihood *Likelihood

	calls *[]tokenizer.CallDelta // a pointer, so that tokens can be compared
}

// Calls are the tool calls that the token completes. Each comes whole, in one delta,
// once it is known to be well formed.
func (t Token) Calls() []tokenizer.CallDelta {
	if t.calls == nil {
		return nil
	}
	return *t.calls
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
	// CachedTokens is how many of them were reused from the cache, and not read.
	CachedTokens int
	// IDs includes a final end-of-sequence id, which Text leaves out.
	IDs    []int
	Text   string
	Finish Finish
	// Reasoning and ToolCalls are what a parsed request's Text leaves out. A call that
	// is malformed, or cut off by the limit or a stop string, stays in Text.
	Reasoning string
	ToolCalls []tokenizer.ToolCall
	// LogProbs has one for each of IDs, if the request has LogProbs.
	LogProbs []Likelihood
	// Prefill is from the request's first step to its first token, and Decode
	// from there to its last.
	Prefill, Decode time.Duration
}

// Stream is a continuation in progress, for one goroutine to read. Generation
// does not wait for it to be read.
type Stream struct {
	job     *engine.Job
	cancel  context.CancelFunc
	decoder *detokenizer  // nil without a tokenizer
	parser  *reply.Parser // nil unless the reply is parsed
	oneCall bool

	ids             []int
	logProbs        []Likelihood
	text, reasoning strings.Builder
	calls           []tokenizer.ToolCall
}

// newStream makes a request's job, and does not submit it.
func (m *Model) newStream(ctx context.Context, r *Request, request engine.Request) *Stream {
	s := &Stream{oneCall: r.ToolChoice.Single}
	if t, err := m.tokenizer(); err == nil {
		var format *reply.Format
		if r.Parse || len(r.Tools) > 0 || len(r.Schema) > 0 {
			var thinking bool
			format, thinking = replyFormat(t, r, request.Prompt)
			callable := slices.Clone(r.Tools)
			if r.ToolChoice.Mode == ToolsNone {
				callable = nil
			}
			s.parser = reply.NewParser(format, thinking, callable)
			if len(r.Schema) > 0 {
				s.parser.ExpectJSON()
			}
		}
		s.decoder = newDetokenizer(t, r, request.Prompt, format)
		if len(r.Stop) > 0 {
			// The engine has its own, so that it stops however far behind the reader is.
			ahead := newDetokenizer(t, r, request.Prompt, format)
			request.Stops = func(id int) bool {
				_, _, stopped := ahead.add(id)
				return stopped
			}
		}
	}
	ctx, s.cancel = context.WithCancel(ctx)
	s.job = engine.NewJob(ctx, request)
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
		s.decode(g, &token)
	}
	if g.Likelihood != nil {
		token.Likelihood = likelihood(g.Likelihood)
		s.logProbs = append(s.logProbs, *token.Likelihood)
	}
	s.ids = append(s.ids, g.ID)
	s.text.WriteString(token.Text)
	s.reasoning.WriteString(token.Reasoning)
	return token
}

func (s *Stream) decode(g engine.Token, token *Token) {
	var text, tag, last string
	var stopped bool
	ended := g.Finish == engine.EOS || g.Finish == engine.Stop && slices.Contains(s.job.StopIDs, g.ID)
	if !ended {
		text, tag, stopped = s.decoder.add(g.ID)
	}
	if g.Finish != "" && !stopped {
		last, _ = s.decoder.flush()
	}
	if s.parser == nil {
		token.Text = text + last
		return
	}
	s.extend(token, s.parser.Add(text))
	if tag != "" {
		s.extend(token, s.parser.AddSpecial(tag))
	}
	if g.Finish != "" {
		s.extend(token, s.parser.Add(last))
		s.extend(token, s.parser.Flush(!ended))
	}
}

func (s *Stream) extend(token *Token, d reply.Delta) {
	token.Text += d.Content
	token.Reasoning += d.Reasoning
	for _, call := range d.Calls {
		index := len(s.calls)
		if s.oneCall && index > 0 {
			return
		}
		call.ID = callID(s.job.Prompt, s.ids, index)
		s.calls = append(s.calls, call)
		token.calls = new(append(token.Calls(), tokenizer.CallDelta{Index: index, ID: call.ID, Name: call.Name, Arguments: call.Arguments}))
	}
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
		CachedTokens: j.CachedTokens, Reasoning: s.reasoning.String(), ToolCalls: slices.Clone(s.calls),
		Finish: Finish(j.Finish), LogProbs: slices.Clone(s.logProbs), Prefill: j.Prefill, Decode: j.Decode,
	}, j.Err
}
