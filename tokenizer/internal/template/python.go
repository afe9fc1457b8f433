package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// methods replace the engine's. The receiver is the first argument.
var methods = map[string]function{
	"strip":      strip(strings.TrimFunc),
	"lstrip":     strip(strings.TrimLeftFunc),
	"rstrip":     strip(strings.TrimRightFunc),
	"startswith": hasAffix(strings.HasPrefix),
	"endswith":   hasAffix(strings.HasSuffix),
	"append":     mutate,
	"insert":     mutate,
	"pop":        mutate,
	"update":     mutate,
}

// isSpace is Python's str.isspace, which adds the four ASCII separators.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

// optional returns an argument given by position or by name, unless it is None.
func optional(args []jinja.Value, position int, named keywords, name string) (jinja.Value, bool) {
	v, ok := named[name]
	if position < len(args) {
		v, ok = args[position], true
	}
	return v, ok && !v.IsNone()
}

func strip(cut func(string, func(rune) bool) string) function {
	return func(args []jinja.Value, named keywords) (jinja.Value, error) {
		drop := isSpace
		if chars, ok := optional(args, 1, named, "chars"); ok {
			drop = func(r rune) bool { return strings.ContainsRune(chars.AsString(), r) }
		}
		return jinja.NewString(cut(args[0].AsString(), drop)), nil
	}
}

// trim is the filter, which takes any value.
func (m *meter) trim(args []jinja.Value, named keywords) (jinja.Value, error) {
	if args[0].IsUndefined() {
		return nothing, nil
	}
	if err := m.measure(args[0], nil, 0, new(int)); err != nil {
		return nothing, err
	}
	args[0] = jinja.NewString(text(args[0]))
	return strip(strings.TrimFunc)(args, named)
}

func (m *meter) split(args []jinja.Value, named keywords) (jinja.Value, error) {
	text, limit := args[0].AsString(), -1
	if n, ok := optional(args, 2, named, "maxsplit"); ok && n.AsInt() >= 0 {
		limit = int(min(n.AsInt(), int64(len(text)))) + 1
	}
	most := m.limit/itemBytes + 1 // enough to go past the limit
	if limit < 0 || limit > most {
		limit = most
	}
	var fields []string
	if separator, ok := optional(args, 1, named, "sep"); !ok {
		fields = splitAtSpace(text, limit)
	} else if separator.AsString() == "" {
		return nothing, errors.New("split needs a separator that is not empty")
	} else {
		fields = strings.SplitN(text, separator.AsString(), limit)
	}
	if err := m.spend(float64(itemBytes * len(fields))); err != nil {
		return nothing, err
	}
	items := make([]jinja.Value, len(fields))
	for i, field := range fields {
		items[i] = jinja.NewString(field)
	}
	return jinja.NewList(items), nil
}

func splitAtSpace(text string, limit int) (fields []string) {
	for {
		if text = strings.TrimLeftFunc(text, isSpace); text == "" {
			return fields
		}
		end := strings.IndexFunc(text, isSpace)
		if end < 0 || len(fields)+1 == limit {
			return append(fields, text)
		}
		fields, text = append(fields, text[:end]), text[end:]
	}
}

func hasAffix(has func(s, affix string) bool) function {
	return func(args []jinja.Value, _ keywords) (jinja.Value, error) {
		if len(args) != 2 {
			return nothing, errors.New("startswith and endswith are supported only with one argument")
		}
		choices := args[1:]
		if args[1].IsList() {
			choices = args[1].AsList().Items
		}
		return jinja.NewBool(slices.ContainsFunc(choices, func(affix jinja.Value) bool {
			return has(args[0].AsString(), affix.AsString())
		})), nil
	}
}

func mutate([]jinja.Value, keywords) (jinja.Value, error) {
	return nothing, errors.New("append, insert, pop and update are refused, as in transformers; build a new list or dict")
}

var (
	directive = regexp.MustCompile(`%-?.`)
	layouts   = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan",
		"%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon",
		"%H": "15", "%I": "03", "%-I": "3", "%M": "04", "%S": "05", "%p": "PM",
		"%F": "2006-01-02", "%T": "15:04:05", "%%": "%",
		"%Z": "", "%z": "", // transformers formats a time without a zone
	}
)

// strftime formats one directive at a time. The engine turns the whole format
// into a Go layout, which garbles any digit or month name in it.
func strftime(now time.Time) function {
	return func(args []jinja.Value, _ keywords) (_ jinja.Value, err error) {
		text := directive.ReplaceAllStringFunc(args[0].AsString(), func(d string) string {
			layout, ok := layouts[d]
			if !ok {
				err = fmt.Errorf("strftime_now does not support %s", d)
			}
			return now.Format(layout)
		})
		return jinja.NewString(text), err
	}
}
