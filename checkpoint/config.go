package checkpoint

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/textfile"
)

// maxConfigBytes is far above any real config.
const maxConfigBytes = 4 << 20

var configTypes = map[string]dtype.Type{"float16": dtype.F16, "bfloat16": dtype.BF16}

func (c *Checkpoint) readConfig() (err error) {
	c.config, err = textfile.Read(filepath.Join(c.dir, "config.json"), maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not a model folder: it has no config.json", c.dir)
	} else if err != nil {
		return err
	}
	var common struct {
		Type         string `json:"dtype"`
		OlderType    string `json:"torch_dtype"`
		Quantization *struct {
			Method string `json:"quant_method"`
		} `json:"quantization_config"`
	}
	if err := c.Config(&common); err != nil {
		return err
	}
	if q := common.Quantization; q != nil {
		return fmt.Errorf("%s is quantised with %q, which is not supported: use the unquantised model", c.dir, q.Method)
	}
	c.typ = cmp.Or(configTypes[cmp.Or(common.Type, common.OlderType)], dtype.F32)
	return nil
}

// Type is the type that the config says the model was saved in.
func (c *Checkpoint) Type() dtype.Type { return c.typ }

// Config decodes config.json into v, as [json.Unmarshal] does. A key that is
// left out keeps the value that v had, so set the defaults first. So does one
// that is null, except that it clears a pointer or a slice.
func (c *Checkpoint) Config(v any) error {
	return decode(filepath.Join(c.dir, "config.json"), c.config, v)
}

// GenerationConfig is Config for generation_config.json. If there is no such
// file, v stays as it is.
func (c *Checkpoint) GenerationConfig(v any) error {
	path := filepath.Join(c.dir, "generation_config.json")
	text, err := textfile.Read(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return decode(path, text, v)
}

func decode(path, text string, v any) error {
	err := json.Unmarshal([]byte(text), v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s, line %d: %w", path, textfile.LineAt(text, int(syntax.Offset)), err)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The field's path has the Go names of embedded structs, which no file does.
		key := cmp.Or(wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], "the top level")
		return fmt.Errorf("%s: %s must be %s, but is JSON %s", path, key, describe(wrong.Type), wrong.Value)
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// describe says what a file must hold for a Go type.
func describe(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string"
	case zero.CanInt() || zero.CanUint():
		return "a whole number with no decimal point"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return "a list"
	}
	return "an object"
}
