package models

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/internal/grammar"
	"github.com/weft/weft/internal/reply"
	"github.com/weft/weft/tokenizer"
)

// maxGrammarBytes bounds the compiled tools of a request, and the grammars that a model keeps.
const maxGrammarBytes = 64 << 20

// constraints is what a model needs to make replies fit. It costs nothing until one must.
type constraints struct {
	once       sync.Once
	vocabulary *grammar.Vocabulary
	controls   map[string]int // by spelling
	spaced     bool           // the tokenizer starts a text with a space, which it then drops

	mu       sync.Mutex
	grammars map[[sha256.Size]byte]*grammar.Grammar
	held     int
}

// A demand is all that decides a reply's grammar.
type demand struct {
	schema []byte
	tools  []toolSchema // those that may be called
	forced bool         // one of them must be
	call   reply.Syntax
	// If the reply may be free text, that has none of callSigns.
	callSigns []string
	answer    string
	think     reply.Pair // empty if there may be no reasoning, and without Open if it has begun
	spaced    bool
}

type toolSchema struct {
	name       string
	parameters []byte
}

// constraint returns the state in which r's reply starts, or the zero one if it is free.
func (m *Model) constraint(r *Request, prompt []int) (grammar.State, error) {
	forced, field, what := r.ToolChoice.Mode == ToolsRequired || r.ToolChoice.Name != "", "Schema", "a schema"
	switch {
	case forced:
		field, what = "ToolChoice", "a required tool call"
	case len(r.Schema) > 0:
	case r.ToolChoice.Strict && r.ToolChoice.Mode == ToolsAuto && len(r.Tools) > 0:
		field, what = "ToolChoice", "a strict tool"
	default:
		return grammar.State{}, nil
	}
	if r.IgnoreEOS {
		return grammar.State{}, badField("IgnoreEOS", "the end of the sequence cannot be ignored with %s, since nothing may follow it", what)
	}
	t, err := m.tokenizer()
	if err != nil {
		return grammar.State{}, badField(field, "%s needs a tokenizer: %w", what, err)
	}
	c := &m.constraints
	c.once.Do(func() { c.read(t, m.vocabulary, m.endIDs) })
	g, err := c.cached(newDemand(t, r, prompt, forced, c.spaced))
	if err != nil {
		return grammar.State{}, err
	}
	if err := c.vocabulary.Check(g); err != nil {
		return grammar.State{}, badField(field, "%s cannot be enforced: %w", what, err)
	}
	return c.vocabulary.Start(g), nil
}

func (c *constraints) read(t *tokenizer.Tokenizer, ids int, endIDs []int) {
	c.controls, c.grammars = map[string]int{}, map[[sha256.Size]byte]*grammar.Grammar{}
	pieces := make([][]byte, ids)
	for id := range pieces {
		if piece := t.Bytes(id); t.IsControl(id) && len(piece) > 0 {
			c.controls[string(piece)] = id
		} else {
			pieces[id] = piece
		}
	}
	c.vocabulary = grammar.NewVocabulary(pieces, endIDs)
	first, _ := t.Encode("{", tokenizer.EncodeOptions{Bare: true})
	c.spaced = len(first) > 0 && strings.HasPrefix(string(t.Bytes(first[0])), " ")
}

func newDemand(t *tokenizer.Tokenizer, r *Request, prompt []int, forced, spaced bool) demand {
	f, thinking := replyFormat(t, r, prompt)
	d := demand{schema: r.Schema, forced: forced, call: f.Call, spaced: spaced || !r.chats(t)}
	if !forced && len(r.Schema) == 0 {
		d.callSigns = f.CallSigns()
	}
	if thinking {
		d.think.Close, d.answer = f.Think.Close, f.Answer
	} else if r.chats(t) || r.Parse {
		d.think, d.answer = f.Think, f.Answer
		// A template turns reasoning off by closing it. Harmony's prompts all end so.
		var end []byte
		for _, id := range prompt[max(0, len(prompt)-16):] {
			end = append(end, t.Bytes(id)...)
		}
		if f.Answer == "" && strings.HasSuffix(strings.TrimSpace(string(end)), f.Think.Close) {
			d.think = reply.Pair{}
		}
	}
	choice := r.ToolChoice
	d.call.Single = d.call.Single || choice.Single || choice.Name != ""
	for _, tool := range r.Tools {
		if choice.Mode != ToolsNone && (choice.Name == "" || choice.Name == tool.Name) {
			d.tools = append(d.tools, toolSchema{tool.Name, tool.Parameters})
		}
	}
	return d
}

