package template

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type partKind byte

// A tag's kind is the character after its opening brace.
const (
	plainText  partKind = 0
	expression partKind = '{'
	statement  partKind = '%'
	comment    partKind = '#'
)

// A part is a tag or the text between two tags.
type part struct {
	kind   partKind
	line   int
	text   string   // of plain text, with white space control applied
	tokens []string // of a tag; string literals are in the engine's spelling
}

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	tagStart = regexp.MustCompile(`\{[{%#]`)
	rawEnd   = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
	token    = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+(?:\.\d+(?:[eE][-+]?\d+)?)?|\w+|\*\*|//|[=!<>]=|[-+*/%~|.,:<>=()\[\]{}])`)
)

type scanner struct {
	source string
	at     int
	line   int
}

func (s *scanner) rest() string { return s.source[s.at:] }

func (s *scanner) take(n int) string {
	text := s.rest()[:n]
	s.at += n
	s.line += strings.Count(text, "\n")
	return text
}

func (s *scanner) accept(prefix string) bool {
	found := strings.HasPrefix(s.rest(), prefix)
	if found {
		s.take(len(prefix))
	}
	return found
}

func (s *scanner) skipSpace() {
	s.take(len(s.rest()) - len(strings.TrimLeftFunc(s.rest(), isSpace)))
}

// scan cuts a template into parts, with trim_blocks and lstrip_blocks on.
func scan(source string) ([]part, error) {
	s := &scanner{source: strings.TrimSuffix(newlines.Replace(source), "\n"), line: 1}
	var parts []part
	next := tagStart
	for range maxTags + 1 {
		found := next.FindStringIndex(s.rest())
		if found == nil && next == rawEnd {
			return nil, fmt.Errorf("line %d: raw has no endraw", s.line)
		}
		text := part{line: s.line}
		if found == nil {
			text.text = s.rest()
			return append(parts, text), nil
		}
		startsLine := s.at == 0 || s.source[s.at-1] == '\n'
		text.text = s.take(found[0])
		tag := part{line: s.line, kind: partKind(s.take(2)[1])}
		if s.accept("-") {
			text.text = strings.TrimRightFunc(text.text, isSpace)
		} else if !s.accept("+") && tag.kind != expression {
			indent := strings.LastIndexByte(text.text, '\n') + 1
			if (indent > 0 || startsLine) && strings.TrimFunc(text.text[indent:], isSpace) == "" {
				text.text = text.text[:indent]
			}
		}
		if err := s.tag(&tag); err != nil {
			return nil, fmt.Errorf("line %d: %w", tag.line, err)
		}
		parts = append(parts, text)
		switch {
		case next == rawEnd:
			next = tagStart
		case tag.opensRaw():
			next = rawEnd
		case tag.kind != comment:
			parts = append(parts, tag)
		}
	}
	return nil, fmt.Errorf("it has more than the limit of %d tags", maxTags)
}

func (p *part) opensRaw() bool {
	return p.kind == statement && len(p.tokens) == 1 && p.tokens[0] == "raw"
}

// close consumes the end of a tag, if it is next, and the white space that the
// tag swallows.
func (s *scanner) close(p *part, end string) bool {
	switch {
	case s.accept("-" + end):
		s.skipSpace()
	case p.kind != expression && s.accept("+"+end):
	case s.accept(end):
		if p.kind != expression && !p.opensRaw() {
			s.accept("\n")
		}
	default:
		return false
	}
	return true
}

// tag reads from inside a tag to past its end.
func (s *scanner) tag(p *part) error {
	end := string(p.kind) + "}"
	if p.kind == expression {
		end = "}}"
	}
	for depth, count := 0, 0; ; {
		s.skipSpace()
		if depth == 0 && s.close(p, end) {
			return nil
		}
		if s.rest() == "" {
			return fmt.Errorf("the tag is not closed with %s", end)
		}
		if p.kind == comment {
			s.take(1)
			continue
		}
		t := token.FindString(s.rest())
		if t == "" {
			return fmt.Errorf("unexpected %.12q", s.rest())
		}
		s.take(len(t))
		if count++; count > maxTagTokens {
			return fmt.Errorf("the tag has more than the limit of %d words and signs", maxTagTokens)
		}
		if depth += nesting(t); depth < 0 {
			return fmt.Errorf("unexpected %q", t)
		} else if depth > maxDepth {
			return fmt.Errorf("brackets nest deeper than the limit of %d", maxDepth)
		}
		if t[0] == '"' || t[0] == '\'' {
			t = quote(unescape(t[1 : len(t)-1]))
			// Neighbouring literals are one string.
			if last := len(p.tokens) - 1; last >= 0 && p.tokens[last][0] == '"' {
				t, p.tokens = strings.TrimSuffix(p.tokens[last], `"`)+t[1:], p.tokens[:last]
			}
		}
		p.tokens = append(p.tokens, t)
	}
}

// nesting is 1 for an opening bracket, -1 for a closing one, and otherwise 0.
func nesting(token string) int {
	switch token {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	}
	return 0
}

// unescape reads the inside of a Python string literal, where an unknown
// escape stands for itself.
func unescape(s string) string {
	var out []byte
	for s != "" {
		switch {
		case strings.HasPrefix(s, "\\\n"):
			s = s[2:]
		case strings.HasPrefix(s, `\'`), strings.HasPrefix(s, `\"`):
			out, s = append(out, s[1]), s[2:]
		default:
			r, _, tail, err := strconv.UnquoteChar(s, 0)
			if err != nil {
				r, tail = rune(s[0]), s[1:]
			}
			out, s = utf8.AppendRune(out, r), tail
		}
	}
	return string(out)
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// quote spells a string for the engine, on one line.
func quote(s string) string { return `"` + escapes.Replace(s) + `"` }
