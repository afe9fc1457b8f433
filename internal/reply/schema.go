package reply

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// A schema is an object in a tool's JSON schema. It is read only for what a bare value
// does not say: whether "3" is a string.
type schema map[string]any

// alternatives returns the nodes with all that they refer to or combine, each reference once.
func (s schema) alternatives(nodes ...any) (found []schema) {
	followed := map[string]bool{}
	for i := 0; i < len(nodes); i++ {
		node, ok := nodes[i].(map[string]any)
		if !ok {
			continue
		}
		found = append(found, node)
		for _, key := range []string{"anyOf", "oneOf", "allOf"} {
			list, _ := node[key].([]any)
			nodes = append(nodes, list...)
		}
		if ref, ok := node["$ref"].(string); ok && !followed[ref] {
			followed[ref], nodes = true, append(nodes, s.resolve(ref))
		}
	}
	return found
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolve returns nil for a reference that leads nowhere.
func (s schema) resolve(ref string) any {
	var node any = map[string]any(s)
	ref, _ = url.PathUnescape(ref)
	for _, key := range strings.Split(ref, "/")[1:] {
		object, _ := node.(map[string]any)
		node = object[pointerEscapes.Replace(key)]
	}
	return node
}

// argument returns the schemas that may describe the argument.
func (s schema) argument(key string) []schema {
	var declared, others []any
	for _, object := range s.alternatives(map[string]any(s)) {
		if properties, _ := object["properties"].(map[string]any); properties[key] != nil {
			declared = append(declared, properties[key])
		}
		others = append(others, object["additionalProperties"])
	}
	if declared == nil {
		declared = others
	}
	return s.alternatives(declared...)
}

func (s schema) hasType(name string) bool {
	types, _ := s["type"].([]any)
	return s["type"] == name || slices.Contains(types, any(name))
}

func (s schema) listed() []any {
	if value, ok := s["const"]; ok {
		return []any{value}
	}
	values, _ := s["enum"].([]any)
	return values
}

func (s schema) allowsNull() bool { return s.hasType("null") || slices.Contains(s.listed(), nil) }

func (s schema) allowsString() bool {
	isString := func(v any) bool {
		_, ok := v.(string)
		return ok
	}
	has := func(key string) bool { return s[key] != nil }
	return s.hasType("string") || slices.ContainsFunc(s.listed(), isString) ||
		!has("type") && slices.ContainsFunc([]string{"pattern", "format", "minLength", "maxLength"}, has)
}

// pythonWords are how Qwen3-Coder's template prints these values.
var pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}

// toJSON reads the bare value of an argument.
func (s schema) toJSON(key, text string) string {
	word, schemas := strings.TrimSpace(text), s.argument(key)
	word = cmp.Or(pythonWords[word], word)
	if word == "null" && slices.ContainsFunc(schemas, schema.allowsNull) || !slices.ContainsFunc(schemas, schema.allowsString) && json.Valid([]byte(word)) {
		return word
	}
	return quote(text)
}
