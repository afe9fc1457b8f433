package checkpoint

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	folders "github.com/weft/weft/internal/folder"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/internal/textfile"
)

func (c *Checkpoint) checkSource(dir string) error {
	switch _, isGGUF := c.weights.(ggufFiles); {
	case isGGUF || filepath.Base(c.configPath) != "config.json":
		return fmt.Errorf("%s is GGUF, and has no config.json to save: start from the safetensors model that it was made from", c.dir)
	case c.quantization != nil:
		return fmt.Errorf("%s is quantised, and its config would not describe floats: start from the unquantised model", c.dir)
	case c.weights != nil && len(c.weights.Names()) == 0:
		return fmt.Errorf("%s: the checkpoint of %s has been closed", saveOp, c.dir)
	case folders.Same(c.dir, dir):
		return fmt.Errorf("%s is the folder that the model was loaded from: save to another", dir)
	}
	return nil
}

// writeCompanions writes all but the tensors, and lists those that are to be copied from the source.
func (s *saving) writeCompanions(weights []array) (copied []safetensors.Tensor, _ error) {
	if c := s.From; c != nil {
		config, err := textfile.Read(c.configPath, maxConfigBytes)
		if err != nil {
			return nil, err
		}
		if err := folders.Write(filepath.Join(s.draft.Dir, "config.json"), []byte(withType(config, s.Type))); err != nil {
			return nil, err
		}
		if err := folders.CopyCompanions(c.dir, s.draft.Dir); err != nil {
			return nil, err
		}
		copied = c.untaken(core.Inside(s.rank).Parameters(), weights)
	}
	for name, data := range s.Files {
		if err := folders.Write(filepath.Join(s.draft.Dir, name), data); err != nil {
			return nil, err
		}
	}
	return copied, nil
}

var (
	typeKey   = regexp.MustCompile(`("(?:torch_)?dtype"\s*:\s*)(?:"b?float\d+"|null)`)
	typeNames = map[dtype.Type]string{dtype.F32: "float32", dtype.F16: "float16", dtype.BF16: "bfloat16"}
)

// withType also changes nested configs, and leaves the rest as it is spelled: transformers tells 0 from 0.0.
func withType(config string, t dtype.Type) string {
	if t == 0 {
		return config
	}
	config = typeKey.ReplaceAllString(config, `$1"`+typeNames[t]+`"`)
	var outer map[string]json.RawMessage
	if json.Unmarshal([]byte(textfile.FromPython(config)), &outer) != nil || len(outer) == 0 || outer["dtype"] != nil || outer["torch_dtype"] != nil {
		return config
	}
	return strings.Replace(config, "{", "{\n  \"dtype\": \""+typeNames[t]+"\",", 1)
}

// untaken is the tensors that no layer holds, such as a vision tower's. The second of a tied pair is left
// out, as its old values would untie it.
func (c *Checkpoint) untaken(held []*core.Parameter, saved []array) (tensors []safetensors.Tensor) {
	files, ok := c.weights.(safetensorsFiles)
	if !ok {
		return nil
	}
	taken := map[string]bool{}
	for _, p := range held {
		taken[p.Name] = true
	}
	for _, a := range saved {
		taken[a.name] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for pair, same := range c.twins {
		taken[pair[1]] = taken[pair[1]] || same
	}
	for _, name := range slices.DeleteFunc(files.Names(), func(name string) bool { return taken[name] }) {
		t, _ := files.Lookup(name)
		tensors = append(tensors, t)
	}
	return tensors
}

// fillUntaken gives whole the source's values, if the layers took only a part of the parameter. C may be nil.
func (c *Checkpoint) fillUntaken(whole *core.Host, p *core.Parameter) {
	taken := 0
	for i, use := range p.Uses {
		if !slices.ContainsFunc(p.Uses[:i], func(other core.Use) bool { return use.Overlaps(&other) }) {
			taken += core.Product(use.Shape)
		}
	}
	if c == nil || c.weights == nil || taken == core.Product(p.Shape) {
		return
	}
	if h, err := c.weights.Weight(p.Name, p.Shape); err == nil {
		whole.Set(core.Encode(whole.Type, core.Values[float32](h)))
	}
}
