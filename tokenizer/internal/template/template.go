// Package template renders chat templates as transformers does.
//
// The engine, ardanlabs/jinja, cannot be stopped once it runs, and departs from
// Python's Jinja in ways that change prompts: it trims white space across
// neighbouring tags, keeps the final newline, carries a loop's variables into
// the next round, and knows only part of Python's string escapes and methods.
// So a template is rewritten before the engine sees it. White space is settled
// here, all text becomes string literals, and every write, assignment, loop
// round, macro call and operation that makes a larger value goes through a
// function of ours that keeps the limits.
package template

import (
	"fmt"
	"time"

	"github.com/ardanlabs/jinja"
)

const (
	maxSourceBytes = 256 << 10
	maxTags        = 4096
	maxTagTokens   = 8192
	maxDepth       = 64 // of brackets, macro calls and stored values
	maxSteps       = 1 << 20
	maxRange       = 100_000 // as in Jinja's sandbox
	maxTime        = time.Second

	// One value may have valueBytes, and the prompt promptBytes, beyond an
	// allowance that grows with the chat.
	valueBytes   = 4 << 20
	promptBytes  = 512 << 10
	maxBytes     = 64 << 20  // whatever the allowance
	maxMadeBytes = 256 << 20 // in all the values made on the way
)

// A Template is safe for concurrent use.
type Template struct {
	engine   *jinja.Template
	patience time.Duration
}

// A Message is one turn of a chat.
type Message struct{ Role, Content string }

// Input is what a template can see.
type Input struct {
	Messages         []Message
	Tokens           map[string]string // bos_token and the like
	GenerationPrompt bool
	Now              time.Time
}

// Compile parses a template.
func Compile(source string) (_ *Template, err error) {
	defer enginePanic(&err)
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes and the limit is %d", len(source), maxSourceBytes)
	}
	parts, err := scan(source)
	if err != nil {
		return nil, err
	}
	rewritten, err := rewrite(parts)
	if err != nil {
		return nil, err
	}
	engine, err := jinja.Compile(rewritten)
	if err != nil {
		return nil, err
	}
	return &Template{engine, maxTime}, nil
}

// Render returns the text of a chat.
func (t *Template) Render(in Input) (_ string, err error) {
	defer enginePanic(&err)
	messages := make([]jinja.Value, len(in.Messages))
	allowance := 0
	for i, m := range in.Messages {
		allowance += 1024 + 16*(len(m.Role)+len(m.Content))
		messages[i] = jinja.NewDict()
		messages[i].AsDict().Set("role", jinja.NewString(m.Role))
		messages[i].AsDict().Set("content", jinja.NewString(m.Content))
	}
	vars := map[string]jinja.Value{}
	for name, token := range in.Tokens {
		vars[name] = jinja.NewString(token)
	}
	vars["messages"] = jinja.NewList(messages)
	vars["add_generation_prompt"] = jinja.NewBool(in.GenerationPrompt)
	vars["tools"], vars["documents"] = jinja.None(), jinja.None()

	define := func(name string, f function) { vars[name] = jinja.NewCallable(name, f) }
	m := &meter{deadline: time.Now().Add(t.patience), limit: min(valueBytes+allowance, maxBytes)}
	for name, f := range m.functions() {
		define(own+name, f)
	}
	define("range", m.counted(m.boundedRange))
	define("strftime_now", strftime(in.Now))
	prompt, err := t.engine.RenderValues(vars)
	if limit := promptBytes + allowance; len(prompt) > limit {
		return "", fmt.Errorf("it wrote %d bytes, and the limit for this chat is %d", len(prompt), limit)
	}
	return prompt, err
}

// own starts the names that the rewriting adds.
const own = "_weft_"

type (
	keywords = map[string]jinja.Value
	function = func(args []jinja.Value, named keywords) (jinja.Value, error)
)

// enginePanic makes an error of a panic. The engine's values, in its filters
// and ours, panic when a template passes the wrong type or too few arguments.
func enginePanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("an operation got the wrong kind of value: %v", cause)
	}
}
