package models_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 343264\n"

// Transformers 5.27 gives the fixture's own logits after each of these edits,
// but for those that are marked, which it refuses.
func TestOtherSpellingsOfACheckpoint(t *testing.T) {
	const llama3 = `"factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32`
	for _, c := range []struct {
		name, fixture string
		edit          edit
	}{
		{"rope_scaling with rope_type", "llama", config(`"rope_theta": 500, "rope_scaling": {"rope_type": "llama3", `+llama3+`}`, "rope_parameters")},
		{"rope_scaling with type", "llama-f16", config(`"rope_scaling": {"type": "linear", "factor": 2.0}`, "rope_parameters")},
		{"an empty rope_scaling beside rope_parameters", "llama", config(`"rope_scaling": {}`)},
		{"no rope keys", "llama-untied", config(`"rope_scaling": null`, "rope_parameters")},
		{"torch_dtype", "llama", config(`"torch_dtype": "bfloat16"`, "dtype")},
		{"a dtype that the weights do not have", "llama", config(`"dtype": "float16"`)},
		{"null keys", "llama-f16", config(`"head_dim": null, "num_key_value_heads": null, "dtype": null, "eos_token_id": null, "quantization_config": null`)},
		{"null keys, marked", "llama-f16", config(`"hidden_act": null, "rms_norm_eps": null, "mlp_bias": null, "tie_word_embeddings": null`)},
		{"keys left out", "llama-f16", config(``, "head_dim", "num_key_value_heads", "hidden_act", "rms_norm_eps",
			"attention_bias", "mlp_bias", "tie_word_embeddings", "dtype", "max_position_embeddings", "architectures")},
		{"no generation config", "llama", remove("generation_config.json")},
		{"an empty generation config, marked", "llama", write("generation_config.json", "\n")},
		{"whole numbers as floats, marked", "llama", config(`"hidden_size": 96.0, "num_hidden_layers": 2e0, "eos_token_id": [1.0]`)},
		{"Infinity and NaN in other keys", "llama", replace("config.json", "{", `{"time_step_limit": [-Infinity, Infinity], "loss": NaN,`)},
		{"keys in another case", "llama", replace("config.json", `"vocab_size"`, `"RMS_NORM_EPS": 0.5, "Hidden_Act": "gelu", "vocab_size"`)},
		{"a repeated key", "llama", replace("config.json", "{", `{"rope_parameters": {"partial_rotary_factor": 0.5},`)},
		{"keys that change nothing", "llama", config(`"is_causal": true, "pretraining_tp": 2, "attention_dropout": 0.5, "pad_token_id": 5, "per_layer_config": {}`)},
		{"a window of the whole context", "llama", config(`"sliding_window": 128`)},
		{"a window that no layer has", "llama", config(`"sliding_window": 4, "layer_types": ["full_attention", "full_attention"]`)},
		{"no prefix", "qwen3", rename("model.", "")},
		{"no prefix, and a head", "llama-f16", rename("model.", "")},
		{"tied, with a different head stored", "llama-f16", config(`"tie_word_embeddings": true`)},
		{"tied, and stored as the head", "llama", rename("model.embed_tokens.", "lm_head.")},
		{"tied, and stored twice", "qwen3", weights(func(w tensors) { w["lm_head.weight"] = w["model.embed_tokens.weight"] })},
		{"a stray file beside the index", "llama-untied", write("consolidated.safetensors", "not weights")},
		{"Mixtral in stacks", "mixtral", stacked("block_sparse_moe")},
		{"Mixtral in stacks, as in memory", "mixtral", stacked("mlp")},
		{"a layer that predicts further tokens", "deepseek-v3", weights(func(w tensors) { w["model.layers.2.enorm.weight"] = w["model.norm.weight"] })},
		{"Gemma 3 as in memory", "gemma3", rename("language_model.model.", "model.language_model.")},
		{"Gemma 3 without its head's class", "gemma3", rename("language_model.model.", "language_model.")},
		{"inside a Mistral 3", "mistral", wrapped("mistral3", "model_type")},
		{"tied inside a Mistral 3", "qwen3", wrapped("mistral3", "tie_word_embeddings")},
		{"inside a LLaVA", "llama-f16", wrapped("llava", "model_type")},
		{"GPT-2 keys left out", "gpt2", config(``, "activation_function", "layer_norm_epsilon", "scale_attn_weights", "tie_word_embeddings")},
		{"GPT-2 with common keys", "gpt2", config(`"num_attention_heads": 6, "hidden_size": 96`, "n_head", "n_embd")},
		{"GPT-2 without its prefix", "gpt2", rename("transformer.", "")},
		{"GPT-2 stored as the head", "gpt2", rename("transformer.wte.", "lm_head.")},
		{"GPT-2 with mask buffers", "gpt2", weights(func(w tensors) {
			w["transformer.h.0.attn.bias"] = safetensors.Tensor{DType: "BOOL", Shape: []int{1, 1, 64, 64}, Data: make([]byte, 64*64)}
			w["transformer.h.0.attn.masked_bias"] = safetensors.Tensor{DType: "F32", Shape: []int{}, Data: make([]byte, 4)}
		})},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, want := load(t, edited(t, c.fixture, c.edit), inFloat32(mesh.Config{Shape: mesh.Shape{2}})), expected(t, c.fixture)
			require.LessOrEqual(t, ranktest.Distance(logitsOf(t, m, want.PromptIDs), want.logits), exact)
		})
	}
}

