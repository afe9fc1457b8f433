package template

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// toStr is Python's str, except that markup stays markup.
func (r *renderer) toStr(v value) str {
	if s, ok := v.(str); ok {
		return s
	}
	out := r.builder()
	r.print(out, v)
	return out.str()
}

func (r *renderer) print(out *builder, v value) {
	switch v := v.(type) {
	case undefined:
	case str:
		out.write(v)
	default:
		r.repr(out, v)
	}
}

func (r *renderer) toRepr(v value) str {
	out := r.builder()
	r.repr(out, v)
	return out.str()
}

func (r *renderer) repr(out *builder, v value) {
	r.descend()
	defer r.ascend()
	switch v := v.(type) {
	case undefined:
		out.writeLiteral("Undefined")
	case none:
		out.writeLiteral("None")
	case boolean:
		out.writeLiteral(choose(bool(v), "True", "False"))
	case integer:
		out.writeLiteral(strconv.FormatInt(int64(v), 10))
	case longInteger:
		out.writeLiteral(string(v))
	case float:
		out.writeLiteral(floatRepr(float64(v)))
	case str:
		out.writeLiteral(choose(v.markup, "Markup(", ""))
		quote(out, v)
		out.writeLiteral(choose(v.markup, ")", ""))
	case progression:
		out.writeLiteral(fmt.Sprintf("range(%d, %d%s)", v.start, v.stop, choose(v.step == 1, "", fmt.Sprintf(", %d", v.step))))
	case *list:
		opening, closing := "[", "]"
		if v.isView() {
			opening, closing = string(v.kind)+"([", "])"
		} else if v.kind == tupleKind {
			opening, closing = "(", choose(len(v.items) == 1, ",)", ")")
		}
		enclose(out, opening, closing, len(v.items), func(i int) { r.repr(out, v.items[i]) })
	case *dict:
		v.printed = true
		enclose(out, "{", "}", len(v.keys), func(i int) {
			r.repr(out, v.keys[i])
			out.writeLiteral(": ")
			r.repr(out, v.values[i])
		})
	case *namespace:
		enclose(out, "<Namespace ", ">", 1, func(int) { r.repr(out, &v.attributes) })
	default: // Python would print its address
		panic(unsupported("printing a %s", v.typeName()))
	}
}

func enclose(out *builder, opening, closing string, n int, item func(i int)) {
	out.writeLiteral(opening)
	for i := range n {
		out.writeLiteral(choose(i > 0, ", ", ""))
		item(i)
	}
	out.writeLiteral(closing)
}

func choose[T any](condition bool, then, otherwise T) T {
	if condition {
		return then
	}
	return otherwise
}

func floatRepr(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 0):
		return choose(f > 0, "inf", "-inf")
	case size != 0 && size < 1e-4 || size >= 1e16:
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64) + choose(f == math.Trunc(f), ".0", "")
}

func quote(out *builder, s str) {
	mark := choose(strings.Contains(s.text, "'") && !strings.Contains(s.text, `"`), '"', '\'')
	out.writeLiteral(string(mark))
	out.writeEscaped(s, func(c rune) string {
		switch {
		case c == mark || c == '\\':
			return `\` + string(c)
		case c == '\t' || c == '\n' || c == '\r':
			return shortEscapes[c]
		case !unicode.IsPrint(c):
			return hexEscape(c)
		}
		return ""
	})
	out.writeLiteral(string(mark))
}

var shortEscapes = map[rune]string{'\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '"': `\"`, '\\': `\\`}

func hexEscape(c rune) string {
	switch {
	case c <= 0xff:
		return fmt.Sprintf(`\x%02x`, c)
	case c <= 0xffff:
		return fmt.Sprintf(`\u%04x`, c)
	}
	return fmt.Sprintf(`\U%08x`, c)
}

var entities = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&#34;", '\'': "&#39;"}

// escape makes markup of s, for HTML.
func (r *renderer) escape(s str) str {
	if s.markup {
		return s
	}
	out := r.builder()
	out.writeEscaped(s, func(c rune) string { return entities[c] })
	return out.str().marked()
}
