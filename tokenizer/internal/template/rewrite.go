package template

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A rewriter spells parts for the engine. Its output has no text between tags,
// so the engine finds no white space to trim, and keeps each tag on its line
// for the engine's messages.
type rewriter struct {
	out   []string
	line  int
	loops []loop
}

// A loop is an open for block, whose opening tag is out[at].
type loop struct {
	at    int
	names []string // its targets, and the variables already reset each round
}

func rewrite(parts []part) (string, error) {
	r := &rewriter{line: 1}
	for _, p := range parts {
		if p.line > r.line {
			r.out = append(r.out, "{#"+strings.Repeat("\n", p.line-r.line)+"#}")
			r.line = p.line
		}
		switch {
		case p.kind == plainText && p.text == "":
		case p.kind == plainText:
			r.call("write", quote(p.text))
		case len(p.tokens) == 0:
			return "", fmt.Errorf("line %d: the tag is empty", p.line)
		case p.kind == expression:
			r.call("write", "("+spell(p.tokens)+")")
		default:
			if err := r.statement(p.tokens); err != nil {
				return "", fmt.Errorf("line %d: %w", p.line, err)
			}
		}
	}
	return strings.Join(r.out, ""), nil
}

func (r *rewriter) call(name, args string) {
	r.out = append(r.out, "{{ "+own+name+"("+args+") }}")
}

func (r *rewriter) tag(text string) { r.out = append(r.out, "{% "+text+" %}") }

func (r *rewriter) statement(tokens []string) error {
	switch tokens[0] {
	case "for":
		in := slices.Index(tokens, "in")
		end := conditionStart(tokens, in+1)
		if in < 0 || end == in+1 || tokens[len(tokens)-1] == "recursive" {
			return errors.New("only loops of the form `for x in y` are supported")
		}
		r.loops = append(r.loops, loop{len(r.out), slices.Clone(tokens[1:in])})
		r.tag(fmt.Sprintf("%s %seach((%s)) %s", spell(tokens[:in+1]), own, spell(tokens[in+1:end]), spell(tokens[end:])))
		r.call("step", "")
	case "endfor":
		r.loops = r.loops[:max(0, len(r.loops)-1)]
		r.tag(spell(tokens))
	case "set":
		return r.set(tokens[1:])
	case "macro", "call":
		// A default runs before the body can count the call.
		if tokens[0] == "macro" && slices.ContainsFunc(tokens[min(3, len(tokens)):], func(t string) bool { return t == "(" || t == "|" }) {
			return errors.New("a call or filter in a macro's default value is not supported")
		}
		r.tag(spell(tokens))
		r.call("enter", "")
	case "endmacro", "endcall":
		r.call("leave", "")
		r.tag(spell(tokens))
	case "filter":
		if len(tokens) != 2 { // the engine would ignore the filter
			return errors.New("a filter block is supported only with one filter and no arguments")
		}
		r.tag(spell(tokens))
	default:
		if !unicode.IsLetter(rune(tokens[0][0])) { // the engine would take it for the end of the template
			return fmt.Errorf("a statement cannot start with %.20s", tokens[0])
		}
		r.tag(spell(tokens))
	}
	return nil
}

// conditionStart returns the index of a loop's own if, or the end if it has none.
func conditionStart(tokens []string, i int) int {
	for depth := 0; i < len(tokens) && (depth > 0 || tokens[i] != "if"); i++ {
		depth += nesting(tokens[i])
	}
	return i
}

func (r *rewriter) set(tokens []string) error {
	switch equals := slices.Index(tokens, "="); {
	case len(tokens) == 1:
		r.resetEachRound(tokens[0])
		r.tag("set " + tokens[0])
	case equals == 1 && len(tokens) > 2:
		r.resetEachRound(tokens[0])
		r.tag(fmt.Sprintf("set %s = %sstore((%s))", tokens[0], own, spell(tokens[2:])))
	case equals == 3 && len(tokens) > 4 && tokens[1] == ".":
		r.tag(fmt.Sprintf("set %s.%s = %sstore((%s), %[1]s)", tokens[0], tokens[2], own, spell(tokens[4:])))
	default:
		return errors.New("set is supported only for one variable or one attribute of a namespace")
	}
	return nil
}

// resetEachRound makes each round of the innermost loop start with the value
// that name had before the loop.
func (r *rewriter) resetEachRound(name string) {
	if len(r.loops) == 0 {
		return
	}
	l := &r.loops[len(r.loops)-1]
	if slices.Contains(l.names, name) {
		return
	}
	l.names = append(l.names, name)
	saved := fmt.Sprintf("%s%d_%s", own, l.at, name)
	r.out[l.at] = fmt.Sprintf("{%% set %[1]s = %[2]s %%}%[3]s{%% set %[2]s = %[1]s %%}", saved, name, r.out[l.at])
}