// cached is compile, remembered. Requests that share a grammar share its masks.
func (c *constraints) cached(d demand) (*grammar.Grammar, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %#v %q %q %q %t", d.schema, d.tools, d.forced, d.call, d.callSigns, d.answer, d.think, d.spaced))
	c.mu.Lock()
	g := c.grammars[key]
	c.mu.Unlock()
	if g != nil {
		return g, nil
	}
	g, err := c.compile(d)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier := c.grammars[key]; earlier != nil {
		return earlier, nil
	}
	for other, old := range c.grammars { // in a random order
		if c.held+g.Size() <= maxGrammarBytes {
			break
		}
		delete(c.grammars, other)
		c.held -= old.Size()
	}
	c.grammars[key], c.held = g, c.held+g.Size()
	return g, nil
}

func (c *constraints) compile(d demand) (*grammar.Grammar, error) {
	var bodies []*grammar.Grammar
	if len(d.schema) > 0 {
		value, err := grammar.JSONSchema(d.schema)
		if err != nil {
			return nil, badField("Schema", "the schema is refused: %w", err)
		}
		if !d.forced {
			bodies = append(bodies, grammar.Sequence(c.spelled(d.answer), value))
		}
	}
	if len(d.tools) > 0 {
		calls, err := c.calls(d)
		if err != nil {
			return nil, err
		}
		switch text := grammar.FreeText(d.callSigns...); {
		case d.callSigns == nil:
			bodies = append(bodies, calls)
		case d.answer != "": // words and calls are different messages
			bodies = append(bodies, calls, grammar.Sequence(c.spelled(d.answer), text))
		default:
			bodies = append(bodies, grammar.Sequence(text, grammar.Optional(calls)))
		}
	}

	start := grammar.Sequence()
	if d.spaced {
		start = grammar.Optional(grammar.Text(" "))
	}
	if d.think.Close != "" {
		breaks := grammar.Repeat(grammar.Text("\n"), 0, 2)
		// A parser also ends reasoning at a tag that is spelled out.
		tags := append(c.controlsIn(d.think.Open+d.think.Close), d.think.Close)
		reasoning := grammar.Sequence(grammar.FreeText(tags...), c.spelled(d.think.Close), breaks)
		if d.think.Open == "" {
			start = reasoning
		} else {
			start = grammar.Sequence(start, grammar.Optional(grammar.Sequence(breaks, c.spelled(d.think.Open), reasoning)))
		}
	}
	return grammar.Sequence(start, grammar.Choice(bodies...)), nil
}

// calls is one or more calls of the tools, as the model was trained to write them.
func (c *constraints) calls(d demand) (*grammar.Grammar, error) {
	s := d.call
	var tags *grammar.Tags
	if s.KeyOpen != "" {
		tags = &grammar.Tags{
			KeyOpen: c.spelled(s.KeyOpen), KeyClose: c.spelled(s.KeyClose), ValueClose: c.spelled(s.ValueClose), ValueEnd: strings.TrimSpace(s.ValueClose),
		}
	}
	var tools []*grammar.Grammar
	size, middle := 0, c.spelled(s.Middle)
	for _, tool := range d.tools {
		if len(tool.parameters) == 0 || string(tool.parameters) == "null" {
			tool.parameters = []byte(`{"properties":{}}`)
		}
		arguments, err := grammar.Arguments(tool.parameters, tags)
		if err != nil {
			return nil, badField("Tools", "the parameters of the tool %q are refused: %w", tool.name, err)
		}
		if size += arguments.Size(); size > maxGrammarBytes {
			return nil, badField("Tools", "the tools' parameters are too complex: compiled, they pass the limit of %d bytes", maxGrammarBytes)
		}
		tools = append(tools, grammar.Sequence(grammar.Text(tool.name), middle, arguments))
	}
	call, more := grammar.Sequence(c.spelled(s.Open), grammar.Choice(tools...), c.spelled(s.Close)), grammar.Unlimited
	if s.Single {
		more = 0
	}
	return grammar.Sequence(c.spelled(s.Begin), call, grammar.Repeat(grammar.Sequence(c.spelled(s.Separator), call), 0, more), c.spelled(s.End)), nil
}

// controlsIn returns the spellings of the control tokens that are in text, the longest first.
func (c *constraints) controlsIn(text string) []string {
	found := slices.DeleteFunc(slices.Collect(maps.Keys(c.controls)), func(spelling string) bool { return !strings.Contains(text, spelling) })
	slices.SortFunc(found, func(a, b string) int { return len(b) - len(a) })
	return found
}

// spelled is a format's text, with the control tokens that it spells.
func (c *constraints) spelled(text string) *grammar.Grammar {
	controls := c.controlsIn(text)
	if len(controls) == 0 {
		return grammar.Text(text)
	}
	before, after, _ := strings.Cut(text, controls[0])
	return grammar.Sequence(c.spelled(before), grammar.Token(c.controls[controls[0]]), c.spelled(after))
}
