package grammar

import (
	"math/bits"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// A partial is a character that has begun.
type partial struct {
	spelled [len(`\ud83d\ude00`)]byte
	length  uint8
	owed    uint8 // instead: the character is counted, and any so many continuation bytes end it
}

// A character is what the bytes so far may turn out to be.
type character struct {
	spans [2]span
	done  bool
	owed  uint8 // if set, any so many continuation bytes give a character of the spans
}

var noSpan = span{1, 0}

func inSpan(s span) character { return character{spans: [2]span{s, noSpan}} }

func exactly(r rune) character { return character{spans: [2]span{{r, r}, noSpan}, done: true} }

func isContinuation(b byte) bool { return b&0xC0 == 0x80 }

// decode reads the start of one character, of which all but the last byte were right.
func decode(spelled []byte, quoted bool) character {
	switch first := spelled[0]; {
	case first >= 0x80:
		return decodeUTF8(spelled)
	case quoted && first == '\\':
		return decodeEscape(spelled)
	case quoted && (first < ' ' || first == '"'):
		return inSpan(noSpan)
	default:
		return exactly(rune(first))
	}
}

func decodeUTF8(spelled []byte) character {
	size := bits.LeadingZeros8(^spelled[0])
	if size < 2 || size > 4 || len(spelled) > 1 && !isContinuation(spelled[len(spelled)-1]) {
		return inSpan(noSpan)
	}
	r := rune(spelled[0] & (0x7F >> size))
	for _, b := range spelled[1:] {
		r = r<<6 | rune(b&0x3F)
	}
	left := size - len(spelled)
	all := span{r << (6 * left), (r+1)<<(6*left) - 1}
	c := inSpan(all.and([...]span{2: {0x80, 0x7FF}, 3: {0x800, 0xFFFF}, 4: {0x10000, unicode.MaxRune}}[size]))
	if c.done = left == 0; c.spans[0] == all {
		c.owed = uint8(left)
	}
	return c
}

func decodeEscape(spelled []byte) character {
	const unit = len(`\u0000`)
	if len(spelled) == 1 {
		return inSpan(span{0, unicode.MaxRune})
	}
	if i := strings.IndexByte(`"\/bfnrt`, spelled[1]); i >= 0 {
		return exactly(rune("\"\\/\b\f\n\r\t"[i]))
	}
	first, second := units(spelled[:min(len(spelled), unit)]), units(spelled[min(len(spelled), unit):])
	high, low := first.and(span{0xD800, 0xDBFF}), second.and(span{0xDC00, 0xDFFF})
	// No DFA has a surrogate, so only a pair of them leads anywhere.
	c := inSpan(first)
	c.done = len(spelled) == unit && high.isEmpty() || len(spelled) == 2*unit
	if !high.isEmpty() && !low.isEmpty() {
		c.spans[1] = span{utf16.DecodeRune(high.lo, low.lo), utf16.DecodeRune(high.hi, low.hi)}
	}
	return c
}

// units is the code units whose \u escapes start so.
func units(spelled []byte) span {
	n := min(len(spelled), 2)
	value, err := strconv.ParseUint("0"+string(spelled[n:]), 16, 16)
	if err != nil || string(spelled[:n]) != `\u`[:n] {
		return noSpan
	}
	shift := 4 * (4 - len(spelled[n:]))
	return span{rune(value) << shift, rune(value+1)<<shift - 1}
}
