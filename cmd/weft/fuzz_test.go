package main

import (
	"encoding/json"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/quant"
)

// FuzzFlagValues gives one text to the parser of each kind of flag.
func FuzzFlagValues(f *testing.F) {
	for _, text := range []string{"4", " 2 X 4", "int8/128", "mxfp4", "none", "1.5 KiB", "8.2MB", "1.5TiB", "2TB", "64,1e3,2g", "[1, 2,3]", "NaN", "-0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if shape, err := mesh.ParseShape(text); err == nil {
			again, err := mesh.ParseShape(shape.String())
			require.NoError(t, err)
			require.Equal(t, shape, again)
		}
		if format, err := quant.ParseFormat(text); err == nil {
			again, err := quant.ParseFormat(format.String())
			require.NoError(t, err)
			require.Equal(t, format, again)
			require.Zero(t, format.Group%32)
		}

		size, err := parseBytes("--bytes", text)
		if want := exactBytes(text); want != nil && want.IsInt() && want.Cmp(big.NewRat(1<<50, 1)) <= 0 {
			require.NoError(t, err)
			require.EqualValues(t, want.Num().Int64(), size)
		} else if want != nil {
			require.Error(t, err)
		}
		if messages, err := (&operationFlags{bytes: text}).messages(dtype.F16); err == nil {
			for i, field := range strings.Split(text, ",") {
				size, err := parseBytes("--bytes", field)
				require.NoError(t, err)
				require.Equal(t, size, 2*messages[i].elements)
			}
		}
		if messages, err := (&operationFlags{shape: text, bytes: "?"}).messages(dtype.F16); err == nil {
			m := messages[0]
			require.Equal(t, float64(m.rows)*float64(m.cols), float64(m.elements))
			require.True(t, m.elements > 0 && 2*m.elements <= maxMessageBytes)
		}

		var want []int
		if json.Unmarshal([]byte("["+text+"]"), &want) == nil && len(want) > 0 && !strings.Contains(text, "null") {
			ids, err := parseIDs(text)
			require.NoError(t, err)
			require.Equal(t, want, ids)
		}
	})
}

var plainSize = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?) ?(?:([KMGT])(i?)B)?$`)

// exactBytes is the value of a size in its usual spelling, or else nil.
func exactBytes(text string) *big.Rat {
	m := plainSize.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	n, _ := new(big.Rat).SetString(m[1])
	if m[2] != "" {
		for range strings.Index("KMGT", m[2]) + 1 {
			n.Mul(n, big.NewRat(1000+24*int64(len(m[3])), 1))
		}
	}
	return n
}
