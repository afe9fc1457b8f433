package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
)

// A message is a size to time: a matrix, or just so many elements on a rank.
type message struct {
	elements   int
	rows, cols int // 0 without --shape
}

const maxMessageBytes = 1 << 36

var byteUnits = map[string]float64{
	"": 1, "b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "kb": 1e3, "mb": 1e6, "gb": 1e9,
}

func (f *operationFlags) messages(t dtype.Type) (messages []message, err error) {
	if f.shape != "" {
		s, err := mesh.ParseShape(f.shape)
		if err != nil || len(s) != 2 || s[0] < 1 || s[1] < 1 || s[0] > maxMessageBytes/t.Size()/s[1] {
			return nil, fmt.Errorf("--shape %q: write rows x columns, such as 8192x7168, of at most 64 GiB", f.shape)
		}
		return []message{{s[0] * s[1], s[0], s[1]}}, nil
	}
	for field := range strings.SplitSeq(f.bytes, ",") {
		number := strings.TrimRightFunc(strings.TrimSpace(field), unicode.IsLetter)
		unit := byteUnits[strings.ToLower(strings.TrimSpace(field)[len(number):])]
		n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if n *= unit; err != nil || unit == 0 || n < 0 || n > maxMessageBytes {
			return nil, fmt.Errorf("--bytes: %q is not a size such as 64, 16KiB or 1MiB, of at most 64 GiB", field)
		}
		elements := int(n) / t.Size()
		if float64(elements*t.Size()) != n {
			return nil, fmt.Errorf("--bytes: %s is not a whole number of %v values", field, t)
		}
		messages = append(messages, message{elements: elements})
	}
	return messages, nil
}
