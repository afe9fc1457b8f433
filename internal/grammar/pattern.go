package grammar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

const maxPatternBytes = 8 << 10

// pattern is the strings in which an ECMA-262 regular expression finds a match.
func (work *budget) pattern(source string) (*dfa, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("it has %d bytes and the limit is %d", len(source), maxPatternBytes)
	}
	work.spend(len(source))
	parts, err := translate(source)
	if err != nil {
		return nil, err
	}
	all := anyString
	for _, part := range parts {
		// Go's own limits on a pattern are generous, so its size is paid for beforehand.
		work.spend(1000 * strings.Count(strings.ToLower(part.source), `\p`))
		if ignoresCase.MatchString(part.source) {
			work.spend(20_000 * strings.Count(part.source, "-")) // it folds a range one character at a time
		}
		tree, err := syntax.Parse(part.source, syntax.Perl)
		if err != nil {
			return nil, err
		}
		work.spend(4 * expandedSize(tree))
		program, err := syntax.Compile(tree.Simplify())
		if err != nil {
			return nil, err
		}
		d := work.search(program)
		if part.negated {
			d = work.not(d)
		}
		all = work.both(all, d)
	}
	return all, nil
}

func expandedSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += expandedSize(sub)
	}
	return size * max(1, tree.Min, tree.Max)
}

// without is the strings that hold none of the markers.
func (work *budget) without(markers []string) *dfa {
	all := anyString
	for _, marker := range markers {
		if marker != "" {
			program, _ := syntax.Compile(&syntax.Regexp{Op: syntax.OpLiteral, Rune: []rune(marker)}) // it never fails
			all = work.both(all, work.not(work.search(program)))
		}
	}
	return all
}

// A condition is a pattern in Go's syntax that must match, or must not.
type condition struct {
	source  string
	negated bool
}

const (
	spaces    = `\t-\r \x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}`
	nonSpaces = `\x00-\x08\x0E-\x1F!-\x{9F}\x{A1}-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}` +
		`\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}`
)

var (
	patternToken = regexp.MustCompile(`(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|\\[upP]\{[^}]*\}|\\.|\(\?<?[=!]|.`)
	ignoresCase  = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	propertyKey  = regexp.MustCompile(`(Script|sc|General_Category|gc)=`)
	// These mean one thing in ECMA-262 and another in Go.
	outsideClass = map[string]string{".": `[^\n\r\x{2028}\x{2029}]`, `\s`: "[" + spaces + "]", `\S`: "[" + nonSpaces + "]"}
	insideClass  = map[string]string{"[": `\[`, `\b`: `\x08`, `\s`: spaces, `\S`: nonSpaces}

	errLookaround = errors.New("a lookbehind is not supported, nor a lookahead except straight after a ^ that starts the whole pattern")
)

// translate rewrites a pattern for Go. Each lookahead at its start becomes a
// condition of its own.
func translate(source string) (conditions []condition, err error) {
	var out strings.Builder
	var inLookahead, negated bool
	depth, class := 0, -1 // where in out the open class starts
	for _, token := range patternToken.FindAllString(source, -1) {
		switch {
		case strings.HasPrefix(token, `\u`) && len(token) > 2:
			token = translateEscape(token)
		case strings.HasPrefix(token, `\p`), strings.HasPrefix(token, `\P`):
			token = propertyKey.ReplaceAllString(token, "")
		case class >= 0 && token == "]":
			// To Go this would be the class's first member.
			if members := out.String()[class:]; members == "[" {
				token = `^\x00-\x{10FFFF}]`
			} else if members == "[^" {
				token = `\P{Any}]`
			}
			class = -1
		case class >= 0:
			if other, ok := insideClass[token]; ok {
				token = other
			}
		case token == "[":
			class = out.Len()
		case (token == "(?=" || token == "(?!") && out.String() == "^":
			inLookahead, negated, token = true, token == "(?!", "(?:"
			depth++
		case strings.HasPrefix(token, "(?"), token == "|" && depth == 0 && len(conditions) > 0:
			return nil, errLookaround
		case token == "(":
			depth++
		case token == ")":
			if depth--; depth == 0 && inLookahead {
				conditions, inLookahead = append(conditions, condition{out.String() + ")", negated}), false
				out.Reset()
				token = "^"
			}
		case outsideClass[token] != "":
			token = outsideClass[token]
		}
		out.WriteString(token)
	}
	return append(conditions, condition{source: out.String()}), nil
}