func TestGPT2UsesAStoredHeadThoughTied(t *testing.T) {
	dir := edited(t, "gpt2", weights(func(w tensors) {
		head := w["transformer.wte.weight"]
		head.Data = slices.Clone(head.Data)
		for i := 3; i < len(head.Data); i += 4 {
			head.Data[i] ^= 0x80 // the sign
		}
		w["lm_head.weight"] = head
	}))
	want := expected(t, "gpt2")
	for i := range want.logits {
		want.logits[i] *= -1
	}
	require.LessOrEqual(t, ranktest.Distance(logitsOf(t, load(t, dir, models.Options{}), want.PromptIDs), want.logits), exact)
}

// Each option is undone by scaling the queries, which gives the fixture's logits back.
func TestGPT2AttentionScales(t *testing.T) {
	const hidden = 96
	scaleQueries := func(layer string, factor float32) edit {
		return weights(func(w tensors) {
			for _, name := range []string{"weight", "bias"} {
				name = "transformer.h." + layer + ".attn.c_attn." + name
				stored := w[name]
				values := make([]float32, len(stored.Data)/4)
				ranktest.Must(binary.Decode(stored.Data, binary.LittleEndian, values))
				for i := range values {
					if i%(3*hidden) < hidden {
						values[i] *= factor
					}
				}
				stored.Data = ranktest.Must(binary.Append(nil, binary.LittleEndian, values))
				w[name] = stored
			}
		})
	}
	want := expected(t, "gpt2")
	for _, edits := range [][]edit{
		{config(`"scale_attn_by_inverse_layer_idx": true`), scaleQueries("1", 2)},
		{config(`"scale_attn_weights": false`), scaleQueries("0", 0.25), scaleQueries("1", 0.25)},
	} {
		m := load(t, edited(t, "gpt2", edits...), models.Options{})
		require.LessOrEqual(t, ranktest.Distance(logitsOf(t, m, want.PromptIDs), want.logits), exact)
	}
}

