// Package tokenizer turns text into a model's token ids and back.
//
// A Hugging Face folder describes its tokenizer as a pipeline, in
// tokenizer.json. Added tokens such as <|im_end|> are cut out of the text, what
// lies between them is normalised and split into words, a model cuts each word
// into tokens, and the begin and end tokens go around the result. This package
// runs that pipeline as Python's tokenizers library does, for the BPE of GPT-2,
// Llama, Qwen and Gemma, the WordPiece of BERT, and the Unigram of XLM-RoBERTa
// and T5. It refuses any other model or step by name.
//
// In a chat only the template's own text makes control tokens: a message that
// spells one stays text.
//
// docs/tokenizers.md lists the steps and settings, and where Python differs.
// docs/limits.md gives the limits on files, texts and patterns.
package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weft/weft/internal/gguf"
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
	maxPieceBytes      = 1 << 10 // a token of WordPiece or Unigram,
	maxTrieBytes       = 8 << 20 // and all of them
	maxTokens          = 1 << 19 // Gemma has 262,144 tokens,
	maxMerges          = 1 << 20 // and nearly 600,000 merges
	maxIDs             = 1 << 22
	maxSteps           = 64
)

// Tokenizer converts between text and token ids. It is safe for concurrent
// use.
type Tokenizer struct {
	added        *addedTokens
	normalizer   normalizer
	splitter     preTokenizer
	model        model
	tokens       []string // the model's, by id
	begin, end   []int
	decoder      decoder
	eos          *addedToken // nil when the folder names none
	longest      int         // the most bytes of text in one token
	maxLength    int         // 0 when the folder states none
	truncateLeft bool
	ctx          context.Context
	chat         *chatTemplate // nil when the folder has none
	toolChat     *chatTemplate // the one named tool_use, or nil
	namedTokens  map[string]string
}

// Load reads the tokenizer in a Hugging Face model folder: tokenizer.json, or
// else vocab.txt, or vocab.json and merges.txt, and where present the settings in
// tokenizer_config.json, special_tokens_map.json, added_tokens.json and
// config.json, and the chat template. The error matches [fs.ErrNotExist] when the
// folder has no tokenizer. A faulty chat template is reported when it is first used.
//
// Dir may also be a GGUF file, or a folder that has one GGUF model and no safetensors.
func Load(dir string) (*Tokenizer, error) {
	if file, err := gguf.Find(dir); err != nil {
		return nil, err
	} else if file != "" {
		return loadGGUF(file)
	}
	path := filepath.Join(dir, "tokenizer.json")
	source, err := textfile.Read(path, maxDefinitionBytes)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && !exists(dir, "vocab.json") && !exists(dir, "merges.txt") && !exists(dir, "vocab.txt"):
		return nil, fmt.Errorf("%w; download it with the model, or write it with transformers' save_pretrained", err)
	case err != nil && !missing:
		return nil, err
	}
	cfg, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	var t *Tokenizer
	if missing {
		t, err = loadVocabFiles(dir, cfg)
	} else if t, err = build(source, cfg); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	if err != nil {
		return nil, err
	}
	t.chat, t.toolChat = newChatTemplate(readChatTemplate(dir, cfg)), newChatTemplate(readToolTemplate(dir, cfg))
	t.namedTokens = cfg.variables(t.added)
	return t, nil
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// EOS returns the id of the eos_token, if the folder names one.
func (t *Tokenizer) EOS() (id int, ok bool) {
	if t.eos == nil {
		return 0, false
	}
	return t.eos.id, true
}

// MaxLength returns the model_max_length, if the folder states one: the most ids,
// with the begin and end tokens, that the model is meant to be given.
func (t *Tokenizer) MaxLength() (ids int, ok bool) { return t.maxLength, t.maxLength > 0 }

// build makes a tokenizer from the text of tokenizer.json.
func build(source string, cfg *config) (*Tokenizer, error) {
	def, err := parseDefinition(source)
	if err != nil {
		return nil, err
	}
	return assemble(def, cfg)
}

func assemble(def *definition, cfg *config) (_ *Tokenizer, err error) {
	if err := cfg.adjust(def); err != nil {
		return nil, err
	}
	t := &Tokenizer{ctx: context.Background(), tokens: gather(def.model.vocab), maxLength: cfg.maxLength}
	if t.truncateLeft, err = cfg.truncatesLeft(def); err != nil {
		return nil, err
	}
	if t.model, err = newModel(&def.model, t.tokens); err != nil {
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
	t.decoder.cleansUp = cfg.cleanUp && def.model.kind != bpeKind
	if t.added, err = newAddedTokens(cfg.extend(def.added), t.model, t.normalizer); err != nil {
		return nil, err
	}
	named := func(name string) *addedToken { return t.added.byContent[cfg.named[name].Content] }
	if token := named(def.beginName); token != nil {
		t.begin = []int{token.id}
	}
	if token := named(def.endName); token != nil {
		t.end = []int{token.id}
	}
	t.eos = named("eos_token")
	t.longest = longestToken(t.tokens, t.added, def.byteLevel)
	return t, nil
}