// spell joins tokens, routing to our own functions the methods that the engine
// gets wrong and the operations that could make a large value. The engine
// binds a filter as tightly as a method, so all become filters.
func spell(tokens []string) string {
	var out []string
	numeric := false // the product so far went through a division or a power
	joined := -1     // the index after the operand that follows a + or a ~
	for i := 0; i < len(tokens); i++ {
		if i == joined {
			out = append(out, "|", own+"operand")
		}
		switch t, next := tokens[i], at(tokens, i+1); {
		case nesting(t) > 0:
			end := groupEnd(tokens, i)
			if t == "[" && slices.Contains(tokens[i:end], ":") && endsValue(tokens[:i]) {
				out = append(out, "|", own+"copy", "()")
			}
			out, i = append(out, t, spell(tokens[i+1:end-1]), tokens[end-1]), end-1
		case t == "." && at(tokens, i+2) == "(" && (methods[next] != nil || next == "split" || next == "format"):
			out, i = append(out, "|", own+next), i+1
		case t == "|" && (growth[next] != nil || next == "map"), t == "." && next == "replace" && at(tokens, i+2) == "(":
			guard, args := "grow", engineFilter+next
			if i++; next == "map" {
				guard = next
			}
			if at(tokens, i+1) == "(" {
				end := groupEnd(tokens, i+1)
				if end-i > 3 {
					args += ", " + spell(tokens[i+2:end-1])
				}
				i = end - 1
			}
			out = append(out, "|", own+guard, "(", args, ")")
		case t == "|" && next == "trim":
			out, i = append(out, "|", own+"trim"), i+1
		case (t == "|" || t == "." && at(tokens, i+2) == "(") && slices.Contains(copying, next):
			out = append(out, "|", own+"copy", "()", t)
		case t == "*" && !numeric && i > 0 && i+1 < len(tokens):
			end := operandEnd(tokens, i+1)
			out, i = append(out, "|", own+"times", "(", spell(tokens[i+1:end]), ")"), end-1
		default:
			switch t {
			case "/", "//", "%", "**":
				numeric = true
			case "+", "~", ",", ":", "=", "==", "!=", "<", ">", "<=", ">=", "and", "or", "in", "if", "else":
				numeric = false
			case "-":
				numeric = numeric && !endsValue(tokens[:i])
			}
			if (t == "+" || t == "~") && next != "" {
				if i != joined && endsValue(tokens[:i]) {
					out = append(out, "|", own+"operand")
				}
				joined = operandEnd(tokens, i+1)
			}
			out = append(out, t)
		}
	}
	if joined == len(tokens) {
		out = append(out, "|", own+"operand")
	}
	return strings.Join(out, " ")
}

// copying are the filters and methods whose result is about as large as their subject.
var copying = strings.Fields("upper lower title capitalize reverse sort unique batch select reject selectattr rejectattr fromjson from_json")

// engineFilter starts the names under which the engine holds its filters.
const engineFilter = "__filter_"

// endsValue reports whether a filter may follow the tokens, which it may not
// after an operator or the name of a test.
func endsValue(tokens []string) bool {
	n := len(tokens)
	return n > 0 && !strings.ContainsAny(tokens[n-1][:1], "+-*/%~|.,:<>=!") &&
		!slices.Contains([]string{"and", "or", "not", "in", "if", "elif", "else"}, tokens[n-1]) &&
		!slices.Contains(tokens[max(n-3, 0):], "is")
}

func at(tokens []string, i int) string {
	if i < len(tokens) {
		return tokens[i]
	}
	return ""
}

// groupEnd returns the index after the bracket that closes tokens[start]. The
// scanner lets only balanced tags through.
func groupEnd(tokens []string, start int) int {
	end := start + 1
	for depth := 1; depth > 0; end++ {
		depth += nesting(tokens[end])
	}
	return end
}

// operandEnd returns the index after the factor that starts at i, with its
// signs, attributes, calls, filters and power.
func operandEnd(tokens []string, i int) int {
	for wantValue := true; i < len(tokens); {
		switch t := tokens[i]; {
		case nesting(t) > 0:
			i, wantValue = groupEnd(tokens, i), false
		case wantValue:
			i, wantValue = i+1, t == "-" || t == "+"
		case t == "." || t == "|" || t == "**":
			i, wantValue = i+1, true
		default:
			return i
		}
	}
	return i
}
