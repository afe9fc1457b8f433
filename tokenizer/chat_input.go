package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/weft/weft/tokenizer/internal/template"
)

// forTemplate checks a message. Its error follows the words "message 1".
func (m Message) forTemplate() (template.Message, error) {
	out := template.Message{
		Role: m.Role, Content: m.Content, Parts: m.Parts, NullContent: m.NullContent,
		Reasoning: m.Reasoning, CallID: m.ToolCallID, Name: m.Name,
	}
	valid := allUTF8(m.Role, m.Content, m.Reasoning, m.ToolCallID, m.Name) && allUTF8(m.Parts...)
	for i, call := range m.ToolCalls {
		call.Arguments = cmp.Or(call.Arguments, "{}")
		if call.Name == "" {
			return out, fmt.Errorf("has no name in tool call %d", i+1)
		}
		if err := checkObject([]byte(call.Arguments)); err != nil {
			return out, fmt.Errorf("has arguments in tool call %d that %w", i+1, err)
		}
		valid = valid && allUTF8(call.ID, call.Name, call.Arguments)
		out.Calls = append(out.Calls, template.Call(call))
	}
	switch {
	case !valid:
		return out, errors.New("is not UTF-8; convert it to UTF-8")
	case m.Content != "" && len(m.Parts) > 0:
		return out, errors.New("has both content and parts")
	}
	return out, nil
}

func allUTF8(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) })
}

// checkObject accepts a JSON object, or nothing.
func checkObject(data []byte) error {
	switch {
	case len(data) == 0:
	case tooDeep(data):
		return fmt.Errorf("nest deeper than the limit of %d", maxJSONDepth)
	case !json.Valid(data) || bytes.TrimSpace(data)[0] != '{':
		return errors.New("are not a JSON object")
	}
	return nil
}

const maxJSONDepth = 128

func tooDeep(data []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data) && depth <= maxJSONDepth; i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	return depth > maxJSONDepth
}

func toolsJSON(tools []Tool) (json.RawMessage, error) {
	if len(tools) == 0 {
		return nil, nil
	}
	named := map[string]bool{}
	for i, tool := range tools {
		switch {
		case tool.Name == "":
			return nil, fmt.Errorf("tool %d has no name", i+1)
		case named[tool.Name]:
			return nil, fmt.Errorf("two tools are named %.64q", tool.Name)
		case !allUTF8(tool.Name, tool.Description, string(tool.Parameters), string(tool.Definition)):
			return nil, fmt.Errorf("tool %d is not UTF-8; convert it to UTF-8", i+1)
		}
		if err := cmp.Or(checkObject(tool.Parameters), checkObject(tool.Definition)); err != nil {
			return nil, fmt.Errorf("the parameters or the definition of the tool %.64q %w", tool.Name, err)
		}
		named[tool.Name] = true
	}
	return json.Marshal(tools)
}

func variablesJSON(variables map[string]any) (encoded map[string]json.RawMessage, err error) {
	encoded = map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if name == "messages" || name == "tools" || name == "add_generation_prompt" {
			return nil, fmt.Errorf("the template variable %q is set from the chat, and cannot be given", name)
		}
		if encoded[name], err = json.Marshal(variables[name]); err != nil {
			return nil, fmt.Errorf("the template variable %.64q: %w", name, err)
		}
		if tooDeep(encoded[name]) {
			return nil, fmt.Errorf("the template variable %.64q nests deeper than the limit of %d", name, maxJSONDepth)
		}
	}
	return encoded, nil
}
