package template

import (
	"math"
	"strings"
	"unicode/utf8"
)

// A value is one of Python's. Only a namespace, a loop and a generator ever change,
// so the others share memory freely. A nil value means that there is none: an
// argument left out, or the end of an iterator.
type value interface{ typeName() string }

type (
	none    struct{}
	boolean bool
	integer int64
	float   float64
)

func (none) typeName() string    { return "None" }
func (boolean) typeName() string { return "bool" }
func (integer) typeName() string { return "int" }
func (float) typeName() string   { return "float" }

// A longInteger is the digits of one in JSON that has over 64 bits. It can only be printed.
type longInteger string

func (longInteger) typeName() string { return "an int of more than 64 bits" }

// An undefined prints as nothing, is false and empty, and fails in any other use.
type undefined struct {
	name, owner string // owner is a type, or empty for a variable
	mutator     bool   // it is a method that the sandbox hides
}

func (undefined) typeName() string { return "undefined" }

func (u undefined) fault() fault {
	switch {
	case u.mutator:
		return faultf("%s.%s is refused, as in transformers; build a new %[1]s", u.owner, u.name)
	case u.owner != "":
		return faultf("%s has no attribute or item %.40q", u.owner, u.name)
	}
	return faultf("%q is undefined", u.name)
}

// A list is also a tuple or the view of a dict.
type list struct {
	kind  sequenceKind
	items []value
}

type sequenceKind string

const (
	listKind   sequenceKind = "list"
	tupleKind  sequenceKind = "tuple"
	keysKind   sequenceKind = "dict_keys"
	valuesKind sequenceKind = "dict_values"
	itemsKind  sequenceKind = "dict_items"
)

func (l *list) typeName() string { return string(l.kind) }
func (l *list) isView() bool     { return l.kind != listKind && l.kind != tupleKind }

// A progression is a range.
type progression struct{ start, stop, step int }

func (progression) typeName() string { return "range" }

func (p progression) length() int {
	if p.step > 0 {
		return max(0, (p.stop-p.start+p.step-1)/p.step)
	}
	return max(0, (p.stop-p.start+p.step+1)/p.step)
}

func (p progression) at(i int) int { return p.start + i*p.step }

// A dict keeps its keys in order.
type dict struct {
	keys, values []value
	index        map[hashKey]int
	// What the template has done with it, which shows whether it understood a message.
	searched, printed bool
}

func (*dict) typeName() string { return "dict" }

// A hashKey is the same for keys that are equal, such as 1, 1.0 and True.
type hashKey struct {
	text  string
	other value
}

func hash(key value) hashKey {
	switch key := key.(type) {
	case str:
		return hashKey{text: key.text}
	case undefined:
		return hashKey{other: undefined{}}
	case float:
		if f := float64(key); f == math.Trunc(f) && math.Abs(f) < 1<<63 {
			return hashKey{other: integer(f)}
		}
		return hashKey{other: key}
	case none, boolean, integer:
		return hashKey{other: number(key, key)}
	}
	if !hashable(key) {
		fail("%s cannot be a key", key.typeName())
	}
	panic(unsupported("%s as a key", key.typeName()))
}

func hashable(v value) bool {
	_, isDict := v.(*dict)
	l, isList := v.(*list)
	return !isDict && (!isList || l.kind == tupleKind || l.kind == valuesKind)
}

func (d *dict) set(key, v value) {
	h := hash(key)
	if at, ok := d.index[h]; ok {
		d.values[at] = v
		return
	}
	if d.index == nil {
		d.index = map[hashKey]int{}
	}
	d.index[h] = len(d.keys)
	d.keys, d.values = append(d.keys, key), append(d.values, v)
}

// find returns nil for a key that d lacks.
func (m *meter) find(d *dict, key value) value {
	h := hash(key)
	m.read(h.text)
	d.searched = true
	if at, ok := d.index[h]; ok {
		return d.values[at]
	}
	return nil
}

func (m *meter) put(d *dict, key, v value) {
	if m.step(1); m.find(d, key) == nil {
		m.allocate(entryBytes)
	}
	d.set(key, v)
}

func (m *meter) pairs(d *dict) (pairs []value) {
	d.printed = true
	m.step(len(d.keys))
	m.allocate(objectBytes * len(d.keys))
	for i, key := range d.keys {
		pairs = m.push(pairs, &list{tupleKind, []value{key, d.values[i]}})
	}
	return pairs
}

// A namespace is the one value whose attributes a template can set.
type namespace struct{ attributes dict }

func (*namespace) typeName() string { return "namespace" }

func (ns *namespace) put(r *renderer, name, v value) {
	if s, ok := name.(str); ok && strings.HasPrefix(s.text, "_") {
		fail("the attribute %.40q of a namespace cannot start with an underscore, as in transformers", s.text)
	}
	r.put(&ns.attributes, name, v)
}

func truth(v value) bool {
	switch v := v.(type) {
	case nil, none, undefined:
		return false
	case boolean:
		return bool(v)
	case integer:
		return v != 0
	case float:
		return v != 0
	case str:
		return v.text != ""
	case *list:
		return len(v.items) > 0
	case *dict:
		return len(v.keys) > 0
	case progression:
		return v.length() > 0
	}
	return true
}

func (r *renderer) length(v value) int {
	switch v := v.(type) {
	case undefined:
		return 0
	case str:
		r.read(v.text)
		return utf8.RuneCountInString(v.text)
	case *list:
		return len(v.items)
	case *dict:
		return len(v.keys)
	case progression:
		return v.length()
	case *loop:
		return v.index + 1 + v.remaining(r)
	}
	panic(faultf("%s has no length", v.typeName()))
}

// wrongType blames an undefined value by its name, and any other as format says.
func wrongType(v value, format string, args ...any) fault {
	if u, ok := v.(undefined); ok {
		return u.fault()
	}
	return faultf(format, args...)
}

// as asserts the type of v, which plays the role that what describes.
func as[T value](v value, what string) T {
	typed, ok := v.(T)
	if !ok {
		panic(wrongType(v, "%s must be %s, not %s", what, typed.typeName(), v.typeName()))
	}
	return typed
}

func is[T value](v value) bool {
	_, ok := v.(T)
	return ok
}

// number returns v as an integer or a float, and otherwise the alternative.
func number(v, otherwise value) value {
	switch v := v.(type) {
	case boolean:
		if v {
			return integer(1)
		}
		return integer(0)
	case integer, float:
		return v
	}
	return otherwise
}

// asInt reads an index or a count, clamped to far more than any value holds so that
// arithmetic on it cannot overflow.
func asInt(v value, what string) int {
	return int(max(-1<<30, min(as[integer](number(v, v), what), 1<<30)))
}

func or(v, otherwise value) value {
	if v == nil {
		return otherwise
	}
	return v
}

// given reports whether an optional argument is neither left out nor None.
func given(v value) bool { return v != nil && !is[none](v) }

func words(text string) map[string]bool {
	set := map[string]bool{}
	for _, word := range strings.Fields(text) {
		set[word] = true
	}
	return set
}
