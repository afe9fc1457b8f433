package models

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models/gpt2"
	"github.com/weft/weft/models/llama"
	"github.com/weft/weft/models/mistral"
	"github.com/weft/weft/models/qwen2"
	"github.com/weft/weft/models/qwen3"
	"github.com/weft/weft/tensor"
)

// Network is one rank's part of a model. It will never gain a method: whatever a
// family may also do will be an interface of its own.
type Network interface {
	// Forward returns outputs × vocabulary logits for the rows that
	// [layers.Batch.Outputs] picks, placed in any way. It may be captured.
	Forward(*layers.Batch) *tensor.Tensor
	// Context is the length of the longest sequence that it can take.
	Context() int
	// Vocabulary is the number of token ids.
	Vocabulary() int
}

type family func(*mesh.Rank, *checkpoint.Checkpoint, layers.Precision) (Network, error)

var families = struct {
	sync.Mutex
	byType map[string]family
}{byType: map[string]family{}}

func init() {
	Register("llama", llama.New)
	Register("mistral", mistral.New)
	Register("qwen2", qwen2.New)
	Register("qwen3", qwen3.New)
	Register("gpt2", gpt2.New)
}

// Register has [Load] call build, on every rank, for checkpoints of a
// model_type. It replaces any family that had that type.
//
// Load first calls build once on a rank of [mesh.Meta], to check the files against
// the config and the formats. So build must not read a tensor back.
func Register[N Network](modelType string, build func(*mesh.Rank, *checkpoint.Checkpoint, layers.Precision) (N, error)) {
	families.Lock()
	defer families.Unlock()
	families.byType[modelType] = func(r *mesh.Rank, c *checkpoint.Checkpoint, p layers.Precision) (Network, error) {
		return build(r, c, p)
	}
}

// NewNetwork loads one rank's part of a checkpoint, by the family of its
// model_type. It is for programs that step a network themselves.
func NewNetwork(r *mesh.Rank, c *checkpoint.Checkpoint, p layers.Precision) (Network, error) {
	build, err := findFamily(c)
	if err != nil {
		return nil, err
	}
	return build(r, c, p)
}

// hasFamily spares the download of weights that no family would take.
func hasFamily(dir string) error {
	c, err := checkpoint.Open(dir, checkpoint.Options{RandomWeights: true})
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = findFamily(c)
	return err
}

func findFamily(c *checkpoint.Checkpoint) (family, error) {
	var config struct {
		Type          string   `json:"model_type"`
		Architectures []string `json:"architectures"`
	}
	if err := c.Config(&config); err != nil {
		return nil, err
	}
	families.Lock()
	defer families.Unlock()
	f := families.byType[config.Type]
	if f == nil {
		known := slices.Sorted(maps.Keys(families.byType))
		return nil, fmt.Errorf("config.json has model_type %.60q, which is not supported: the families are %s", config.Type, strings.Join(known, ", "))
	}
	// A classifier shares its family's type, but not its head.
	for _, name := range config.Architectures {
		if strings.Contains(name, "For") && !strings.HasSuffix(name, "ForCausalLM") && !strings.HasSuffix(name, "ForConditionalGeneration") {
			return nil, fmt.Errorf("config.json has architecture %.60s, which does not generate text", name)
		}
	}
	return f, nil
}
