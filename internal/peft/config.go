package peft

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/textfile"
)

// Config is the settings of a LoRA adapter that weft obeys.
type Config struct {
	Base     string `json:"base_model_name_or_path"`
	Revision string `json:"revision"`

	Rank       int      `json:"r"`
	Alpha      float64  `json:"lora_alpha"`
	Stabilized bool     `json:"use_rslora"`
	Ranks      patterns `json:"rank_pattern"`
	Alphas     patterns `json:"alpha_pattern"`

	Targets    modules           `json:"target_modules"`
	Excluded   modules           `json:"exclude_modules"`
	Layers     oneOrMany[int]    `json:"layers_to_transform"`
	LayerLists oneOrMany[string] `json:"layers_pattern"`

	layerIndex []*regexp.Regexp
}

// anyValue is the keys that Config has, and those that change no answer of a trained adapter. PEFT
// itself overrules a fan_in_fan_out that does not suit a layer.
var anyValue = strings.Fields(`base_model_name_or_path revision r lora_alpha use_rslora rank_pattern alpha_pattern target_modules
	exclude_modules layers_to_transform layers_pattern auto_mapping peft_version inference_mode lora_dropout fan_in_fan_out
	megatron_core qalora_group_size eva_config runtime_config ensure_weight_tying`)

// someValues is what other keys may be. One that is in neither list must be off, so that a
// variant which PEFT has yet to gain is refused too.
var someValues = map[string][]any{
	"peft_type": {"LORA"},
	"task_type": {"CAUSAL_LM", "FEATURE_EXTRACTION"},
	"bias":      {"none"},
	// The other ways, such as PiSSA, also change the base model's weights.
	"init_lora_weights": {true, "gaussian", "eva", "orthogonal"},
}

func isOff(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	}
	return value == nil || value == false
}

// Parse reads an adapter_config.json, and refuses by name what weft does not obey.
func Parse(text string) (*Config, error) {
	var keys map[string]any
	text = textfile.FromPython(text)
	if err := textfile.DecodeJSON(text, &keys); err != nil {
		return nil, err
	} else if kind := keys["peft_type"]; kind != "LORA" {
		return nil, fmt.Errorf("a peft_type of %.60s is not supported: only LORA is", fmt.Sprint(kind))
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if value := keys[key]; !isOff(value) && !slices.Contains(anyValue, key) && !slices.Contains(someValues[key], value) {
			return nil, fmt.Errorf("%.60s of %.100s is not supported: merge the adapter with PEFT's merge_and_unload", key, fmt.Sprint(value))
		}
	}
	c := &Config{Rank: 8, Alpha: 8}
	if err := textfile.DecodeJSON(string(textfile.ExactKeys([]byte(text), c)), c); err != nil {
		return nil, err
	}
	err := errors.Join(c.Targets.compile("target_modules"), c.Excluded.compile("exclude_modules"),
		c.Ranks.compile("rank_pattern"), c.Alphas.compile("alpha_pattern"))
	if len(c.LayerLists) == 0 || c.LayerLists[0] == "" {
		c.LayerLists = []string{`[^.]*`}
	}
	for _, list := range c.LayerLists {
		index, fault := compile("layers_pattern", `^(?:|.*?\.)(?:%s)\.(\d+)\.`, list)
		c.layerIndex, err = append(c.layerIndex, index), errors.Join(err, fault)
	}
	return c, err
}

// Selects reports whether PEFT would adapt a module.
func (c *Config) Selects(module string) bool {
	switch t := &c.Targets; {
	case c.Excluded.match(module):
		return false
	case t.Source == "all-linear" || t.Source == "" && t.Names == nil:
	case t.Source != "" || slices.Contains(t.Names, module) || !t.match(module):
		return t.match(module)
	}
	for _, pattern := range c.layerIndex {
		if found := pattern.FindStringSubmatch(module); found != nil && len(c.Layers) > 0 {
			layer, err := strconv.Atoi(found[len(found)-1])
			return err == nil && slices.Contains(c.Layers, layer)
		}
	}
	return len(c.Layers) == 0
}

// Of is a module's rank, and what multiplies its B·A.
func (c *Config) Of(module string) (rank, scale float64) {
	rank, alpha := c.Ranks.find(module, float64(c.Rank)), c.Alphas.find(module, c.Alpha)
	if c.Stabilized {
		return rank, alpha / math.Sqrt(rank)
	}
	return rank, alpha / rank
}

func compile(key, format, source string) (*regexp.Regexp, error) {
	const longest = 1 << 16
	if len(source) > longest {
		return nil, fmt.Errorf("%s has a pattern of over %d bytes", key, longest)
	}
	pattern, err := regexp.Compile(fmt.Sprintf(format, source))
	if err != nil {
		return nil, fmt.Errorf("%s has a pattern that is not supported: %.300w", key, err)
	}
	return pattern, nil
}

type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(list))
}

// modules is the ends of some names, or a pattern for whole ones.
type modules struct {
	Names   []string
	Source  string
	pattern *regexp.Regexp
}

func (m *modules) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &m.Source)
	}
	return json.Unmarshal(data, &m.Names)
}

func (m *modules) compile(key string) (err error) {
	m.pattern, err = compile(key, `^(?:%s)$`, m.Source)
	return err
}

func (m *modules) match(module string) bool {
	return m.pattern.MatchString(module) || slices.ContainsFunc(m.Names, func(name string) bool { return HasEnd(module, name) })
}

// patterns keeps the order of its object's keys, as the first that matches counts.
type patterns []pattern

type pattern struct {
	source string
	*regexp.Regexp
	value float64
}

func (p *patterns) UnmarshalJSON(data []byte) error {
	var values map[string]float64
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	for tokens := json.NewDecoder(bytes.NewReader(data)); tokens.More(); {
		token, err := tokens.Token()
		if err != nil {
			return err
		} else if key, ok := token.(string); ok {
			*p = append(*p, pattern{source: key, value: values[key]})
		}
	}
	return nil
}

func (p patterns) compile(key string) (err error) {
	for i := 0; i < len(p) && err == nil; i++ {
		p[i].Regexp, err = compile(key, `^(.*\.)?(%s)$`, p[i].source)
	}
	return err
}

func (p patterns) find(module string, otherwise float64) float64 {
	if i := slices.IndexFunc(p, func(p pattern) bool { return p.MatchString(module) }); i >= 0 {
		return p[i].value
	}
	return otherwise
}

// Module describes one change of an adapter.
type Module struct {
	Name       string
	Rank       int
	Scale      float64
	Transposed bool
}

// Format writes the config of an adapter for a causal model. It lists every module, so that PEFT adapts no other.
func Format(base string, all []Module) ([]byte, error) {
	alpha := func(m Module) float32 { return float32(m.Scale * float64(m.Rank)) }
	first, targets, ranks, alphas := cmp.Or(all...), []string{}, map[string]int{}, map[string]float32{}
	for _, m := range all {
		targets = append(targets, m.Name)
		if m.Rank != first.Rank {
			ranks[regexp.QuoteMeta(m.Name)] = m.Rank
		}
		if alpha(m) != alpha(first) {
			alphas[regexp.QuoteMeta(m.Name)] = alpha(m)
		}
	}
	return json.MarshalIndent(map[string]any{
		"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": base, "inference_mode": true,
		"r": first.Rank, "lora_alpha": alpha(first), "rank_pattern": ranks, "alpha_pattern": alphas, "target_modules": targets,
		"fan_in_fan_out": first.Transposed, "bias": "none", "lora_dropout": 0,
	}, "", "  ")
}
