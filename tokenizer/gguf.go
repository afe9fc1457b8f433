package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/internal/gguf"
)

// The values of token_type.
const (
	normalToken = 1 + iota
	unknownToken
	controlToken
	userToken
	unusedToken
	byteToken
)

// A ggufVocab turns the keys under tokenizer.ggml into the pipeline that they were made from.
type ggufVocab struct {
	*gguf.Keys
	architecture string
	tokens       []string
	types        []int
	def          definition
	cfg          config
}

func loadGGUF(path string) (*Tokenizer, error) {
	set, err := gguf.Open(path, true)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	v := &ggufVocab{Keys: set.Keys("tokenizer.ggml."), architecture: gguf.Get(set.Keys("general."), "architecture", "")}
	t, err := v.build()
	if err != nil {
		return nil, fmt.Errorf("the tokenizer in %s: %w", path, err)
	}
	chat := set.Keys("tokenizer.")
	source := func(key string) (string, error) {
		source := gguf.Get(chat, key, "")
		if !utf8.ValidString(source) {
			return "", errors.New("it is not UTF-8; download the file again")
		}
		return source, chat.Err()
	}
	plain, err := source("chat_template")
	if plain == "" && err == nil && chat.Has("chat_templates") {
		err = errors.New(`no template is named "default"; use a plain prompt`)
	}
	t.chat = newChatTemplate(path, plain, err)
	toolUse, err := source("chat_template.tool_use")
	t.toolChat, t.namedTokens = newChatTemplate(path, toolUse, err), v.cfg.variables(t.added)
	return t, nil
}

func (v *ggufVocab) build() (*Tokenizer, error) {
	var read func() (addsBegin bool, err error)
	switch model := gguf.Get(v.Keys, "model", "none"); model {
	case "none", "no_vocab":
		return nil, cmp.Or(v.Err(), fs.ErrNotExist)
	case "gpt2":
		read = v.byteLevel
	case "llama":
		read = v.sentencePiece
	default:
		return nil, unsupported("tokenizer.ggml.model", model, "gpt2 and llama")
	}
	if err := v.readTokens(); err != nil {
		return nil, err
	}
	addsBegin, err := read()
	if err != nil {
		return nil, cmp.Or(v.Err(), err)
	}
	for _, name := range []string{"bos", "eos", "unknown", "padding"} {
		v.name(name, noID)
	}
	if gguf.Get(v.Keys, "add_bos_token", addsBegin) {
		v.def.beginName = "bos_token"
	}
	if gguf.Get(v.Keys, "add_eos_token", false) {
		v.def.endName = "eos_token"
	}
	v.Ignore("clean_spaces", "scores", "merges", "add_sep_token") // which one model or both have no use for
	for _, key := range v.Unread() {
		if !strings.Contains(key, "_token_id") {
			gguf.Only(v.Keys, key, false)
		}
	}
	if err := v.Err(); err != nil {
		return nil, err
	}
	return assemble(&v.def, &v.cfg)
}

func (v *ggufVocab) readTokens() error {
	v.tokens = gguf.Need[[]string](v.Keys, "tokens")
	if v.types = gguf.Get(v.Keys, "token_type", []int(nil)); v.types == nil {
		v.types = slices.Repeat([]int{normalToken}, len(v.tokens))
	}
	if len(v.tokens) == 0 || len(v.tokens) > maxTokens || len(v.types) != len(v.tokens) {
		return cmp.Or(v.Err(), fmt.Errorf("it has %d tokens and %d token types, and needs from 1 to %d of both", len(v.tokens), len(v.types), maxTokens))
	}
	v.def.model = modelDefinition{kind: bpeKind, vocab: make([]vocabEntry, 0, len(v.tokens))}
	for id, token := range v.tokens {
		switch kind := v.types[id]; {
		case !utf8.ValidString(token):
			return fmt.Errorf("token %d is not UTF-8; download the file again", id)
		case kind == unusedToken || token == "": // they pad the vocabulary to the size of the table
			continue
		case kind == unknownToken || kind == controlToken || kind == userToken:
			v.def.added = append(v.def.added, addedToken{Content: token, Special: kind != userToken, Normalized: new(false)})
		}
		v.def.model.vocab = append(v.def.model.vocab, vocabEntry{token, int32(id)})
	}
	if len(v.def.model.vocab) == 0 || len(v.def.added) > maxValues {
		return fmt.Errorf("it needs a token that is in use, and may have %d added tokens", maxValues)
	}
	return nil
}

