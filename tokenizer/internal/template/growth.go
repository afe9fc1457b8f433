package template

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// growth estimates, for each of the engine's filters that can make much from
// little, the bytes of its result. The subject is the first argument, and size
// is its measure.
var growth = map[string]func(size float64, args []jinja.Value, named keywords) float64{
	"replace": func(size float64, args []jinja.Value, _ keywords) float64 {
		return size + float64(strings.Count(text(args[0]), text(args[1])))*padding(args[2:3], nil)
	},
	"join": func(size float64, args []jinja.Value, named keywords) float64 {
		if !args[0].IsList() {
			return size
		}
		return size + float64(args[0].AsList().Len())*padding(args[1:], named)
	},
	"indent": func(size float64, args []jinja.Value, named keywords) float64 {
		return size + float64(strings.Count(text(args[0]), "\n")+1)*(4+padding(args[1:], named))
	},
	"tojson": func(size float64, args []jinja.Value, named keywords) float64 {
		return 2*size + float64(1+lines(args[0], 1))*padding(args[1:], named)
	},
	"list": func(size float64, args []jinja.Value, _ keywords) float64 {
		if args[0].IsString() {
			return size * 2 * itemBytes
		}
		return 0
	},
	"string": copied, "escape": copied, "e": copied,
}

func copied(size float64, _ []jinja.Value, _ keywords) float64 { return 2 * size }

func text(v jinja.Value) string {
	if v.IsString() {
		return v.AsString()
	}
	return v.String()
}

// padding is the most that arguments can add at one place: a number is a width.
func padding(args []jinja.Value, named keywords) (bytes float64) {
	add := func(v jinja.Value) {
		size := 0
		_ = (&meter{limit: maxBytes}).measure(v, nil, 0, &size) // it stops only once it is past the limit
		if bytes += float64(size); v.IsNumber() {
			bytes += max(float(v), 0)
		}
	}
	for _, v := range args {
		add(v)
	}
	for _, v := range named {
		add(v)
	}
	return bytes
}

// lines counts the levels of indentation in a value's JSON.
func lines(v jinja.Value, level int) (n int) {
	for _, item := range contents(v) {
		n += 2*level + lines(item, level+1)
	}
	return n
}

// grow calls one of the engine's filters, which follows the subject, once its
// result is known to fit.
func (m *meter) grow(args []jinja.Value, named keywords) (jinja.Value, error) {
	filter := args[1].AsCallable()
	args = append(args[:1], args[2:]...)
	size := 0
	if err := m.measure(args[0], nil, 0, &size); err != nil {
		return nothing, err
	}
	if err := m.spend(growth[filter.Name](float64(size), args, named)); err != nil {
		return nothing, err
	}
	return filter.Fn(args, named)
}

// operand counts a value that is about to be joined to another.
func (m *meter) operand(args []jinja.Value, _ keywords) (jinja.Value, error) {
	size := 0
	if err := m.measure(args[0], nil, 0, &size); err != nil {
		return nothing, err
	}
	return args[0], m.spend(float64(size))
}

// copy counts a string or a list, but not what the list holds.
func (m *meter) copy(args []jinja.Value, _ keywords) (jinja.Value, error) {
	switch v := args[0]; {
	case v.IsString():
		return v, m.spend(float64(len(v.AsString())))
	case v.IsList():
		return v, m.spend(float64(itemBytes * v.AsList().Len()))
	}
	return args[0], nil
}

var placeholder = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

// format is str.format. The engine's would fill in the text of the arguments too.
func (m *meter) format(args []jinja.Value, named keywords) (_ jinja.Value, err error) {
	next := 0
	filled := placeholder.ReplaceAllStringFunc(args[0].AsString(), func(field string) string {
		if field[0] == field[1] || err != nil {
			return field[:1]
		}
		key := field[1 : len(field)-1]
		if key == "" {
			key, next = strconv.Itoa(next), next+1
		}
		v, found := named[key]
		if i, notNumber := strconv.Atoi(key); notNumber == nil && i >= 0 && i < len(args)-1 {
			v, found = args[1+i], true
		}
		if !found {
			err = fmt.Errorf("format has no argument for %.20s, and supports only {}, {0} and {name}", field)
			return ""
		}
		if _, err = m.operand([]jinja.Value{v}, nil); err != nil {
			return ""
		}
		return text(v)
	})
	return jinja.NewString(filled), err
}

// mapAttribute is the filter map, where the engine would ignore a filter's name.
func mapAttribute(args []jinja.Value, named keywords) (jinja.Value, error) {
	if len(args) > 2 {
		return nothing, errors.New("map is supported only as map(attribute=...); write a loop")
	}
	return args[1].AsCallable().Fn(args[:1], named)
}
