package serve

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

// A part is some of a choice: in a stream what one event adds, and otherwise all of it.
type part struct {
	text, reasoning string
	calls           []tokenizer.CallDelta // each is whole
	ids             []int
	// likelihoods has one for each id, if they were asked for. That of a prompt's first is nil.
	likelihoods []*models.Likelihood
	finish      string
}

// A choice is one sequence of a reply.
type choice struct {
	stream *models.Stream // nil if nothing is to be generated
	// opening comes before the tokens: an echoed prompt, or for a chat nothing but its role.
	opening *part
	// render gives the protocol's form of each of its parts in turn, or nil for one that says nothing.
	render func(part) any
	// countsPrompt is true of the first of a prompt's samples.
	countsPrompt bool
}

// An envelope is a reply, or an event of a stream.
type envelope struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Choices []any  `json:"choices"`
	Usage   *usage `json:"usage,omitempty"`
}

func (x *exchange) envelope(idPrefix, object string) envelope {
	return envelope{ID: idPrefix + rand.Text(), Object: object, Created: x.began.Unix(), Model: cmp.Or(x.adapter, x.opt.Name)}
}

// generate takes places in the queue, has start begin the choices, and answers with them. Nothing
// is sent until all have begun, so that a bad prompt anywhere in a list has its status.
// Input is the parameter that has the prompts.
func (x *exchange) generate(g *settings, e envelope, input string, sequences int, start func(context.Context) ([]choice, error)) error {
	param := "n"
	if g.n == 1 {
		param = input
	}
	if err := x.queue.reserve(sequences, param); err != nil {
		return err
	}
	defer x.queue.free(sequences)
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	followers, ctx := errgroup.WithContext(ctx)
	choices, err := start(ctx)
	if err == nil && g.stream {
		err = x.openStream()
	}
	if err != nil {
		return err
	}

	whole := make([]any, len(choices))
	for i, c := range choices {
		followers.Go(func() (err error) {
			if g.stream {
				return x.streamChoice(c, e)
			}
			whole[i], err = x.gatherChoice(c)
			return err
		})
	}
	if err := followers.Wait(); err != nil {
		return blame(err, input)
	}
	if e.Usage = &x.usage; !g.stream {
		e.Choices = whole
		return x.reply(http.StatusOK, e)
	}
	if e.Choices = []any{}; g.streamUsage {
		if err := x.event(e); err != nil {
			return err
		}
	}
	// It is not flushed until the handler returns, so a client that has it finds its places free.
	return x.write([]byte("data: [DONE]\n\n"))
}

func (x *exchange) streamChoice(c choice, e envelope) error {
	e.Choices = make([]any, 1)
	return x.follow(c, func(p part) error {
		if e.Choices[0] = c.render(p); e.Choices[0] == nil {
			return nil
		}
		return x.event(&e)
	})
}

func (x *exchange) gatherChoice(c choice) (any, error) {
	var whole part
	var text, reasoning []byte
	err := x.follow(c, func(p part) error {
		text, reasoning = append(text, p.text...), append(reasoning, p.reasoning...)
		whole.ids, whole.likelihoods, whole.finish = append(whole.ids, p.ids...), append(whole.likelihoods, p.likelihoods...), p.finish
		whole.calls = append(whole.calls, p.calls...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	whole.text, whole.reasoning = string(text), string(reasoning)
	return c.render(whole), nil
}

// follow passes on a choice's parts. The last has its finish, and nothing else.
func (x *exchange) follow(c choice, emit func(part) error) (err error) {
	if c.opening != nil {
		if err := emit(*c.opening); err != nil {
			return err
		}
	}
	if c.stream == nil {
		return emit(part{finish: "length"})
	}
	last, latency := x.began, x.metrics.firstToken
	for token := range c.stream.Tokens() {
		now := time.Now()
		latency.Update(now.Sub(last).Seconds())
		last, latency = now, x.metrics.gap
		x.metrics.generated.Inc()
		p := part{text: token.Text, reasoning: token.Reasoning, calls: token.Calls(), ids: []int{token.ID}}
		if token.Likelihood != nil {
			p.likelihoods = []*models.Likelihood{token.Likelihood}
		}
		if err = emit(p); err != nil {
			return err
		}
	}
	result, err := c.stream.Result()
	if x.count(0, 0, len(result.IDs)); c.countsPrompt {
		x.count(len(result.PromptIDs), result.CachedTokens, 0)
	}
	switch {
	case err != nil:
		return err
	case result.Finish == models.FinishLength:
		return emit(part{finish: "length"})
	case len(result.ToolCalls) > 0:
		return emit(part{finish: "tool_calls"})
	}
	return emit(part{finish: "stop"})
}