// name gives the config the token whose id is under a key such as bos_token_id.
func (v *ggufVocab) name(key string, absent int) {
	id := gguf.Get(v.Keys, key+"_token_id", absent)
	switch name := key[:3] + "_token"; {
	case id >= 0 && id < len(v.tokens) && v.types[id] != unusedToken:
		v.cfg.name(name, addedToken{Content: v.tokens[id], Special: true, Normalized: new(false)})
	case id != absent && (key == "bos" || key == "eos"):
		v.Refuse(key + "_token_id")
	}
}

func (v *ggufVocab) byteLevel() (addsBegin bool, err error) {
	name := gguf.Get(v.Keys, "pre", "default")
	if name == "default" && v.architecture == "gpt2" {
		name = "gpt-2"
	}
	pre, known := ggufSplits[name]
	if !known {
		return false, unsupported("tokenizer.ggml.pre", name, strings.Join(slices.Sorted(maps.Keys(ggufSplits)), ", "))
	}
	gguf.Only(v.Keys, "add_space_prefix", false)
	if gguf.Get(v.Keys, "normalizer.nfc", pre.nfc) {
		v.def.normalizer = &step{Type: "NFC"}
	}
	v.def.preTokenizer, v.def.decoder, v.def.model.ignoreMerges = pre.steps(), &step{Type: "ByteLevel"}, pre.ignoreMerges

	merges := gguf.Need[[]string](v.Keys, "merges")
	if len(merges) > maxMerges {
		return false, fmt.Errorf("there are more than the limit of %d merges", maxMerges)
	}
	v.def.model.merges = make([][2]string, len(merges))
	for i, merge := range merges {
		left, right, ok := strings.Cut(merge, " ")
		if !ok {
			return false, fmt.Errorf("the merge %.60q is not two tokens with a space between", merge)
		}
		v.def.model.merges[i] = [2]string{left, right}
	}
	return pre.addsBegin, nil
}

func (v *ggufVocab) sentencePiece() (addsBegin bool, err error) {
	gguf.Only(v.Keys, "pre", "default")
	v.name("unknown", 0)
	v.name("bos", 1)
	v.name("eos", 2)
	m := &v.def.model
	m.byteFallback, m.fuseUnknown, m.unknown = true, true, new(v.cfg.named["unk_token"].Content)

	prefix := gguf.Get(v.Keys, "add_space_prefix", true)
	scheme := gguf.Get(v.Keys, "metaspace.prepend_scheme", "")
	v.cfg.prefixSpace, v.cfg.legacy = new(prefix && scheme != "never"), scheme == "always"
	v.cfg.placeSpaces(&v.def)
	switch {
	case !slices.Contains([]string{"", "never", "first", "always"}, scheme):
		v.Refuse("metaspace.prepend_scheme")
	case prefix && scheme == "": // SentencePiece's own way, which adds a space even before a space
		v.def.normalizer = &step{Type: "Prepend", Prepend: spaceMark}
	}
	// No key says that Phi-3's markers swallow the white space after them.
	for i, token := range v.def.added {
		v.def.added[i].RStrip = v.architecture == "phi3" && !slices.Contains([]string{"<unk>", "<s>", "<|endoftext|>"}, token.Content)
	}
	return true, v.deriveMerges()
}

// deriveMerges does as SentencePiece does: any two neighbours that spell a token merge, the
// best-scored token first, and the leftmost among equals. A file that was made without the
// scores has one for all, and there the order of the ids stands for them.
func (v *ggufVocab) deriveMerges() error {
	scores := gguf.Need[[]float64](v.Keys, "scores")
	if len(scores) != len(v.tokens) {
		return fmt.Errorf("it has %d scores for %d tokens; download the file again", len(scores), len(v.tokens))
	}
	m, normal := &v.def.model, make(map[string]bool, len(v.tokens))
	var ids []int
	for id, token := range v.tokens {
		if len(token) > maxPieceBytes {
			return fmt.Errorf("the token %.20q has %d bytes and the limit is %d", token, len(token), maxPieceBytes)
		} else if v.types[id] == normalToken && token != "" {
			ids, normal[token] = append(ids, id), true
		}
	}
	slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	scored, first := len(ids) > 0 && scores[ids[0]] != scores[ids[len(ids)-1]], 0
	for i, id := range ids {
		if !scored || i > 0 && scores[id] != scores[ids[i-1]] {
			first = len(m.merges)
		}
		token := v.tokens[id]
		for cut := range token {
			if normal[token[:cut]] && normal[token[cut:]] {
				m.merges, m.tied = append(m.merges, [2]string{token[:cut], token[cut:]}), append(m.tied, uint32(first))
			}
		}
		if len(m.merges) > maxMerges {
			return fmt.Errorf("there are more than the limit of %d merges", maxMerges)
		}
	}
	return nil
}
