package template

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// A meter holds one rendering to the limits.
type meter struct {
	deadline              time.Time
	limit                 int // of bytes, in one value or written
	steps, written, depth int
	made                  float64 // bytes, whether or not they are still held
}

var (
	errTooDeep      = fmt.Errorf("it nested deeper than the limit of %d", maxDepth)
	errTooManySteps = fmt.Errorf("it took more than the limit of %d steps", maxSteps)
	nothing         = jinja.NewString("")
)

// functions returns what a rewritten template calls. Each call is a step.
func (m *meter) functions() map[string]function {
	nest := func(by int) function {
		return func([]jinja.Value, keywords) (jinja.Value, error) {
			if m.depth += by; m.depth > maxDepth {
				return nothing, errTooDeep
			}
			return nothing, nil
		}
	}
	all := map[string]function{
		"step": nest(0), "enter": nest(1), "leave": nest(-1), "write": m.write, "store": m.store, "trim": m.trim, "copy": m.copy,
		"each": each, "times": m.times, "operand": m.operand, "grow": m.grow, "map": mapAttribute, "format": m.format, "split": m.split,
	}
	maps.Copy(all, methods)
	for name, f := range all {
		all[name] = m.counted(f)
	}
	return all
}

func (m *meter) counted(f function) function {
	return func(args []jinja.Value, named keywords) (jinja.Value, error) {
		if m.steps++; m.steps > maxSteps {
			return nothing, errTooManySteps
		}
		if time.Now().After(m.deadline) {
			return nothing, fmt.Errorf("it ran longer than the limit of %v", maxTime)
		}
		return f(args, named)
	}
}

func (m *meter) tooLarge() error {
	return fmt.Errorf("it made more than the limit of %d bytes", m.limit)
}

// spend comes before the making of a value.
func (m *meter) spend(bytes float64) error {
	if m.made += bytes; bytes > float64(m.limit) {
		return m.tooLarge()
	} else if m.made > maxMadeBytes {
		return fmt.Errorf("it made more than the limit of %d bytes in all its values", maxMadeBytes)
	}
	return nil
}

func (m *meter) write(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if args[0].IsNone() { // the engine would write nothing
		return jinja.NewString("None"), nil
	}
	return args[0], m.measure(args[0], nil, 0, &m.written)
}

// store checks a value on its way into a variable, or into the namespace that
// is the second argument.
func (m *meter) store(args []jinja.Value, _ keywords) (jinja.Value, error) {
	var owner *jinja.Dict
	if len(args) > 1 && args[1].IsDict() {
		owner = args[1].AsDict()
	}
	return args[0], m.measure(args[0], owner, 0, new(int))
}

// each checks what a loop runs over. The engine makes a list of a string's
// characters before the first round can be counted.
func each(args []jinja.Value, _ keywords) (jinja.Value, error) {
	if args[0].IsString() && utf8.RuneCountInString(args[0].AsString()) > maxSteps {
		return nothing, errTooManySteps
	}
	return args[0], nil
}

// itemBytes is about the memory that a value takes in a list.
const itemBytes = 32

// measure adds the size of v to total. It refuses a value that holds owner,
// since the engine would follow the cycle until the stack overflowed.
func (m *meter) measure(v jinja.Value, owner *jinja.Dict, depth int, total *int) error {
	switch {
	case v.IsString():
		*total += len(v.AsString())
	case v.IsDict() && v.AsDict() == owner:
		return errors.New("a namespace cannot hold itself")
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			*total += len(key)
		}
	}
	items := contents(v)
	if *total += itemBytes * len(items); *total > m.limit {
		return m.tooLarge()
	}
	if depth > maxDepth {
		return errTooDeep
	}
	for _, item := range items {
		if err := m.measure(item, owner, depth+1, total); err != nil {
			return err
		}
	}
	return nil
}

func contents(v jinja.Value) []jinja.Value {
	switch {
	case v.IsList():
		return v.AsList().Items
	case v.IsDict():
		return slices.Collect(maps.Values(v.AsDict().Data))
	}
	return nil
}

// times is Python's *, which refuses a result too large before making it.
func (m *meter) times(args []jinja.Value, _ keywords) (jinja.Value, error) {
	a, b := args[0], args[1]
	if b.IsString() || b.IsList() {
		a, b = b, a
	}
	switch {
	case a.IsInt() && b.IsInt():
		return jinja.NewInt(a.AsInt() * b.AsInt()), nil
	case a.IsNumber() && b.IsNumber():
		return jinja.NewFloat(float(a) * float(b)), nil
	case !b.IsInt() || !a.IsString() && !a.IsList():
		return nothing, errors.New("* needs two numbers, or an integer and a string or list")
	}
	size, count := 0, max(b.AsInt(), 0)
	if err := m.measure(a, nil, 0, &size); err != nil {
		return nothing, err
	}
	if err := m.spend(float64(count) * float64(max(size, 1))); err != nil {
		return nothing, err
	}
	if a.IsString() {
		return jinja.NewString(strings.Repeat(a.AsString(), int(count))), nil
	}
	return jinja.NewList(slices.Repeat(a.AsList().Items, int(count))), nil
}

func float(v jinja.Value) float64 {
	if v.IsInt() {
		return float64(v.AsInt())
	}
	return v.AsFloat()
}

func (m *meter) boundedRange(args []jinja.Value, _ keywords) (jinja.Value, error) {
	start, stop, step := int64(0), args[0].AsInt(), int64(1)
	if len(args) > 1 {
		start, stop = stop, args[1].AsInt()
	}
	if len(args) > 2 {
		step = args[2].AsInt()
	}
	if step == 0 {
		return nothing, errors.New("the step of a range cannot be 0")
	}
	var items []jinja.Value
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			return nothing, fmt.Errorf("a range has more than the limit of %d items", maxRange)
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), m.spend(float64(itemBytes * len(items)))
}
