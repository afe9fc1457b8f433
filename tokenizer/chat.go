package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/weft/weft/internal/textfile"
	"github.com/weft/weft/tokenizer/internal/template"
)

// ChatOptions adjusts [Tokenizer.RenderChat] and [Tokenizer.EncodeChat].
type ChatOptions struct {
	// NoGenerationPrompt leaves out the opening of the model's reply, as for
	// scoring a finished chat. To the template, add_generation_prompt is false.
	NoGenerationPrompt bool
	// Limit, if above 0, is the most ids wanted of [Tokenizer.EncodeChat]. A chat
	// that has more stops early, with an error that matches [ErrTooLong].
	Limit int
	// Tools are the functions that the model may call. A template that never reads
	// them is an error.
	Tools []Tool
	// Variables are more for the template to read, such as enable_thinking. Each is
	// passed as its JSON, so a [json.RawMessage] keeps the order of its keys.
	Variables map[string]any
}

type chatTemplate struct {
	path     string
	tokens   map[string]string
	compiled func() (*template.Template, error)
}

// findChatTemplate returns nil if dir has no template. Any fault is kept for
// the first chat, since plain text needs no template.
func findChatTemplate(dir string, cfg *config, added *addedTokens) *chatTemplate {
	path, source, err := readChatTemplate(dir, cfg)
	return newChatTemplate(path, source, err, cfg.variables(added))
}

func newChatTemplate(path, source string, err error, tokens map[string]string) *chatTemplate {
	if err == nil && source == "" {
		return nil
	}
	return &chatTemplate{path, tokens, sync.OnceValues(func() (*template.Template, error) {
		if err != nil {
			return nil, err
		}
		return template.Compile(source)
	})}
}

// readChatTemplate looks where transformers' tokenizers do, and then where the
// processors of multimodal checkpoints do.
func readChatTemplate(dir string, cfg *config) (path, source string, err error) {
	path = filepath.Join(dir, "chat_template.jinja")
	switch source, err = textfile.Read(path, maxConfigBytes); {
	case err == nil && source == "":
		return path, "", errors.New("the file is empty; download it again, or delete it")
	case !errors.Is(err, fs.ErrNotExist):
		return path, source, err
	}
	path = filepath.Join(dir, "tokenizer_config.json")
	source, err = defaultTemplate(cfg.template)
	for _, name := range []string{"chat_template.json", "processor_config.json"} {
		if source != "" || err != nil {
			break
		}
		var processor config
		if path, err = filepath.Join(dir, name), readOptional(dir, name, processor.parse); err == nil {
			source, err = defaultTemplate(processor.template)
		}
	}
	return path, source, err
}

// defaultTemplate reads chat_template, which is a template or a list of named
// ones.
func defaultTemplate(raw json.RawMessage) (source string, err error) {
	if raw == nil || json.Unmarshal(raw, &source) == nil {
		return source, nil
	}
	var list []struct{ Name, Template string }
	if json.Unmarshal(raw, &list) != nil {
		return "", errors.New("chat_template must be a string or a list of named templates")
	}
	for _, t := range list {
		if t.Name == "default" {
			return t.Template, nil
		}
	}
	return "", errors.New(`no template is named "default"; save the one to use as chat_template.jinja`)
}

// HasChatTemplate reports whether the folder has a chat template, working or
// not.
func (t *Tokenizer) HasChatTemplate() bool { return t.chat != nil }

// RenderChat returns the prompt that asks the model for the next message, as
// transformers' apply_chat_template does. Messages are data to the template and
// are never evaluated. The text does not say which of its special tokens a message
// spelled, so use [Tokenizer.EncodeChat] for its ids.
//
// docs/templates.md says what a template may use, and how its work is limited.
func (t *Tokenizer) RenderChat(messages []Message, opt ChatOptions) (string, error) {
	prompt, err := t.renderChat(messages, opt, 0)
	return prompt.Text, err
}

// maxBytesPerID is far above what any real text averages.
const maxBytesPerID = 128

// EncodeChat returns the ids of [Tokenizer.RenderChat]'s prompt. The template
// alone decides on begin and end tokens, so none is doubled. Only its own text
// makes special tokens: one spelled out in a message is encoded as ordinary text.
func (t *Tokenizer) EncodeChat(messages []Message, opt ChatOptions) ([]int, error) {
	prompt, err := t.renderChat(messages, opt, min(opt.Limit, maxTextBytes/maxBytesPerID)*maxBytesPerID)
	if errors.Is(err, template.ErrTooLong) {
		return nil, fmt.Errorf("%w: more than the limit of %d", ErrTooLong, opt.Limit)
	}
	if err != nil {
		return nil, err
	}
	literal := make([]span, len(prompt.User))
	for i, s := range prompt.User {
		literal[i] = span{s.Start, s.End}
	}
	return t.encodeText(prompt.Text, literal, EncodeOptions{Bare: true, Limit: opt.Limit})
}

func (t *Tokenizer) renderChat(messages []Message, opt ChatOptions, maxBytes int) (prompt template.Prompt, err error) {
	if t.chat == nil {
		return prompt, errors.New("the tokenizer has no chat template; use a plain prompt, or add chat_template.jinja to its folder")
	}
	if len(messages) == 0 {
		return prompt, errors.New("a chat needs at least one message")
	}
	in := template.Input{Tokens: t.chat.tokens, GenerationPrompt: !opt.NoGenerationPrompt, Now: time.Now(), MaxBytes: maxBytes}
	for i, m := range messages {
		if !utf8.ValidString(m.Role) || !utf8.ValidString(m.Content) {
			return prompt, fmt.Errorf("message %d is not UTF-8; convert it to UTF-8", i+1)
		}
		in.Messages = append(in.Messages, template.Message{Role: m.Role, Content: m.Content})
	}
	compiled, err := t.chat.compiled()
	if err == nil {
		prompt, err = compiled.Render(in)
	}
	if err != nil {
		return prompt, fmt.Errorf("chat template in %s: %w", t.chat.path, err)
	}
	return prompt, nil
}
