package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// Input is what a template can see. Its texts are valid UTF-8, and its JSON is valid.
type Input struct {
	Messages         []Message
	Tools            json.RawMessage            // a list, or nil
	Variables        map[string]json.RawMessage // they replace Tokens of the same name
	Tokens           map[string]string          // bos_token and the like
	GenerationPrompt bool
	Now              time.Time

	// MaxBytes, if above 0, is the longest prompt that the caller has a use for.
	// Rendering stops with ErrTooLong before it copies a text far longer.
	MaxBytes int
}

// A Message is one turn of a chat. The template does not see a field that is empty,
// except for Role and Content.
type Message struct {
	Role, Content           string
	Parts                   []string // in place of Content
	NullContent             bool
	Reasoning, CallID, Name string
	Calls                   []Call
}

// A Call is a tool call. Its Arguments are JSON.
type Call struct{ ID, Name, Arguments string }

// size is what the meter's limits grow with.
func (in Input) size() int {
	size := len(in.Tools)
	for _, variable := range in.Variables {
		size += len(variable)
	}
	for _, m := range in.Messages {
		size += 1024 + len(m.Role) + len(m.Content) + len(m.Reasoning) + len(m.CallID) + len(m.Name)
		for _, part := range m.Parts {
			size += objectBytes + len(part)
		}
		for _, call := range m.Calls {
			size += objectBytes + len(call.ID) + len(call.Name) + len(call.Arguments)
		}
	}
	return size
}

// standardRoles count as the template's own words, since templates such as
// Phi-3's build a control token as '<|' + role + '|>'. Any other role is the
// user's text: "end" would close a turn there.
var standardRoles = words("system developer user assistant model tool tool_call tool_response function ipython observation")

// A shape is one way to show messages. The zero shape is that of transformers'
// apply_chat_template. The others are for templates that cannot read that one.
type shape struct {
	joined       bool  // parts are one text, as in transformers' server
	blank        value // for null content, or nil to leave it out
	noneByCalls  bool  // empty content beside calls is None
	textualCalls bool  // arguments are their JSON text
}

// shapes lists those that make a difference to a chat, the best first.
func shapes(messages []Message) []shape {
	var parts, null, calls bool
	for _, m := range messages {
		parts, null, calls = parts || len(m.Parts) > 0, null || m.NullContent, calls || len(m.Calls) > 0
	}
	list := []shape{{}}
	if parts {
		list = append(list, shape{joined: true})
	}
	if null {
		list = append(list, shape{joined: true, blank: literal("")})
	}
	if calls { // DeepSeek's templates add the arguments to a string, and V3's only where content is None
		list = append(list, shape{true, literal(""), false, true}, shape{true, literal(""), true, true})
	}
	return list
}

// Render returns the prompt for a chat, in the first shape that the template renders
// without passing over a list of parts, or over all the calls. Failing that it takes the
// first in which only calls were passed over, since some templates have no use for them.
func (t *Template) Render(in Input) (prompt Prompt, failure error) {
	var rendered bool
	for i, shape := range shapes(in.Messages) {
		r := &renderer{meter: newMeter(in), now: in.Now}
		view := chatView{renderer: r, shape: shape}
		got, err := t.render(r, func() { view.bind(in, t) })
		switch {
		case errors.Is(err, ErrTooLong):
			return Prompt{}, err
		case err != nil && (i == 0 || !shape.textualCalls):
			failure = err
		case err != nil || slices.ContainsFunc(view.parts, (*dict).unused):
		case !t.mentionsCalls || view.calls == nil || slices.ContainsFunc(view.calls, (*dict).wasRead):
			return got, nil
		case !rendered:
			prompt, rendered = got, true
		}
	}
	if rendered {
		return prompt, nil
	}
	return Prompt{}, failure
}

// wasRead counts a call that was printed whole. A part that was only printed is unused,
// since a model cannot read Python's dicts as text.
func (d *dict) wasRead() bool { return d.searched || d.printed }
func (d *dict) unused() bool  { return !d.searched }

// A chatView makes a template's values from a chat.
type chatView struct {
	*renderer
	shape
	parts, calls []*dict // the first part of each list, and every call
}

