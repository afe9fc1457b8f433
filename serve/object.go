package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// An object is part of a request, whose keys are taken one by one. Whatever is left at its
// end is refused, so no parameter is ignored by oversight. A null is the same as no key.
type object struct {
	path   string // such as "messages[2]."
	fields map[string]json.RawMessage
	fault  *error // the first in the whole request
}

func (o *object) fail(key, format string, args ...any) {
	if *o.fault == nil {
		*o.fault = invalid(o.path+key, format, args...)
	}
}

// take removes a key, and returns its JSON or nil.
func (o *object) take(key string) json.RawMessage {
	raw := o.fields[key]
	delete(o.fields, key)
	if string(raw) == "null" {
		return nil
	}
	return raw
}

// starts reports whether a key's JSON begins with a byte, which says what kind of value it is.
func (o *object) starts(key string, c byte) bool { return bytes.HasPrefix(o.fields[key], []byte{c}) }

func (o *object) has(key string) bool { return o.fields[key] != nil && !o.starts(key, 'n') }

// clip shortens a client's key for an error.
func clip(key string) string { return fmt.Sprintf("%.64s", key) }

// need fails unless all the keys are there.
func (o *object) need(keys ...string) {
	for _, key := range keys {
		if !o.has(key) {
			o.fail(key, "is required")
		}
	}
}

// skip takes keys that cannot change the answer.
func (o *object) skip(keys ...string) {
	for _, key := range keys {
		o.take(key)
	}
}

// only takes a key of which one value is supported.
func (o *object) only(key, supported string) {
	var compact bytes.Buffer
	if raw := o.take(key); raw != nil && (json.Compact(&compact, raw) != nil || compact.String() != supported) {
		o.fail(key, "must be %s: %.40s is not supported", supported, raw)
	}
}

// end refuses any key that is left and says something.
func (o *object) end() {
	for _, key := range slices.Sorted(maps.Keys(o.fields)) {
		if !slices.Contains([]string{"null", `""`, "[]", "{}"}, string(o.fields[key])) {
			o.fail(clip(key), "is not supported")
		}
	}
}

var kinds = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.String: "a string", reflect.Float64: "a number", reflect.Map: "an object",
	reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.Uint64: "a whole number",
}

func decode[T any](o *object, key string, raw json.RawMessage) (v T, ok bool) {
	if ok = string(raw) != "null" && json.Unmarshal(raw, &v) == nil; !ok {
		o.fail(key, "must be %s, but is %.40s", kinds[reflect.TypeFor[T]().Kind()], raw)
	}
	return v, ok
}

// get takes a key's value, and reports whether it had one.
func get[T any](o *object, key string) (v T, ok bool) {
	if raw := o.take(key); raw != nil {
		return decode[T](o, key, raw)
	}
	return v, false
}

// set leaves a default in place unless the key has a value.
func set[T any](o *object, key string, into *T) bool {
	v, ok := get[T](o, key)
	if ok {
		*into = v
	}
	return ok
}

// setWithin is set for a number with a range.
func setWithin[T int | float64](o *object, key string, into *T, least, most T) bool {
	v, ok := get[T](o, key)
	switch {
	case ok && v < least:
		o.fail(key, "must be at least %v, but is %v", least, v)
	case ok && v > most:
		o.fail(key, "must be at most %v, but is %v", most, v)
	case ok:
		*into = v
	}
	return ok
}

// items takes a list, and calls each with an item's key, such as "stop[1]", until there is a fault.
func (o *object) items(key string, most int, each func(key string, raw json.RawMessage)) {
	raw := o.take(key)
	if raw == nil {
		return
	}
	list := json.NewDecoder(bytes.NewReader(raw))
	if first, _ := list.Token(); first != json.Delim('[') {
		o.fail(key, "must be a list, but is %.40s", raw)
	}
	for i := 0; *o.fault == nil && list.More(); i++ {
		var item json.RawMessage
		if i == most || list.Decode(&item) != nil {
			o.fail(key, "has more than the limit of %d items", most)
			return
		}
		each(fmt.Sprintf("%s[%d]", key, i), item)
	}
}

// texts takes a string, or a list of them.
func (o *object) texts(key string, most int) (texts []string) {
	add := func(key string, raw json.RawMessage) {
		text, _ := decode[string](o, key, raw)
		texts = append(texts, text)
	}
	if o.starts(key, '"') {
		add(key, o.take(key))
	} else {
		o.items(key, most, add)
	}
	return texts
}

// ids reads a list of token ids, in which encoding/json would take a null for 0.
func (o *object) ids(key string, raw json.RawMessage) (ids []int) {
	if raw != nil && (bytes.Contains(raw, []byte("null")) || json.Unmarshal(raw, &ids) != nil) {
		o.fail(key, "must be a list of token ids, but is %.40s", raw)
	}
	return ids
}

// enter has read take the keys of an object within this one, if it is there.
func (o *object) enter(key string, raw json.RawMessage, read func(*object)) {
	if raw == nil {
		return
	}
	if fields, ok := decode[map[string]json.RawMessage](o, key, raw); ok {
		inner := &object{path: o.path + key + ".", fields: fields, fault: o.fault}
		read(inner)
		inner.end()
	}
}

func (o *object) object(key string, read func(*object)) { o.enter(key, o.take(key), read) }

func (o *object) objects(key string, most int, read func(*object)) {
	o.items(key, most, func(key string, raw json.RawMessage) { o.enter(key, raw, read) })
}
