package checkpoint

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// refuseAdapter looks where transformers does, which would apply the adapter.
func (opt Options) refuseAdapter(dir string) error {
	path := filepath.Join(dir, "adapter_config.json")
	if _, err := os.Stat(path); err != nil || opt.IgnoreAdapter {
		return nil //nolint:nilerr // Reading the config says what is wrong with the folder.
	}
	return fmt.Errorf("%s describes an adapter, where a whole model is needed: give its base model, or merge it", path)
}

// refuseUnsupported checks the keys that transformers reads for every family, and
// that no family could obey with weft's layers.
func (c *Checkpoint) refuseUnsupported() error {
	var keys struct {
		Causal   *bool               `json:"is_causal"`
		Chunk    *int                `json:"attention_chunk_size"`
		Sharing  []string            `json:"kv_sharing_modes"`
		PerLayer map[string]struct{} `json:"per_layer_config"`
		Fusions  map[string]any      `json:"fusion_config"`
		Configs  []string            `json:"configuration_files"`
		Weights  string              `json:"transformers_weights"`
	}
	if err := c.Config(&keys); err != nil {
		return err
	}
	refuse := func(key, why string) error {
		return fmt.Errorf("%s: %s is not supported: %s", c.configPath, key, why)
	}
	switch {
	case !*cmp.Or(keys.Causal, new(true)):
		return refuse("an is_causal of false", "a token attends only to those before it")
	case keys.Chunk != nil:
		return refuse("attention_chunk_size", "attention is full, or over a sliding window")
	case len(keys.Sharing) > 0:
		return refuse("kv_sharing_modes", "each layer has its own keys and values")
	case len(keys.PerLayer) > 0:
		return refuse("per_layer_config", "the same keys describe every layer")
	case len(keys.Fusions) > 0:
		return refuse("fusion_config", "save the model without it")
	case len(keys.Configs) > 0:
		return refuse("configuration_files", "put the file that you want in the place of this one")
	case keys.Weights != "" && keys.Weights != "model.safetensors":
		return refuse("transformers_weights", "name that file model.safetensors, or model.safetensors.index.json if it is an index, and remove the key")
	}
	return nil
}
