package peft_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/peft"
)

func parse(keys string) (*peft.Config, error) {
	return peft.Parse(`{"peft_type": "LORA", ` + keys + "}")
}

const module = "model.layers.1.mlp.up_proj"

var selections = map[string]bool{
	`"target_modules": ["up_proj"]`:                                                            true,
	`"target_modules": ["proj"]`:                                                               false,
	`"target_modules": "up_proj"`:                                                              false,
	`"target_modules": ".*(up|down)_proj"`:                                                     true,
	`"target_modules": "all-linear", "exclude_modules": ["mlp.up_proj"]`:                       false,
	`"target_modules": ["up_proj"], "exclude_modules": ".*\\.0\\..*"`:                          true,
	`"target_modules": ["up_proj"], "layers_to_transform": 0`:                                  false,
	`"target_modules": ["up_proj"], "layers_to_transform": [0, 1], "layers_pattern": "layers"`: true,
	`"target_modules": ["up_proj"], "layers_to_transform": 1, "layers_pattern": ["h"]`:         false,
	`"target_modules": ["` + module + `"], "layers_to_transform": 0`:                           true,
}

func TestSelects(t *testing.T) {
	for keys, want := range selections {
		c, err := parse(keys)
		require.NoError(t, err)
		require.Equal(t, want, c.Selects(module), keys)
	}
}

func TestTheFirstPatternCounts(t *testing.T) {
	c, err := parse(`"r": 2, "use_rslora": true, "rank_pattern": {"up_proj": 16, "mlp.up_proj": 4}, "alpha_pattern": {"proj": 1, "^model.*": 12}`)
	require.NoError(t, err)
	rank, scale := c.Of(module)
	require.Equal(t, []float64{16, 3}, []float64{rank, scale})
}

func TestRefusesByName(t *testing.T) {
	for key, value := range map[string]string{
		"peft_type": `"IA3"`, "use_dora": "true", "bias": `"all"`, "lora_bias": "true", "modules_to_save": `["lm_head"]`,
		"init_lora_weights": `"pissa"`, "task_type": `"SEQ_CLS"`, "layer_replication": "[[0, 1]]", "target_parameters": `["experts"]`,
		"trainable_token_indices": `{"embed_tokens": [1]}`, "use_something_new": "1", "target_modules": `"(?!visual).*"`,
	} {
		_, err := parse(`"` + key + `": ` + value)
		require.ErrorContains(t, err, key)
	}
}

func FuzzParse(f *testing.F) {
	for keys := range selections {
		f.Add(keys)
	}
	f.Add(`"rank_pattern": {"a": 1}, "alpha_pattern": null, "layers_pattern": "a)|(?:"`)
	f.Fuzz(func(_ *testing.T, keys string) {
		if c, err := parse(keys); err == nil {
			c.Selects(module)
			c.Of(module)
		}
	})
}
