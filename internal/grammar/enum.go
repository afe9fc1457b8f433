package grammar

import (
	"encoding/json"
	"fmt"
	"math/big"
	"unicode/utf8"
)

// A scalar is a value that is no array or object.
type scalar struct {
	kind    types
	spelled string // in JSON; equal values are spelled alike
	text    string
	number  *big.Rat
}

type enum struct {
	values []scalar
	has    map[string]bool
}

// among makes the schema that just these values fit. An array or object becomes
// a schema of constants, so that other keywords combine with it as with any.
func (c *compiler) among(values []any, path string) *schema {
	scalars := c.newSchema(path)
	scalars.types, scalars.constrains, scalars.enum = 0, true, &enum{has: map[string]bool{}}
	branches := []*schema{scalars}
	for _, value := range values {
		var x scalar
		switch value := value.(type) {
		case []any:
			s, n := c.newSchema(path), int32(len(value))
			s.types, s.constrains, s.itemCount = arrayType, true, count{n, n}
			for _, item := range value {
				s.prefix = append(s.prefix, c.among([]any{item}, path))
			}
			branches = append(branches, s)
			continue
		case *object:
			s := c.newSchema(path)
			s.types, s.constrains, s.additional = objectType, true, c.among(nil, path)
			s.names, s.required, s.properties = value.keys, value.keys, map[string]*schema{}
			for _, key := range value.keys {
				s.properties[key] = c.among([]any{value.values[key]}, path)
			}
			branches = append(branches, s)
			continue
		case string:
			x = scalar{kind: stringType, spelled: quote(value), text: value}
		case json.Number:
			n := asNumber(value, path)
			if x = (scalar{kind: fractionType, spelled: n.FloatString(places(n)), number: n}); n.IsInt() {
				x.kind = integerType
			}
		case bool:
			x = scalar{kind: booleanType, spelled: fmt.Sprint(value)}
		default:
			x = scalar{kind: nullType, spelled: "null"}
		}
		c.spend(8 + len(x.spelled)/8)
		scalars.types |= x.kind
		scalars.enum.values, scalars.enum.has[x.spelled] = append(scalars.enum.values, x), true
	}
	if len(branches) == 1 {
		return scalars
	}
	s := c.newSchema(path)
	s.unions = []union{{path: path, branches: branches}}
	return s
}

// admits reports whether x fits the keywords of s itself, but for its format.
func (s *schema) admits(x scalar) bool {
	switch {
	case s.types&x.kind == 0, s.enum != nil && !s.enum.has[x.spelled]:
		return false
	case x.kind == stringType:
		return s.length.has(utf8.RuneCountInString(x.text)) && (s.pattern == nil || s.pattern.matches(x.text))
	case x.number != nil:
		for _, b := range s.bounds {
			if !b.admits(x.number) {
				return false
			}
		}
		return s.multipleOf == nil || new(big.Rat).Quo(x.number, s.multipleOf).IsInt()
	}
	return true
}

func (c count) has(n int) bool { return int(c.min) <= n && n <= int(c.max) }

// admits reports whether x fits. Formats are narrower than a validator's, so to
// leave them out errs towards yes, and to keep them towards no.
func (c *compiler) admits(all conjunction, x scalar, withFormats bool) bool {
	for _, s := range all {
		c.spend(1 + len(x.spelled)/8)
		if !s.admits(x) {
			return false
		}
		if f := s.format; withFormats && f != nil && x.kind == stringType && !f.matches(x.text) {
			return false
		}
	}
	return true
}

// enumerate returns the values that fit, if some keyword lists them.
func (c *compiler) enumerate(all conjunction, withFormats bool) (values []scalar, listed bool) {
	for _, s := range all {
		if s.enum != nil {
			for _, x := range s.enum.values {
				if c.admits(all, x, withFormats) {
					values = append(values, x)
				}
			}
			return values, true
		}
	}
	return nil, false
}
