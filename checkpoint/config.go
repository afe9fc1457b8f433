package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/packed"
	"github.com/weft/weft/internal/textfile"
)

// maxConfigBytes is far above any real config.
const maxConfigBytes = 4 << 20

var configTypes = map[string]dtype.Type{"float16": dtype.F16, "bfloat16": dtype.BF16}

func (c *Checkpoint) readConfig() error {
	c.configPath = filepath.Join(c.dir, "config.json")
	text, err := textfile.Read(c.configPath, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not a model folder: it has no config.json", c.dir)
	} else if err != nil {
		return err
	}
	if err = c.setConfig(textfile.FromPython(text)); err == nil {
		c.quantization, err = packed.Read(c.Config)
	}
	return err
}

func (c *Checkpoint) setConfig(text string) error {
	c.config = text
	var common struct {
		Type      string `json:"dtype"`
		OlderType string `json:"torch_dtype"`
	}
	if err := c.Config(&common); err != nil {
		return err
	}
	c.typ = cmp.Or(configTypes[cmp.Or(common.Type, common.OlderType)], dtype.F32)
	return c.refuseUnsupported()
}

// Type is the type that the config says the model was saved in: f16, bf16, or
// otherwise f32. A stored weight may differ, and has its own.
func (c *Checkpoint) Type() dtype.Type { return c.typ }

// Config decodes config.json into v, as [encoding/json.Unmarshal] does. A key
// that is left out keeps the value that v had, so set the defaults first. So
// does one that is null, except that it clears a pointer or a slice.
//
// As in Python, a key matches a field's tag only in the same case, the last of a
// repeated key counts, and 64.0 is a whole number. Infinity and NaN are an error
// only in a key that v has.
func (c *Checkpoint) Config(v any) error {
	if c.tied {
		defer json.Unmarshal([]byte(`{"tie_word_embeddings": true}`), v) //nolint:errcheck // v may have no use for it.
	}
	return decode(c.configPath, c.config, v)
}

// GenerationConfig is Config for generation_config.json. If there is no such
// file, or it is empty, v stays as it is. A GGUF file's "general.sampling." keys
// are read under transformers' names, or under their own if it has none.
func (c *Checkpoint) GenerationConfig(v any) error {
	if files, ok := c.weights.(ggufFiles); ok {
		return decode(c.configPath, files.GenerationConfig, v)
	}
	path := filepath.Join(c.dir, "generation_config.json")
	text, err := textfile.Read(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) || err == nil && strings.TrimSpace(text) == "" {
		return nil
	} else if err != nil {
		return err
	}
	return decode(path, textfile.FromPython(text), v)
}

func decode(path, text string, v any) error {
	if err := textfile.DecodeJSON(string(textfile.ExactKeys([]byte(text), v)), v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
