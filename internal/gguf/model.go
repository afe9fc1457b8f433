package gguf

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Model is the Hugging Face checkpoint that a [Set] was converted from.
type Model struct {
	*Set                    // less its keys, most of which are the tokenizer's
	Config           string // the text of config.json
	GenerationConfig string // and of generation_config.json
	Weights          map[string]Weight
}

// lastTokenPooling is how a causal model embeds a text, unless it says otherwise.
const lastTokenPooling = 3

// maxLayers is far above any model's.
const maxLayers = 1 << 12

// A translation makes a [Model]. It reads the keys of the architecture.
type translation struct {
	*Keys
	config  object
	tensors map[string]Tensor // those that nothing has taken yet
	weights map[string]Weight

	layers, hidden, heads, headDim, context int
}

type object = map[string]any

// OpenModel is [Open], and then translates the metadata and the tensors' names.
func OpenModel(path string, headersOnly bool) (*Model, error) {
	s, err := Open(path, headersOnly)
	if err != nil {
		return nil, err
	}
	m, err := s.translate()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), s.Close())
	}
	s.metadata = nil
	return m, nil
}

func (s *Set) translate() (*Model, error) {
	general := s.Keys("general.")
	Only(general, "type", "model")
	name := Need[string](general, "architecture")
	own, known := architectures[name]
	if !known {
		return nil, cmp.Or(general.Err(), fmt.Errorf("architecture %.60q is not supported (only %s)", name, strings.Join(slices.Sorted(maps.Keys(architectures)), ", ")))
	}
	// These say that the weights are stored rotated.
	if rotated := s.Keys("prism."); len(rotated.Unread()) > 0 {
		rotated.Refuse(rotated.Unread()[0])
		return nil, rotated.Err()
	}
	t := &translation{Keys: s.Keys(name + "."), tensors: map[string]Tensor{}, weights: map[string]Weight{}}
	for _, tensor := range s.Tensors {
		t.tensors[tensor.Name] = tensor
	}
	if t.readShape(); t.Err() == nil {
		own(t)
	}
	for _, name := range t.Unread() {
		t.Refuse(name)
	}
	if len(t.tensors) > 0 {
		t.fail(fmt.Errorf("tensor %q is not supported in architecture %s", slices.Min(slices.Collect(maps.Keys(t.tensors))), name))
	}
	if err := cmp.Or(general.Err(), t.Err()); err != nil {
		return nil, err
	}
	t.config["eos_token_id"] = s.endIDs()
	config, err := json.Marshal(t.config)
	return &Model{s, string(config), s.generationConfig(), t.weights}, err
}

// readShape reads what every architecture has.
func (t *translation) readShape() {
	blocks, drafts := t.size("block_count", maxLayers), Get(t.Keys, "nextn_predict_layers", 0)
	if t.layers = blocks - drafts; drafts < 0 || t.layers < 1 {
		t.Refuse("nextn_predict_layers")
		return
	}
	maps.DeleteFunc(t.tensors, func(name string, _ Tensor) bool { // which predict further tokens
		var layer int
		_, err := fmt.Sscanf(name, "blk.%d.", &layer)
		return err == nil && layer >= t.layers && layer < blocks
	})
	t.hidden, t.heads, t.context = t.size("embedding_length", 1<<30), t.size("attention.head_count", 1<<16), t.size("context_length", 1<<31)
	t.headDim = Get(t.Keys, "attention.key_length", t.hidden/t.heads)
	Only(t.Keys, "attention.causal", true)
	Only(t.Keys, "pooling_type", lastTokenPooling)
	t.Ignore("vocab_size")
	table, ok := t.tensors["token_embd.weight"]
	if !ok {
		t.fail(errors.New("it has no tensor token_embd.weight, as a whole model does"))
		return
	}
	_, untied := t.tensors["output.weight"]
	t.config = object{
		"num_hidden_layers": t.layers, "hidden_size": t.hidden, "num_attention_heads": t.heads, "max_position_embeddings": t.context,
		"vocab_size": table.Shape[0], "tie_word_embeddings": !untied, "dtype": "bfloat16", "architectures": []string{"ModelForCausalLM"},
	}
	if plain, ok := map[Type]string{F32: "float32", F16: "float16"}[t.tensors["blk.0.attn_output.weight"].Type]; ok {
		t.config["dtype"] = plain
	}
}

// size reads a key that must be from 1 to a limit. It is 1 if that fails.
func (t *translation) size(name string, limit int) int {
	n := Need[int](t.Keys, name)
	if n < 1 || n > limit {
		t.Refuse(name)
		return 1
	}
	return n
}

func (t *translation) set(keys object) { maps.Copy(t.config, keys) }

// turnEnds are the tokens that end a reply, whether or not a key names them. The
// converter keeps only one of a model's end-of-sequence ids.
var turnEnds = []string{
	"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>", "<end_of_turn>", "<eos>",
}

func (s *Set) endIDs() (ids []int) {
	k := s.Keys("tokenizer.ggml.")
	tokens := Get(k, "tokens", []string{})
	for _, key := range []string{"eos_token_id", "eot_token_id", "eom_token_id"} {
		ids = append(ids, Get(k, key, -1))
	}
	ids = append(ids, Get(k, "eos_token_ids", []int{})...)
	for _, end := range turnEnds {
		// In gpt-oss, <|end|> closes the reasoning that comes before the reply.
		if end != "<|end|>" || !slices.Contains(tokens, "<|return|>") {
			ids = append(ids, slices.Index(tokens, end))
		}
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id int) bool { return id < 0 })
}