func (v *chatView) bind(in Input, t *Template) {
	v.variables = map[string]value{"tools": none{}, "documents": none{}}
	for name, token := range in.Tokens {
		v.variables[name] = literal(token)
	}
	for name, variable := range in.Variables {
		v.variables[name] = v.fromJSON(variable)
	}
	chat := in.Messages
	if in.Tools != nil && t.toolsName == "" && chat[0].Role != "system" {
		chat = slices.Insert(slices.Clone(chat), 0, Message{Role: "system"})
	}
	messages := make([]value, len(chat))
	for i, m := range chat {
		messages[i] = v.message(m)
	}
	switch {
	case in.Tools == nil:
	case t.toolsName == "":
		messages[0].(*dict).set(literal("tools"), v.dumps(v.fromJSON(in.Tools)))
	default:
		v.variables[t.toolsName] = v.fromJSON(in.Tools)
	}
	v.variables["messages"] = &list{listKind, messages}
	v.variables["add_generation_prompt"] = boolean(in.GenerationPrompt)
}

func (v *chatView) message(m Message) *dict {
	role := userText(m.Role)
	if standardRoles[m.Role] {
		role = literal(m.Role)
	}
	var calls []value
	for _, call := range m.Calls {
		calls = v.push(calls, v.call(call))
	}
	message := object(
		member{"thinking", optional(m.Reasoning)}, // gpt-oss's name for it
		member{"role", role}, member{"content", v.content(m)}, member{"reasoning_content", optional(m.Reasoning)},
		member{"tool_call_id", optional(m.CallID)}, member{"name", optional(m.Name)},
	)
	if calls != nil {
		message.set(literal("tool_calls"), &list{listKind, calls})
	}
	return message
}

func (v *chatView) content(m Message) value {
	switch {
	case len(m.Parts) > 0 && v.joined:
		return userText(strings.Join(m.Parts, " "))
	case len(m.Parts) > 0:
		parts := &list{kind: listKind}
		for _, text := range m.Parts {
			v.allocate(2 * entryBytes)
			parts.items = v.push(parts.items, object(member{"type", literal("text")}, member{"text", userText(text)}))
		}
		v.parts = append(v.parts, parts.items[0].(*dict))
		return parts
	case m.Content != "":
	case v.noneByCalls && len(m.Calls) > 0:
		return none{}
	case m.NullContent:
		return v.blank
	}
	return userText(m.Content)
}

func (v *chatView) call(c Call) *dict {
	var arguments value = userText(c.Arguments)
	if !v.textualCalls {
		arguments = v.fromJSON([]byte(c.Arguments))
	}
	v.allocate(5 * entryBytes)
	function := object(member{"name", userText(c.Name)}, member{"arguments", arguments})
	call := object(member{"id", optional(c.ID)}, member{"type", literal("function")}, member{"function", function})
	v.calls = append(v.calls, call)
	return call
}

// A member is left out of its object if it has no value.
type member struct {
	key   string
	value value
}

func object(members ...member) *dict {
	d := new(dict)
	for _, m := range members {
		if m.value != nil {
			d.set(literal(m.key), m.value)
		}
	}
	return d
}

func optional(text string) value {
	if text == "" {
		return nil
	}
	return userText(text)
}

// fromJSON is Python's json.loads. Its strings, keys too, are the user's.
func (r *renderer) fromJSON(data []byte) value {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return r.decode(d)
}

func (r *renderer) decode(d *json.Decoder) value {
	r.descend()
	defer r.ascend()
	next := func() json.Token {
		token, err := d.Token()
		if err != nil {
			panic(refusal{err})
		}
		return token
	}
	switch token := next().(type) {
	case bool:
		return boolean(token)
	case string:
		r.allocate(objectBytes)
		return userText(token)
	case json.Number:
		if strings.ContainsAny(string(token), ".eE") {
			f, _ := token.Float64() // too large a number is infinite, as in Python
			return float(f)
		}
		if n, err := token.Int64(); err == nil {
			return integer(n)
		}
		return longInteger(token)
	case json.Delim:
		if token == '[' {
			items := &list{kind: listKind}
			for d.More() {
				items.items = r.push(items.items, r.decode(d))
			}
			next()
			return items
		}
		members := new(dict)
		for d.More() {
			r.allocate(entryBytes)
			members.set(r.decode(d), r.decode(d))
		}
		next()
		return members
	}
	return none{}
}
