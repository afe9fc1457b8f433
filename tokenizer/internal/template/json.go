package template

import (
	"fmt"
	"strings"
	"unicode/utf16"
)

// A jsonWriter is Python's json.dumps.
type jsonWriter struct {
	*renderer
	out             *builder
	ascii, sortKeys bool
	indented        bool
	indent          str
	comma, colon    str
}

func (r *renderer) jsonWriter() *jsonWriter {
	return &jsonWriter{renderer: r, out: r.builder(), comma: literal(", "), colon: literal(": ")}
}

func (r *renderer) dumps(v value) str {
	w := r.jsonWriter()
	w.write(v, 0)
	return w.out.str()
}

// toJSON is transformers' filter, which unlike Jinja's neither sorts keys nor
// escapes HTML.
var toJSON = takes("ensure_ascii? indent? separators? sort_keys?", func(r *renderer, v value, a []value) value {
	w := r.jsonWriter()
	w.ascii, w.sortKeys = truth(a[0]), truth(a[3])
	if given(a[1]) {
		w.indented, w.indent, w.comma = true, r.indentation(a[1]), literal(",")
	}
	if given(a[2]) {
		separators := r.items(a[2])
		if len(separators) != 2 {
			fail("tojson needs 2 separators, not %d", len(separators))
		}
		w.comma, w.colon = as[str](separators[0], "a separator"), as[str](separators[1], "a separator")
	}
	w.write(v, 0)
	return w.out.str()
})

// indentation reads a string, or a number of spaces.
func (r *renderer) indentation(width value) str {
	if s, ok := width.(str); ok {
		return s
	}
	out := r.builder()
	out.repeat(literal(" "), asInt(width, "an indentation"))
	return out.str()
}

func (w *jsonWriter) write(v value, level int) {
	w.descend()
	defer w.ascend()
	switch v := v.(type) {
	case str:
		w.quote(v)
		return
	case *dict:
		pairs := w.pairs(v)
		if w.sortKeys {
			pairs = w.items(w.sort(pairs, func(pair value) value { return pair }, false))
		}
		w.enclose("{", "}", pairs, level, func(pair value) {
			key, member := pair.(*list).items[0], pair.(*list).items[1]
			if !is[str](key) {
				key = literal(jsonScalar(key))
			}
			w.quote(key.(str))
			w.out.write(w.colon)
			w.write(member, level+1)
		})
		return
	case *list:
		if !v.isView() {
			w.enclose("[", "]", v.items, level, func(item value) { w.write(item, level+1) })
			return
		}
	}
	w.out.writeLiteral(jsonScalar(v))
}

var jsonNumbers = strings.NewReplacer("nan", "NaN", "inf", "Infinity")

func jsonScalar(v value) string {
	switch v := v.(type) {
	case none:
		return "null"
	case boolean, integer, longInteger:
		return fmt.Sprint(v)
	case float:
		return jsonNumbers.Replace(floatRepr(float64(v)))
	}
	panic(wrongType(v, "tojson cannot be applied to %s", v.typeName()))
}

func (w *jsonWriter) enclose(opening, closing string, items []value, level int, write func(value)) {
	w.out.writeLiteral(opening)
	for i, item := range items {
		if i > 0 {
			w.out.write(w.comma)
		}
		w.newLine(level + 1)
		write(item)
	}
	if len(items) > 0 {
		w.newLine(level)
	}
	w.out.writeLiteral(closing)
}

func (w *jsonWriter) newLine(level int) {
	if w.indented {
		w.out.writeLiteral("\n")
		w.out.repeat(w.indent, level)
	}
}

func (w *jsonWriter) quote(s str) {
	w.out.writeLiteral(`"`)
	w.out.writeEscaped(s, func(c rune) string {
		switch {
		case c >= ' ' && c != '"' && c != '\\' && (c <= '~' || !w.ascii):
			return ""
		case shortEscapes[c] != "":
			return shortEscapes[c]
		case c > 0xffff:
			high, low := utf16.EncodeRune(c)
			return fmt.Sprintf(`\u%04x\u%04x`, high, low)
		}
		return fmt.Sprintf(`\u%04x`, c)
	})
	w.out.writeLiteral(`"`)
}
