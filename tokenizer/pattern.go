package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

// A pattern reports the byte range of each of its matches in p, in order.
type pattern func(p piece, match func(start, end int) error) error

type patternDefinition struct{ String, Regex string }

func (d patternDefinition) compile() (pattern, error) {
	switch {
	case len(d.String)+len(d.Regex) > maxStringBytes:
		return nil, fmt.Errorf("the pattern %.20q is longer than the limit of %d bytes", d.String+d.Regex, maxStringBytes)
	case d.String != "":
		return literal(d.String), nil
	case d.Regex == "":
		return nil, errors.New("a Split or Replace step has no pattern; download the file again")
	}
	if word, ok := wordScanners[d.Regex]; ok {
		return word.pattern, nil
	}
	return regular(d.Regex)
}

func literal(s string) pattern {
	return func(p piece, match func(start, end int) error) error {
		for at := 0; ; {
			i := strings.Index(p.text[at:], s)
			if i < 0 {
				return nil
			}
			at += i + len(s)
			if err := match(at-len(s), at); err != nil {
				return err
			}
		}
	}
}

// character matches single characters.
func character(is func(rune) bool) pattern {
	return func(p piece, match func(start, end int) error) error {
		for i, r := range p.text {
			if !is(r) {
				continue
			}
			if err := match(i, i+utf8.RuneLen(r)); err != nil {
				return err
			}
		}
		return nil
	}
}

// otherDialect finds, as group 1, syntax that regexp2 would accept but read
// differently from Oniguruma, for which tokenizer files are written. The last
// branch steps over other escapes.
var otherDialect = regexp.MustCompile(`(\\[wWbBhH]|\[:\^?[a-z]+:\]|&&|\(\?[a-z-]*m)|\\.`)

func regular(expr string) (pattern, error) {
	for _, m := range otherDialect.FindAllStringSubmatch(expr, -1) {
		if m[1] != "" {
			return nil, fmt.Errorf("%s in the pattern %s is not supported; tokenize elsewhere and pass the ids", m[1], expr)
		}
	}
	short, err := regexp2.Compile(expr, regexp2.Multiline)
	if err != nil {
		return nil, fmt.Errorf("a pattern is not supported: %w", err)
	}
	// The timeout belongs to the expression, so long texts have one of their own.
	long := regexp2.MustCompile(expr, regexp2.Multiline)
	short.MatchTimeout, long.MatchTimeout = patternTime, longMatchTime
	tooSlow := fmt.Errorf("the pattern %s in tokenizer.json ran out of time on this text; encode it in parts, or repair the pattern", expr)

	return func(p piece, match func(start, end int) error) error {
		re, runes := short, []rune(p.text)
		if len(p.text) > maxStringBytes {
			re = long
		}
		index, offset := 0, 0
		offsetOf := func(i int) int {
			for ; index < i; index++ {
				offset += utf8.RuneLen(runes[index])
			}
			return offset
		}
		lastEnd := -1
		for m, err := re.FindRunesMatch(runes); ; m, err = re.FindNextMatch(m) {
			// The only error is a timeout, whose message would quote the whole text.
			if err != nil || time.Now().After(p.deadline) {
				return tooSlow
			}
			if m == nil {
				return nil
			}
			if m.Length == 0 && m.Index == lastEnd { // Oniguruma skips these
				continue
			}
			lastEnd = m.Index + m.Length
			if err := match(offsetOf(m.Index), offsetOf(lastEnd)); err != nil {
				return err
			}
		}
	}, nil
}
