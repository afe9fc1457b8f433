package safetensors

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/textfile"
)

// FuzzIndex checks that each listed tensor comes from the file that the index
// names, and that none comes from outside the folder.
func FuzzIndex(f *testing.F) {
	outer := f.TempDir()
	dir := filepath.Join(outer, "model")
	require.NoError(f, os.MkdirAll(filepath.Join(dir, "sub"), 0o777))
	for name, file := range map[string]string{"model/1": holding("a", "b"), "model/sub/2": holding("b", "c"), "model/3": lfsPointer, "1": holding("a", "outside")} {
		require.NoError(f, os.WriteFile(filepath.Join(outer, name), []byte(file), 0o666))
	}
	for _, weightMap := range []string{`{"a":"1","b":"sub/2"}`, `{"b":"sub/../1","c":"./sub/2"}`, `{"a":"../1"}`, `{"c":"1"}`, `{"a":"3"}`, `{"a":null}`, `[]`} {
		f.Add(index(weightMap))
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, indexName), []byte(text), 0o666))
		s, err := Open(dir)
		if err != nil {
			require.ErrorContains(t, err, dir)
			return
		}
		defer s.Close()
		require.NotContains(t, s.Names(), "outside")
		require.NotEmpty(t, s.Names())
		var listed struct {
			Files map[string]string `json:"weight_map"`
		}
		text, err = textfile.Read(filepath.Join(dir, indexName), maxIndexBytes)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal([]byte(text), &listed))
		for name, file := range listed.Files {
			got, _ := s.Lookup(name)
			require.Equal(t, filepath.Join(dir, file), got.File, name)
		}
	})
}
