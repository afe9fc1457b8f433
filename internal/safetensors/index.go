package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/textfile"
)

const (
	maxIndexBytes = 32 << 20
	maxIndexed    = 1 << 19
)

// openShards opens the files that an index names. Like transformers, it takes
// every tensor in them, listed or not. Where two files hold one name, the
// index decides.
func (s *Set) openShards(index string) error {
	fileOf, err := ReadIndex(index)
	if err != nil {
		return err
	}
	shards := map[string]map[string]Tensor{}
	for _, name := range slices.Sorted(maps.Keys(fileOf)) {
		file := fileOf[name]
		path := filepath.Join(filepath.Dir(index), file)
		if !filepath.IsLocal(file) || strings.Contains(file, `\`) {
			return fmt.Errorf("%s puts tensor %.200q in %.200q, which is outside the model's folder: correct the index", index, name, file)
		}
		if shards[path] == nil { // by path, since a file's name has many spellings
			shards[path], err = s.openFile(path)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s is missing, though %s names it: download it", path, indexName)
			}
			if err != nil {
				return err
			}
			for other, t := range shards[path] {
				if _, listed := fileOf[other]; !listed {
					s.tensors[other] = t
				}
			}
		}
		t, ok := shards[path][name]
		if !ok {
			return fmt.Errorf("%s lacks tensor %.200q, which %s puts there: download both from the same revision", path, name, indexName)
		}
		s.tensors[name] = t
	}
	return nil
}

// ReadIndex returns the file that an index puts each tensor in, as it spells it.
func ReadIndex(path string) (map[string]string, error) {
	text, err := textfile.Read(path, maxIndexBytes)
	if err != nil {
		return nil, err
	}
	// Counting comes first, since millions of entries take seconds to decode.
	if strings.Count(text, ":") > maxIndexed {
		return nil, fmt.Errorf("%s lists more than the limit of %d tensors: download it again", path, maxIndexed)
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := textfile.DecodeJSON(text, &index); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): download it again", path, err)
	}
	if len(index.WeightMap) == 0 {
		return nil, fmt.Errorf("%s has no tensors in its weight_map: download it again", path)
	}
	return index.WeightMap, nil
}
