package main

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
)

// A message is a size to time: a matrix, or just so many elements on a rank.
type message struct {
	elements   int
	rows, cols int // 0 without --shape
}

const maxMessageBytes = 1 << 36

var byteUnits = map[string]int64{
	"": 1, "b": 1,
	"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

var sizePattern = regexp.MustCompile(`^((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)\s*([a-z]*)$`)

// wholeBytes reads a size exactly: in floating point, 8.2MB is not a whole number.
func wholeBytes(text string, limit int64) (n int, ok bool) {
	m := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if m == nil || byteUnits[m[2]] == 0 {
		return 0, false
	}
	size, ok := new(big.Rat).SetString(m[1])
	if !ok || !size.Mul(size, big.NewRat(byteUnits[m[2]], 1)).IsInt() || size.Cmp(big.NewRat(limit, 1)) > 0 {
		return 0, false
	}
	return int(size.Num().Int64()), true
}

// parseBytes reads one size for a plan, which allocates nothing, so it may be
// far above what a benchmark takes.
func parseBytes(flag, text string) (int, error) {
	n, ok := wholeBytes(text, 1<<50)
	if !ok {
		return 0, fmt.Errorf("%s %q: write one size in whole bytes, such as 4096 or 16MiB", flag, text)
	}
	return n, nil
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
		n, ok := wholeBytes(field, maxMessageBytes)
		if !ok {
			return nil, fmt.Errorf("--bytes: %q is not a size such as 64, 16KiB or 1MiB, of at most 64 GiB", field)
		}
		if n%t.Size() != 0 {
			return nil, fmt.Errorf("--bytes: %s is not a whole number of %v values", field, t)
		}
		messages = append(messages, message{elements: n / t.Size()})
	}
	return messages, nil
}
