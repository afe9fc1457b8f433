package serve

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

// A completion continues each of some prompts.
type completion struct {
	settings
	prompts []prompt
	// With echoOnly, max_tokens was 0, which a Request takes for no limit.
	echo, echoOnly bool
	tokenizer      *tokenizer.Tokenizer // may be nil
}

// A prompt is a text or ids.
type prompt struct {
	param string
	text  string
	ids   []int
}

func (x *exchange) complete() error {
	var c completion
	if err := x.parse(func(o *object) { c = x.readCompletion(o) }); err != nil {
		return err
	}
	c.request.Adapter = x.adapter
	tokens := 0
	for _, p := range c.prompts {
		if c.echo { // a byte makes at most one token
			tokens += c.n * min(len(p.text)+len(p.ids), x.model.Context())
		}
		if !c.echoOnly {
			tokens += c.n * x.mostTokens(&c.request)
		}
	}
	if err := c.checkLogProbs(tokens); err != nil {
		return err
	}
	return x.generate(&c.settings, x.envelope("cmpl-", "text_completion"), "prompt", c.n*len(c.prompts), func(ctx context.Context) ([]choice, error) {
		return x.startCompletion(ctx, &c)
	})
}

// defaultCompletionTokens is the protocol's.
const defaultCompletionTokens = 16

func (s *Server) readCompletion(o *object) completion {
	c := completion{settings: s.readSettings(o), prompts: readPrompts(o)}
	r, least := &c.request, 1
	if set(o, "echo", &c.echo); c.echo {
		least = 0
	}
	c.echoOnly = c.readLimit(o, least) && r.MaxTokens == 0
	r.MaxTokens, r.Raw = cmp.Or(r.MaxTokens, defaultCompletionTokens), true
	r.LogProbs = setWithin(o, "logprobs", &r.TopLogProbs, 0, models.MaxTopLogProbs)
	o.only("best_of", fmt.Sprint(c.n))
	if c.tokenizer, _ = s.model.Tokenizer(); c.tokenizer == nil {
		c.tokenIDs = true // there is no text to give
	}
	return c
}

func readPrompts(o *object) (prompts []prompt) {
	add := func(key string, raw json.RawMessage) {
		p := prompt{param: key}
		if raw[0] == '[' {
			p.ids = o.ids(key, raw)
		} else {
			p.text, _ = decode[string](o, key, raw)
		}
		if prompts = append(prompts, p); p.text == "" && len(p.ids) == 0 {
			o.fail(key, "is empty")
		}
	}
	// A list of numbers is one prompt.
	if first := bytes.TrimLeft(bytes.TrimPrefix(o.fields["prompt"], []byte("[")), " \t\r\n"); o.starts("prompt", '[') && (first[0] == '"' || first[0] == '[') {
		o.items("prompt", maxInputs, add)
	} else if o.need("prompt"); o.has("prompt") {
		add("prompt", o.take("prompt"))
	}
	return prompts
}

func (x *exchange) startCompletion(ctx context.Context, c *completion) ([]choice, error) {
	choices := make([]choice, c.n*len(c.prompts))
	for i, p := range c.prompts {
		if c.echoOnly {
			break
		}
		r := c.fresh()
		r.Prompt, r.IDs = p.text, p.ids
		streams, err := x.model.Samples(ctx, r, c.n)
		if err != nil {
			return nil, blame(err, p.param)
		}
		for sample, stream := range streams {
			choices[i*c.n+sample] = choice{stream: stream, countsPrompt: sample == 0}
		}
	}
	echoes, ctx := errgroup.WithContext(ctx) // their scores share steps
	for i, p := range c.prompts {
		echoes.Go(func() error {
			opening, err := x.echo(ctx, c, p)
			for index := i * c.n; index < (i+1)*c.n; index++ {
				choices[index].opening, choices[index].render = opening, c.renderer(index, opening)
			}
			return blame(err, p.param)
		})
	}
	return choices, echoes.Wait()
}

// echo is a prompt as the start of its choices, if it is wanted there.
func (x *exchange) echo(ctx context.Context, c *completion, p prompt) (*part, error) {
	if !c.echo {
		return nil, nil
	}
	echo := &part{text: p.text, ids: p.ids}
	if c.request.LogProbs || c.echoOnly || c.tokenIDs && p.ids == nil {
		scores, err := x.model.ScoreAdapted(ctx, models.Input{Text: p.text, IDs: p.ids}, c.request.TopLogProbs, x.adapter)
		if err != nil {
			return nil, err
		}
		if echo.ids = scores.IDs; c.echoOnly {
			x.count(len(scores.IDs), 0, 0)
		}
		if c.request.LogProbs {
			echo.likelihoods = likelihoods(scores)
		}
	}
	if p.ids != nil && c.tokenizer != nil {
		echo.text = c.tokenizer.Decode(p.ids)
	}
	return echo, nil
}

func likelihoods(scores models.Scores) []*models.Likelihood {
	all := make([]*models.Likelihood, len(scores.IDs))
	for i := 1; i < len(all); i++ {
		if all[i] = (&models.Likelihood{LogProb: scores.LogProbs[i]}); scores.Top != nil {
			all[i].Top = scores.Top[i]
		}
	}
	return all
}

type completionChoice struct {
	Index    int                 `json:"index"`
	Text     string              `json:"text"`
	LogProbs *completionLogProbs `json:"logprobs"`
	Finish   *string             `json:"finish_reason"`
	TokenIDs []int               `json:"token_ids,omitempty"`
}

func (c *completion) renderer(index int, echo *part) func(part) any {
	at := cursor{tokenizer: c.tokenizer}
	if echo != nil {
		at.echo, at.echoed = echo.text, len(echo.ids)
	}
	return func(p part) any {
		rendered := &completionChoice{Index: index, Text: p.text, LogProbs: at.logProbs(p), Finish: orNull(p.finish)}
		if c.tokenIDs {
			rendered.TokenIDs = p.ids
		}
		return rendered
	}
}
