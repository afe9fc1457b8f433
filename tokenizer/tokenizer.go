// Package tokenizer turns text into a model's token ids and back.
//
// A Hugging Face folder describes its tokenizer as a pipeline, in
// tokenizer.json. Added tokens such as <|im_end|> are cut out of the text, what
// lies between them is normalised and split into words, byte-pair encoding
// merges each word into tokens, and the begin and end tokens go around the
// result. This package runs that pipeline as Python's tokenizers library does,
// for the byte-level and sentencepiece-style BPE of GPT-2, SmolLM2, Llama,
// Mistral, Qwen and Gemma. It refuses any other model or step by name.
//
// # Where Python differs
//
// The pipeline in the file is the one the model was trained with, so it always
// wins. Version 5 of transformers swaps in a fixed pipeline for some values of
// tokenizer_class, and then disagrees with the file: for SmolLM2 on white space
// before a digit, for Llama 2 on a leading space.
//
// Letters and digits are those of Go's Unicode tables (version 15 in Go 1.26).
// Text may split differently around characters newer than that.
//
// docs/limits.md gives the limits on files, texts and regular expressions.
package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/weft/weft/internal/textfile"
)

const (
	maxDefinitionBytes = 128 << 20
	maxConfigBytes     = 32 << 20
	maxTextBytes       = 64 << 20
	maxNormalizedBytes = 4 * maxTextBytes
	maxStringBytes     = 4 << 10 // an added token, a pattern or its replacement
	maxValueBytes      = 1 << 20 // a part of the pipeline, or a setting that is read
	maxValues          = 1 << 18 // added tokens and settings in one file
	maxAddedBytes      = 8 << 20 // all the added tokens
	maxTokens          = 1 << 19 // Gemma has 262,144 tokens,
	maxMerges          = 1 << 20 // and nearly 600,000 merges
	maxIDs             = 1 << 22
	maxSteps           = 64

	patternTime        = time.Second
	longMatchTime      = 10 * time.Second // for one match in more than maxStringBytes
	patternTimePerByte = 50 * time.Microsecond
)

// Tokenizer converts between text and token ids. It is safe for concurrent
// use.
type Tokenizer struct {
	added      *addedTokens
	normalizer normalizer
	splitter   preTokenizer
	model      *bpe
	begin, end []int
	decoder    decoder
	chat       *chatTemplate // nil when the folder has none
}

// Load reads the tokenizer in a Hugging Face model folder: tokenizer.json and,
// where present, tokenizer_config.json, special_tokens_map.json and
// chat_template.jinja. The error matches [fs.ErrNotExist] when there is no
// tokenizer.json. A faulty chat template is reported when it is first used.
func Load(dir string) (*Tokenizer, error) {
	path := filepath.Join(dir, "tokenizer.json")
	source, err := textfile.Read(path, maxDefinitionBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; download it with the model, or write it with transformers' save_pretrained", err)
	}
	if err != nil {
		return nil, err
	}
	cfg, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	t, err := build(source, cfg)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t.chat = findChatTemplate(dir, cfg, t.added)
	return t, nil
}

// build makes a tokenizer from the text of tokenizer.json.
func build(source string, cfg *config) (*Tokenizer, error) {
	def, err := parseDefinition(source)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{}
	if t.model, err = newBPE(&def.model); err != nil {
		return nil, err
	}
	if t.normalizer, err = newNormalizer(def.normalizer); err != nil {
		return nil, err
	}
	if t.splitter, err = newPreTokenizer(def.preTokenizer); err != nil {
		return nil, err
	}
	if t.begin, t.end, err = frame(def.postProcessor); err != nil {
		return nil, err
	}
	if t.decoder, err = newDecoder(def.decoder); err != nil {
		return nil, err
	}
	if t.added, err = newAddedTokens(cfg.extend(def.added), t.model, t.normalizer); err != nil {
		return nil, err
	}
	return t, nil
}
