package textfile

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func read(t *testing.T, contents string) (string, error) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return Read(path, 1<<20)
}

func TestByteOrderMarks(t *testing.T) {
	for _, contents := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		text, err := read(t, contents)
		require.NoError(t, err)
		require.Equal(t, "é\n", text)
	}
}

// FuzzRead checks that a file with no mark is read as it is, or refused at the
// line of its first byte that is not UTF-8.
func FuzzRead(f *testing.F) {
	for _, contents := range []string{"", "a", "\ufffd\n\xe9", "\n\xe4\xb8", "世\n\xff\n"} {
		f.Add(uint16(0), contents)
		f.Add(uint16(4092), contents) // across the end of the decoder's buffer
	}
	f.Fuzz(func(t *testing.T, blankLines uint16, contents string) {
		contents = " " + strings.Repeat("\n", int(blankLines)) + contents[:min(len(contents), 1<<16)]
		text, err := read(t, contents)
		for i, line := range strings.Split(contents, "\n") {
			if !utf8.ValidString(line) {
				require.ErrorContains(t, err, fmt.Sprintf("not UTF-8 at line %d;", i+1))
				return
			}
		}
		require.NoError(t, err)
		require.Equal(t, contents, text)
	})
}

type ownDecoder struct{ Depth int }

func (o *ownDecoder) UnmarshalJSON(data []byte) error {
	type plain ownDecoder
	return json.Unmarshal(data, (*plain)(o))
}

func TestAWrongTypeHasItsLineOrNone(t *testing.T) {
	var v struct {
		Width int
		Inner ownDecoder
	}
	const fault = " must be a whole number with no decimal point, but is JSON string"
	require.EqualError(t, DecodeJSON("{\n\n\"Width\": \"1\"}", &v), "Width"+fault+" (line 3)")
	require.EqualError(t, DecodeJSON("{\"Width\": 1,\n\n\"Inner\": {\"Depth\": \"1\"}}", &v), "Depth"+fault)
}
