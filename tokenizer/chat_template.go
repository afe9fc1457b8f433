package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"unicode/utf8"

	"github.com/weft/weft/internal/textfile"
	"github.com/weft/weft/tokenizer/internal/template"
)

type chatTemplate struct {
	path     string // empty if the caller gave the source
	source   string
	compiled func() (*template.Template, error)
}

func (c *chatTemplate) blame(err error) error {
	if c.path == "" {
		return fmt.Errorf("the given chat template: %w", err)
	}
	return fmt.Errorf("chat template in %s: %w", c.path, err)
}

// newChatTemplate returns nil if there is no template. Any fault is kept for
// the first chat, since plain text needs no template.
func newChatTemplate(path, source string, err error) *chatTemplate {
	if err == nil && source == "" {
		return nil
	}
	return &chatTemplate{path, source, sync.OnceValues(func() (*template.Template, error) {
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

// readToolTemplate looks for the template named tool_use. As in transformers, templates
// in files of their own replace all those in the config.
func readToolTemplate(dir string, cfg *config) (path, source string, err error) {
	path = filepath.Join(dir, "additional_chat_templates", "tool_use.jinja")
	if source, err = textfile.Read(path, maxConfigBytes); !errors.Is(err, fs.ErrNotExist) {
		return path, source, err
	}
	var list templateList
	if !exists(dir, "chat_template.jinja") && json.Unmarshal(cfg.template, &list) == nil {
		source, _ = list.find("tool_use")
	}
	return filepath.Join(dir, "tokenizer_config.json"), source, nil
}

type templateList []struct{ Name, Template string }

func (l templateList) find(name string) (source string, ok bool) {
	for _, t := range l {
		if t.Name == name {
			return t.Template, true
		}
	}
	return "", false
}

// defaultTemplate reads chat_template, which is a template or a list of named
// ones.
func defaultTemplate(raw json.RawMessage) (source string, err error) {
	if raw == nil || json.Unmarshal(raw, &source) == nil {
		return source, nil
	}
	var list templateList
	if json.Unmarshal(raw, &list) != nil {
		return "", errors.New("chat_template must be a string or a list of named templates")
	}
	if source, ok := list.find("default"); ok {
		return source, nil
	}
	return "", errors.New(`no template is named "default"; save the one to use as chat_template.jinja`)
}

// HasChatTemplate reports whether the folder has a chat template, working or
// not.
func (t *Tokenizer) HasChatTemplate() bool { return t.chat != nil }

// ChatTemplate returns the source of the template for a chat with these options, or "".
// With tools that is the one named tool_use, if the folder has one.
func (t *Tokenizer) ChatTemplate(opt ChatOptions) string {
	if chat := t.templateFor(opt); chat != nil {
		return chat.source
	}
	return ""
}

func (t *Tokenizer) templateFor(opt ChatOptions) *chatTemplate {
	if len(opt.Tools) > 0 && t.toolChat != nil {
		return t.toolChat
	}
	return t.chat
}

// WithChatTemplate returns a tokenizer that has the given Jinja source in place of all
// the folder's chat templates, and shares the rest with t.
func (t *Tokenizer) WithChatTemplate(source string) (*Tokenizer, error) {
	if source == "" || !utf8.ValidString(source) {
		return nil, errors.New("the given chat template is empty or not UTF-8")
	}
	changed := *t
	changed.chat, changed.toolChat = newChatTemplate("", source, nil), nil
	if _, err := changed.chat.compiled(); err != nil {
		return nil, changed.chat.blame(err)
	}
	return &changed, nil
}
