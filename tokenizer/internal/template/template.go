// Package template renders chat templates as transformers' sandboxed Jinja does.
//
// Source becomes tokens (lex.go), then a tree (parse*.go) that is walked
// (statement.go, expression.go) over Python's values. Three rules hold
// throughout:
//
//   - What is not implemented is an error that names it, never a guess.
//   - Work is counted before it is done (meter.go), so a faulty template stops at
//     the same point on any machine.
//   - A string knows which of its bytes came from a message (str.go), so the
//     tokenizer can keep a user's text from spelling a control token.
//
// Inside the package a fault is a panic; Compile and Render return it as an error.
package template

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// A Template is safe for concurrent use.
type Template struct {
	body block
	// toolsName is the variable in which it expects tools. Without one, toolsInMessage
	// says that it expects their JSON in the system message, as Phi-4-mini's does.
	toolsName      string
	toolsInMessage bool
	mentionsCalls  bool
}

// ReadsTools reports whether tools can make a difference to the prompt.
func (t *Template) ReadsTools() bool { return t.toolsName != "" || t.toolsInMessage }

// ErrTooLong reports a prompt that would not fit in [Input.MaxBytes].
var ErrTooLong = errors.New("the prompt is too long")

// A Prompt is a rendered chat.
type Prompt struct {
	Text string
	User []Span // what came from the messages, tools and variables, in order and with gaps between
}

// A Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// Compile parses a template.
func Compile(source string) (_ *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes and the limit is %d", len(source), maxSourceBytes)
	}
	line := 1
	defer catch(&err, &line)
	body, reads := parse(lex(source, &line), &line)
	t := &Template{body: body, toolsInMessage: strings.Contains(source, "message['tools']"), mentionsCalls: strings.Contains(source, "tool_calls")}
	for _, name := range []string{"xml_tools", "tools"} { // the first is SmolLM3's
		if reads[name] > 0 {
			t.toolsName = name
		}
	}
	return t, nil
}

// A renderer is the state of one rendering.
type renderer struct {
	meter
	variables map[string]value
	now       time.Time
	line      int // of the statement that is running
}

// render calls bind, whose faults it catches too, to set the variables.
func (t *Template) render(r *renderer, bind func()) (_ Prompt, err error) {
	defer catch(&err, &r.line)
	bind()
	out := r.builder()
	t.body.enter(r, nil).run(t.body.statements, out)
	return Prompt{out.str().text, out.user}, nil
}

type (
	// A fault is reported with its line.
	fault struct{ error }
	// A refusal is about the chat, not the template, and is reported as it is.
	refusal struct{ error }
)

func fail(format string, args ...any) { panic(faultf(format, args...)) }

func faultf(format string, args ...any) fault { return fault{fmt.Errorf(format, args...)} }

func unsupported(format string, args ...any) fault {
	return faultf(format+" is not supported", args...)
}

func catch(err *error, line *int) {
	switch cause := recover().(type) {
	case nil:
	case fault:
		*err = fmt.Errorf("line %d: %w", *line, cause.error)
	case refusal:
		*err = cause.error
	default:
		panic(cause)
	}
}