func TestBrokenCheckpointsNameTheCause(t *testing.T) {
	const up = "model.layers.1.mlp.up_proj.weight"
	for _, c := range []struct {
		fixture string
		want    []string
		edits   []edit
	}{
		{"llama", []string{`"mamba"`, "gemma3, gemma3_text, glm4_moe, gpt2"}, []edit{config(`"model_type": "mamba"`)}},
		{"llama", []string{"LlamaForSequenceClassification"}, []edit{config(`"architectures": ["LlamaForSequenceClassification"]`)}},
		{"llama", []string{"config.json", `rope type "proportional"`}, []edit{config(`"rope_scaling": {"type": "proportional", "factor": 2}`)}},
		{"llama", []string{"config.json", `activation "xielu"`}, []edit{config(`"hidden_act": "xielu"`)}},
		{"llama", []string{"is_causal of false"}, []edit{config(`"is_causal": false`)}},
		{"gpt2", []string{"is_causal of false"}, []edit{config(`"is_causal": false`)}},
		{"llama", []string{"sliding_window (4)", "mistral"}, []edit{config(`"sliding_window": 4`)}},
		{"gpt2", []string{"sliding_window (4)"}, []edit{config(`"sliding_window": 4, "layer_types": ["full_attention", "sliding_attention"]`)}},
		{"llama", []string{`layer_types has "linear_attention"`}, []edit{config(`"layer_types": ["full_attention", "linear_attention"]`)}},
		{"qwen3", []string{"rope_parameters nested", "full_attention"}, []edit{config(`"rope_parameters": {"full_attention": {"rope_theta": 500}}`)}},
		{"mistral", []string{"rope_theta must be positive"}, []edit{config(`"rope_theta": 0`, "rope_parameters")}},
		{"llama", []string{"attention_chunk_size"}, []edit{config(`"attention_chunk_size": 8`)}},
		{"llama", []string{"kv_sharing_modes"}, []edit{config(`"kv_sharing_modes": ["none", "reuse"]`)}},
		{"llama", []string{"per_layer_config"}, []edit{config(`"per_layer_config": {"1": {"rms_norm_eps": 0.5}}`)}},
		{"llama", []string{"fusion_config"}, []edit{config(`"fusion_config": {"patch_embeddings": true}`)}},
		{"llama", []string{"configuration_files"}, []edit{config(`"configuration_files": ["config.4.0.0.json"]`)}},
		{"llama", []string{"transformers_weights"}, []edit{config(`"transformers_weights": "tuned.safetensors"`)}},
		{"llama", []string{"adapter_model.safetensors"}, []edit{write("adapter_config.json", `{"peft_type": "LORA"}`)}},
		{"llama", []string{"rms_norm_eps must be finite"}, []edit{replace("config.json", "1e-05", "NaN")}},
		{"llama", []string{"num_attention_heads"}, []edit{config(`"num_attention_heads": 0`)}},
		{"llama", []string{"context of 0"}, []edit{config(`"max_position_embeddings": 0`)}},
		{"llama", []string{"from 1 to 65536"}, []edit{config(`"num_attention_heads": 1152921504606846982`)}}, // × 16 overflows to 96
		{"llama", []string{"num_key_value_heads (4) must divide"}, []edit{config(`"num_key_value_heads": 4`)}},
		{"llama", []string{"rms_norm_eps"}, []edit{config(`"rms_norm_eps": -1`)}},
		{"llama", []string{"embed_tokens", "[1000000000000 96]"}, []edit{config(`"vocab_size": 1000000000000`)}},
		{"llama", []string{"no tensor model.layers.2."}, []edit{config(`"num_hidden_layers": 60000`)}},
		{"gpt2", []string{"wpe.weight", "[1000000000000 96]"}, []edit{config(`"n_positions": 1000000000000`)}},
		{"mistral", []string{"sliding_window must be positive"}, []edit{config(`"sliding_window": 0`)}},
		{"qwen2", []string{"layer_types has 1 entries"}, []edit{config(`"layer_types": ["full_attention"]`)}},
		{"qwen2", []string{"use_sliding_window is not true"}, []edit{config(`"use_sliding_window": false`)}},
		{"qwen3", []string{`layer type "linear_attention"`}, []edit{config(`"layer_types": ["full_attention", "linear_attention"]`)}},
		{"yarn", []string{"config.json: beta_fast must be a number"}, []edit{config(`"rope_scaling": {"type": "yarn", "beta_fast": "32"}`)}},
		{"llama", []string{"partial_rotary_factor", "this family"}, []edit{config(`"partial_rotary_factor": 0.5`, "rope_parameters")}},
		{"olmo2", []string{"sliding_window (4)"}, []edit{config(`"sliding_window": 4`)}},
		{"deepseek-v3", []string{"sliding_window (4)"}, []edit{config(`"sliding_window": 4`)}},
		{"phi3", []string{"for every layer"}, []edit{config(`"layer_types": ["full_attention", "sliding_attention"]`)}},
		{"granite", []string{"residual_multiplier"}, []edit{config(`"residual_multiplier": 0`)}},
		{"smollm3", []string{"no_rope_layers"}, []edit{config(`"no_rope_layers": [1]`)}},
		{"gemma3-text", []string{"use_bidirectional_attention"}, []edit{config(`"use_bidirectional_attention": true`)}},
		{"gemma3-text", []string{"attn_logit_softcapping must be null"}, []edit{config(`"attn_logit_softcapping": 50`)}},
		{"gemma3-text", []string{"must be nested"}, []edit{config(`"rope_parameters": {"rope_theta": 100}`)}},
		{"gemma3-text", []string{"sliding_window_pattern"}, []edit{config(`"sliding_window_pattern": 0`, "layer_types")}},
		{"gemma3-text", []string{"sliding_window is null"}, []edit{config(`"sliding_window": null, "sliding_window_pattern": 2`, "layer_types")}},
		{"gemma3-text", []string{"text_config's final_logit_softcapping"}, []edit{wrapped("gemma3")}},
		{"gemma3", []string{"no text_config"}, []edit{config(``, "text_config")}},
		{"llama", []string{`"paligemma"`}, []edit{wrapped("paligemma")}},
		{"llama", []string{"in text_config", `"mamba"`}, []edit{config(`"model_type": "mamba"`), wrapped("llava")}},
		{"llama", []string{"is_causal of false"}, []edit{config(`"is_causal": false`), wrapped("llava")}},
		{"llama", []string{"no tensor language_model.model.layers.2."}, []edit{config(`"num_hidden_layers": 3`), wrapped("llava")}},
		{"mixtral", []string{"num_experts_per_tok", "5 experts"}, []edit{config(`"num_experts_per_tok": 6`)}},
		{"mixtral", []string{"one setting, but differ"}, []edit{config(`"num_experts": 4`)}},
		{"mixtral", []string{"2 layers of 1000000000"}, []edit{config(`"num_local_experts": 1000000000`)}},
		{"mixtral", []string{"no tensor model.layers.1.block_sparse_moe.experts.4.w2.weight"}, []edit{rename("model.layers.1.block_sparse_moe.experts.4.w2", "x")}},
		{"qwen3-moe", []string{"experts.gate_up_proj", "[4 128 64]", "[4 64 64]"}, []edit{config(`"moe_intermediate_size": 32`)}},
		{"qwen2-moe", []string{"decoder_sparse_step"}, []edit{config(`"decoder_sparse_step": 0`)}},
		{"deepseek-v2", []string{"norm_topk_prob"}, []edit{config(`"norm_topk_prob": true`)}},
		{"deepseek-v2", []string{"scoring_func is softmax"}, []edit{config(`"scoring_func": "sigmoid"`)}},
		{"deepseek-v3", []string{"topk_method noaux_tc"}, []edit{config(`"topk_method": "greedy"`)}},
		{"deepseek-v3", []string{"moe_layer_freq"}, []edit{config(`"moe_layer_freq": 2`)}},
		{"deepseek-v3", []string{"num_key_value_heads must equal"}, []edit{config(`"num_key_value_heads": 2`)}},
		{"glm4-moe", []string{"n_group (2) must divide"}, []edit{config(`"n_group": 2`)}},
		{"gpt-oss", []string{"swiglu_alpha"}, []edit{config(`"swiglu_alpha": 1`)}},
		{"gpt2", []string{"n_head (5) must divide"}, []edit{config(`"n_head": 5`)}},
		{"llama", []string{"generation_config.json: eos_token_id"}, []edit{write("generation_config.json", `{"eos_token_id": "</s>"}`)}},
		{"llama", []string{"no config.json"}, []edit{remove("config.json")}},
		{"llama", []string{"model.safetensors", "git lfs pull"}, []edit{write("model.safetensors", lfsPointer)}},
		{"llama", []string{"pytorch_model.bin", "convert"}, []edit{remove("model.safetensors"), write("pytorch_model.bin", "PK")}},
		{"llama", []string{"model.safetensors", "cut off", "download it again"}, []edit{func(t *testing.T, dir string) {
			require.NoError(t, os.Truncate(filepath.Join(dir, "model.safetensors"), 300000))
		}}},
		{"llama-untied", []string{"model-00002-of-00003.safetensors"}, []edit{remove("model-00002-of-00003.safetensors")}},
		{"llama", []string{"mlp.gate_proj.weight", "[160 96]", "[128 96]", "belong together"}, []edit{config(`"intermediate_size": 128`)}},
		{"llama", []string{"no tensor " + up, "belong together"}, []edit{weights(func(w tensors) { delete(w, up) })}},
		{"llama", []string{"no tensor lm_head.weight"}, []edit{config(`"tie_word_embeddings": false`)}},
		{"llama", []string{up, "F8_E4M3", "BF16"}, []edit{weights(func(w tensors) {
			w[up] = safetensors.Tensor{DType: "F8_E4M3", Shape: w[up].Shape, Data: make([]byte, 160*96)}
		})}},
	} {
		t.Run(c.want[0], func(t *testing.T) {
			_, err := models.Load(t.Context(), edited(t, c.fixture, c.edits...), models.Options{Mesh: mesh.Config{Shape: mesh.Shape{3}}})
			for _, want := range c.want {
				require.ErrorContains(t, err, want)
			}
			require.NotContains(t, err.Error(), "\n")
			require.NotRegexp(t, `rank \d`, err.Error())
		})
	}
}
