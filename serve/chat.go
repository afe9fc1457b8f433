package serve

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

func (x *exchange) chat() error {
	var g settings
	if err := x.parse(func(o *object) { g = x.readChat(o) }); err != nil {
		return err
	}
	g.request.Adapter = x.adapter
	if err := g.checkLogProbs(g.n * x.mostTokens(&g.request)); err != nil {
		return err
	}
	e := x.envelope("chatcmpl-", "chat.completion")
	if g.stream {
		e.Object += ".chunk"
	}
	return x.generate(&g, e, "messages", g.n, func(ctx context.Context) ([]choice, error) {
		streams, err := x.model.Samples(ctx, g.fresh(), g.n)
		t, _ := x.model.Tokenizer() // without one there are no streams
		choices := make([]choice, len(streams))
		for i, stream := range streams {
			choices[i] = choice{stream: stream, opening: &part{}, render: g.chatRenderer(t, i), countsPrompt: i == 0}
		}
		return choices, blame(err, "messages")
	})
}

func (s *Server) readChat(o *object) settings {
	g := s.readSettings(o)
	r := &g.request
	r.Parse = true
	g.readLimit(o, 1)
	o.objects("messages", maxMessages, func(o *object) { r.Messages = append(r.Messages, readMessage(o)) })
	if len(r.Messages) == 0 {
		o.fail("messages", "is required, with at least one message")
	}
	readTools(o, r)
	set(o, "logprobs", &r.LogProbs)
	if setWithin(o, "top_logprobs", &r.TopLogProbs, 0, models.MaxTopLogProbs); r.TopLogProbs > 0 && !r.LogProbs {
		o.fail("top_logprobs", "needs logprobs to be true")
	}

	r.Variables = map[string]any{}
	maps.Copy(r.Variables, s.defaults.Variables)
	if effort, ok := get[string](o, effortKey); ok && !s.readsEffort() {
		o.fail(effortKey, "is not supported by this model's chat template")
	} else if ok {
		r.Variables[effortKey] = effort
	}
	variables, _ := get[map[string]json.RawMessage](o, "chat_template_kwargs")
	for name, value := range variables {
		r.Variables[name] = value
	}
	o.only("modalities", `["text"]`)
	o.only("verbosity", `"medium"`)
	return g
}

const effortKey = "reasoning_effort"

// tryEfforts reports whether two efforts give different prompts.
func (s *Server) tryEfforts() bool {
	t, err := s.model.Tokenizer()
	if err != nil {
		return false
	}
	render := func(effort string) string {
		// A template that fails gives "" for both.
		text, _ := t.RenderChat([]tokenizer.Message{{Role: "user", Content: "Hello"}}, tokenizer.ChatOptions{Variables: map[string]any{effortKey: effort}})
		return text
	}
	return render("low") != render("high")
}

type chatChoice struct {
	Index    int           `json:"index"`
	Message  *chatMessage  `json:"message,omitempty"`
	Delta    *chatMessage  `json:"delta,omitempty"`
	LogProbs *chatLogProbs `json:"logprobs"`
	Finish   *string       `json:"finish_reason"`
	TokenIDs []int         `json:"token_ids,omitempty"`
}

type chatMessage struct {
	Role    string `json:"role,omitempty"`
	Content any    `json:"content,omitempty"`
	// Clients know reasoning by either name.
	Reasoning        string     `json:"reasoning,omitempty"`
	ReasoningContent string     `json:"reasoning_content,omitempty"`
	ToolCalls        []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

func (g *settings) chatRenderer(t *tokenizer.Tokenizer, index int) func(part) any {
	opened := false
	return func(p part) any {
		m := &chatMessage{Reasoning: p.reasoning, ReasoningContent: p.reasoning}
		for _, delta := range p.calls {
			call := toolCall{ID: delta.ID, Type: "function"}
			call.Function.Name, call.Function.Arguments = delta.Name, delta.Arguments
			if g.stream {
				call.Index = &delta.Index
			}
			m.ToolCalls = append(m.ToolCalls, call)
		}
		if p.text != "" || !opened {
			m.Content = p.text
		}
		if !opened {
			m.Role, opened = "assistant", true
		}
		c := &chatChoice{Index: index, LogProbs: chatLogProbsOf(t, p), Finish: orNull(p.finish)}
		if g.tokenIDs {
			c.TokenIDs = p.ids
		}
		switch {
		case !g.stream:
			if c.Message = m; len(m.ToolCalls) > 0 {
				m.Content = orNull(p.text)
			}
		case m.Content == nil && p.reasoning == "" && m.ToolCalls == nil && c.LogProbs == nil && c.Finish == nil && c.TokenIDs == nil:
			return nil
		default:
			c.Delta = m
		}
		return c
	}
}
