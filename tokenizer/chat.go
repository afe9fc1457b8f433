package tokenizer

import (
	"errors"
	"fmt"
	"time"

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

// OptionError is a fault in a chat's [ChatOptions], and not in its messages.
type OptionError struct {
	// Option is "Tools" or "Variables".
	Option string
	Err    error
}

func (e *OptionError) Error() string { return e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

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
// makes special tokens: one spelled out in a message, a tool or a variable is encoded as
// ordinary text.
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
	chat := t.templateFor(opt)
	if chat == nil {
		return prompt, errors.New("the tokenizer has no chat template; use a plain prompt, or add chat_template.jinja to its folder")
	}
	if len(messages) == 0 {
		return prompt, errors.New("a chat needs at least one message")
	}
	in := template.Input{Tokens: t.namedTokens, GenerationPrompt: !opt.NoGenerationPrompt, Now: time.Now(), MaxBytes: maxBytes}
	in.Messages = make([]template.Message, len(messages))
	for i, m := range messages {
		if in.Messages[i], err = m.forTemplate(); err != nil {
			return prompt, fmt.Errorf("message %d %w", i+1, err)
		}
	}
	if in.Tools, err = toolsJSON(opt.Tools); err != nil {
		return prompt, &OptionError{"Tools", err}
	}
	if in.Variables, err = variablesJSON(opt.Variables); err != nil {
		return prompt, &OptionError{"Variables", err}
	}
	compiled, err := chat.compiled()
	if err != nil {
		return prompt, chat.blame(err)
	}
	if in.Tools != nil && !compiled.ReadsTools() {
		return prompt, &OptionError{"Tools", errors.New("the chat template never reads tools, so the model would not see them; use a template that does")}
	}
	if prompt, err = compiled.Render(in); err != nil {
		return prompt, chat.blame(err)
	}
	return prompt, nil
}
