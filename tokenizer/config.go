package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/textfile"
)

// A config is what tokenizer_config.json and special_tokens_map.json add to
// tokenizer.json. Like transformers, it takes the begin and end tokens of a text
// from the post-processor alone, whatever add_bos_token says.
type config struct {
	class    string
	added    map[int]addedToken    // added_tokens_decoder; nil when absent
	named    map[string]addedToken // bos_token and the like; empty content for null
	extra    []addedToken
	template json.RawMessage
}

// standardNames are in the order in which transformers numbers new tokens.
var standardNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// classDefaults are the names that transformers supplies when a config leaves
// them out.
var classDefaults = map[string]map[string]string{
	"GPT2Tokenizer":  {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"},
	"Qwen2Tokenizer": {"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"},
	"LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
	"GemmaTokenizer": {"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>"},
}

func readConfig(dir string) (*config, error) {
	cfg := &config{named: map[string]addedToken{}}
	err := cfg.read(filepath.Join(dir, "tokenizer_config.json"))
	// added_tokens_decoder marks the layout that replaced the second file.
	if err == nil && cfg.added == nil {
		err = cfg.read(filepath.Join(dir, "special_tokens_map.json"))
	}
	return cfg, err
}

func (cfg *config) read(path string) error {
	source, err := textfile.Read(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := cfg.parse(source); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (cfg *config) parse(source string) error {
	c := &cursor{text: source}
	name := func(key string) {
		var token specialToken
		c.decode(key, &token)
		cfg.named[key] = addedToken(token)
	}
	split := false
	c.object(func(key string) {
		extra := key == "additional_special_tokens" || key == "extra_special_tokens"
		switch {
		case key == "tokenizer_class":
			c.decode(key, &cfg.class)
		case key == "added_tokens_decoder":
			cfg.parseAdded(c, key)
		case key == "chat_template":
			c.decode(key, &cfg.template)
		case key == "split_special_tokens":
			c.decode(key, &split)
		case extra && c.peek() == '{':
			c.object(name)
		case extra:
			for _, token := range decodeList[specialToken](c, key) {
				cfg.extra = append(cfg.extra, addedToken(token))
			}
		case slices.Contains(standardNames, key), strings.HasSuffix(key, "_token") && c.peek() == '"':
			name(key)
		default:
			c.skip(key)
		}
	})
	if c.end(); c.err == nil && split {
		return errors.New("split_special_tokens is not supported; set it to false")
	}
	return c.err
}

func (cfg *config) parseAdded(c *cursor, key string) {
	if c.null() {
		return
	}
	if cfg.added = map[int]addedToken{}; c.peek() != '{' {
		c.expected(fmt.Sprintf("an object for %q", key))
	}
	c.object(func(number string) {
		id, err := strconv.Atoi(number)
		if err != nil {
			c.fail(fmt.Errorf("in %q: %.20q is not a token id", key, number))
		}
		var token addedToken
		c.decode(key, &token)
		cfg.added[id] = token
	})
}

// A specialToken is written as its text or as an object with flags.
type specialToken addedToken

func (t *specialToken) UnmarshalJSON(data []byte) (err error) {
	if data[0] == '{' {
		err = json.Unmarshal(data, (*addedToken)(t))
	} else {
		err = json.Unmarshal(data, &t.Content)
	}
	t.Special = true
	return err
}

// extend appends the config's tokens to the added tokens of tokenizer.json.
func (cfg *config) extend(tokens []addedToken) []addedToken {
	var special []addedToken
	named := map[string]bool{}
	for _, name := range slices.Concat(standardNames, slices.Sorted(maps.Keys(cfg.named))) {
		special = append(special, cfg.named[name])
		named[cfg.named[name].Content] = true
	}
	for _, id := range slices.Sorted(maps.Keys(cfg.added)) {
		token := cfg.added[id]
		normalized := token.isNormalized()
		token.Normalized, token.Special = &normalized, token.Special || named[token.Content]
		tokens = append(tokens, token)
	}
	known := map[string]bool{}
	for _, token := range tokens {
		known[token.Content] = true
	}
	for _, token := range append(special, cfg.extra...) {
		if !known[token.Content] {
			tokens, known[token.Content] = append(tokens, token), true
		}
	}
	return tokens
}

// variables returns the special tokens that a chat template can name.
func (cfg *config) variables(added *addedTokens) map[string]string {
	vars := map[string]string{}
	for name, content := range classDefaults[strings.TrimSuffix(cfg.class, "Fast")] {
		if _, stated := cfg.named[name]; !stated && added.byContent[content] != nil {
			vars[name] = content
		}
	}
	for name, token := range cfg.named {
		if token.Content != "" {
			vars[name] = token.Content
		}
	}
	return vars
}