func translateEscape(token string) string {
	var high, low rune
	if n, _ := fmt.Sscanf(token, `\u%4x\u%4x`, &high, &low); n == 2 {
		return fmt.Sprintf(`\x{%X}`, 0x10000+(high&0x3FF)<<10+low&0x3FF)
	}
	return `\x{` + strings.Trim(token[2:], "{}") + "}"
}

// threads is a state of the search for a match.
type threads struct {
	waiting string // instructions, of four bytes each, that are yet to be followed to ones that read
	before  rune   // stands for the last character, as far as assertions can tell
	matched bool
}

// search is the subset construction, for a match that may start and end anywhere.
func (work *budget) search(program *syntax.Prog) *dfa {
	// Characters that no assertion tells apart have one stand-in.
	var asserted syntax.EmptyOp
	for _, inst := range program.Inst {
		if inst.Op == syntax.InstEmptyWidth {
			asserted |= syntax.EmptyOp(inst.Arg)
		}
	}
	standIns, cuts := []rune{' '}, []rune{0, characters[0].hi + 1, characters[1].lo, unicode.MaxRune + 1}
	if asserted&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0 {
		standIns, cuts = []rune{' ', '\n', 'a'}, append(cuts, '\n', '\n'+1, '0', '9'+1, 'A', 'Z'+1, '_', '_'+1, 'a', 'z'+1)
	}
	standIn := func(r rune) int {
		if syntax.IsWordChar(r) {
			r = 'a'
		}
		return max(slices.Index(standIns, r), 0)
	}
	return explore(work, threads{before: -1}, func(from threads, add func(span, threads)) bool {
		if from.matched {
			add(characters[0], from)
			add(characters[1], from)
			return true
		}
		readers, matched, cuts := make([][]*syntax.Inst, len(standIns)), make([]bool, len(standIns)), slices.Clone(cuts)
		for i, next := range standIns {
			readers[i], matched[i] = work.follow(program, from, next)
			for _, inst := range readers[i] {
				work.spend(len(inst.Rune) / 2)
				cuts = appendCuts(cuts, inst)
			}
		}
		slices.Sort(cuts)
		cuts = slices.Compact(cuts)
		var outs []uint32
		var waiting []byte
		for c, lo := range cuts[:len(cuts)-1] {
			s, i := span{lo, cuts[c+1] - 1}, standIn(lo)
			switch {
			case lo > characters[0].hi && lo < characters[1].lo:
			case matched[i]:
				add(s, threads{matched: true})
			default:
				work.spend(len(readers[i]) / 4)
				outs, waiting = outs[:0], waiting[:0]
				for _, inst := range readers[i] {
					if inst.MatchRune(lo) {
						outs = append(outs, inst.Out)
					}
				}
				slices.Sort(outs)
				for _, out := range slices.Compact(outs) {
					waiting = binary.LittleEndian.AppendUint32(waiting, out)
				}
				add(s, threads{waiting: string(waiting), before: standIns[i]})
			}
		}
		_, accepts := work.follow(program, from, -1)
		return accepts
	})
}

// follow returns the instructions that can read the next character, and whether a match ends before it.
func (work *budget) follow(program *syntax.Prog, from threads, next rune) (readers []*syntax.Inst, matched bool) {
	todo, seen := []uint32{uint32(program.Start)}, map[uint32]bool{}
	for rest := []byte(from.waiting); len(rest) > 0; rest = rest[4:] {
		todo = append(todo, binary.LittleEndian.Uint32(rest))
	}
	for ; len(todo) > 0; todo = todo[1:] {
		if seen[todo[0]] {
			continue
		}
		work.spend(1)
		seen[todo[0]] = true
		switch inst := &program.Inst[todo[0]]; inst.Op {
		case syntax.InstMatch:
			matched = true
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if inst.MatchEmptyWidth(from.before, next) {
				todo = append(todo, inst.Out)
			}
		default:
			readers = append(readers, inst)
		}
	}
	return readers, matched
}

// appendCuts appends the characters at which an instruction's answer may change.
func appendCuts(cuts []rune, inst *syntax.Inst) []rune {
	if len(inst.Rune) == 1 {
		for r := unicode.SimpleFold(inst.Rune[0]); r != inst.Rune[0]; r = unicode.SimpleFold(r) {
			cuts = append(cuts, r, r+1)
		}
		return append(cuts, inst.Rune[0], inst.Rune[0]+1)
	}
	for i, r := range inst.Rune {
		cuts = append(cuts, r+rune(i%2))
	}
	return cuts
}
