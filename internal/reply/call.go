package reply

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/weft/weft/tokenizer"
)

// read returns the calls that text starts with, if any, and the text after them.
func (r *reading) read(text string, tools []tokenizer.Tool) (calls []tokenizer.ToolCall, rest string) {
	if r.key == nil {
		if calls, rest = readObjects(text); calls != nil || r.head == nil {
			return calls, rest
		}
	}
	match := r.head.FindStringSubmatch(text)
	if match == nil {
		return nil, text
	}
	name, arguments := cmp.Or(match[1:]...), strings.TrimSuffix(strings.TrimSpace(text[len(match[0]):]), r.tail)
	if r.key != nil {
		return oneCall(name, r.readTagged(arguments, findTool(tools, name))), ""
	}
	arguments, rest = cutJSON(arguments)
	return oneCall(name, arguments), rest
}

// cutJSON returns the JSON value that text starts with, or "", and what follows.
func cutJSON(text string) (value, rest string) {
	var raw json.RawMessage
	d := json.NewDecoder(strings.NewReader(text))
	if d.Decode(&raw) != nil {
		return "", text
	}
	return string(raw), text[d.InputOffset():]
}

// oneCall returns nil unless arguments is a JSON object.
func oneCall(name, arguments string) []tokenizer.ToolCall {
	arguments = strings.TrimSpace(arguments)
	if name == "" || !strings.HasPrefix(arguments, "{") || !json.Valid([]byte(arguments)) {
		return nil
	}
	return []tokenizer.ToolCall{{Name: name, Arguments: arguments}}
}

func findTool(tools []tokenizer.Tool, name string) *tokenizer.Tool {
	if i := slices.IndexFunc(tools, func(t tokenizer.Tool) bool { return t.Name == name }); i >= 0 {
		return &tools[i]
	}
	return nil
}

// readObjects reads calls that are JSON objects, in a list or one after another.
func readObjects(text string) (calls []tokenizer.ToolCall, rest string) {
	list, rest := cutJSON(text)
	if !strings.HasPrefix(list, "[") {
		values := []string{list}
		for {
			value, after := cutJSON(strings.TrimLeft(rest, whiteSpace+";,"))
			if !strings.HasPrefix(value, "{") {
				break
			}
			values, rest = append(values, value), after
		}
		list = "[" + strings.Join(values, ",") + "]"
	}
	var objects []struct {
		Name                  string
		Arguments, Parameters json.RawMessage
	}
	if json.Unmarshal([]byte(list), &objects) != nil {
		return nil, text
	}
	for _, o := range objects {
		arguments := cmp.Or(string(o.Arguments), string(o.Parameters), "{}")
		if arguments == "null" {
			arguments = "{}"
		} else if arguments[0] == '"' { // some models write OpenAI's form, a string of JSON
			_ = json.Unmarshal([]byte(arguments), &arguments)
		}
		call := oneCall(o.Name, arguments)
		if call == nil {
			return nil, text
		}
		calls = append(calls, call...)
	}
	return calls, rest
}

// readTagged turns arguments in tags into a JSON object, or returns "".
func (r *reading) readTagged(text string, tool *tokenizer.Tool) string {
	var parameters schema
	if tool != nil {
		_ = json.Unmarshal(tool.Parameters, &parameters) // what it cannot read has no known type
	}
	var members []string
	for strings.TrimSpace(text) != "" {
		match := r.key.FindStringSubmatch(text)
		if match == nil {
			return ""
		}
		key := strings.TrimSpace(match[1])
		value, rest, closed := strings.Cut(text[len(match[0]):], r.value.Close)
		if !closed {
			return ""
		}
		if r.ownLines {
			value = strings.TrimSuffix(strings.TrimPrefix(value, "\n"), "\n")
		}
		members, text = append(members, quote(key)+": "+parameters.toJSON(key, value)), rest
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func quote(text string) string {
	var out strings.Builder
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	_ = e.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// inValue reports whether a call's text ends inside a value, where a tag is only text.
func (r *reading) inValue(text string) (inside bool) {
	if r.key != nil {
		return strings.LastIndex(text, r.value.Open) > strings.LastIndex(text, r.value.Close)
	}
	// A JSON string has no line break, so a stray quote does no harm beyond its line.
	for i := strings.LastIndexByte(text, '\n') + 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			inside = !inside
		case '\\':
			i++
		}
	}
	return inside
}
