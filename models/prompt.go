package models

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/weft/weft/tokenizer"
)

// countedExcess is how far past the context a prompt is encoded, so that the
// error for one that is a little too long says by how much.
const countedExcess = 1 << 14

// prompt checks a request and encodes its prompt.
func (m *Model) prompt(ctx context.Context, r *Request) ([]int, error) {
	if m.cannotPredict != nil {
		return nil, &RequestError{r.promptField(), m.cannotPredict}
	}
	if err := r.Check(); err != nil {
		return nil, err
	}
	if err := m.checkText(r); err != nil {
		return nil, err
	}
	ids, err := m.encode(ctx, r)
	err = m.checkIDs("the prompt", ids, err)
	if option, ok := errors.AsType[*tokenizer.OptionError](err); ok {
		return nil, &RequestError{option.Option, option.Err}
	} else if err != nil {
		return nil, blame(ctx, r.promptField(), err)
	}
	return slices.Clone(ids), nil // they may be the caller's
}

func (r *Request) promptField() string {
	switch {
	case len(r.IDs) > 0:
		return "IDs"
	case len(r.Messages) > 0:
		return "Messages"
	}
	return "Prompt"
}

// checkText refuses what needs a tokenizer or a chat template, where there is none.
func (m *Model) checkText(r *Request) error {
	t, err := m.tokenizer()
	chats := err == nil && r.chats(t)
	switch {
	case err != nil && len(r.IDs) == 0: // encode reports it
	case err != nil && len(r.Stop) > 0:
		return badField("Stop", "stop strings need a tokenizer: %w", err)
	case err != nil && r.Parse:
		return badField("Parse", "parsing a reply needs a tokenizer: %w", err)
	case !chats && len(r.Tools) > 0:
		return badField("Tools", "tools reach the model through a chat template, which this prompt does not use")
	case !chats && len(r.Variables) > 0:
		return badField("Variables", "variables are for a chat template, which this prompt does not use")
	}
	return nil
}

// tooLong matches ErrTooLong, in words of its own.
type tooLong struct{ error }

func (tooLong) Is(target error) bool { return target == ErrTooLong }

// checkIDs takes the result of encoding something, and says why the model cannot read it.
func (m *Model) checkIDs(what string, ids []int, err error) error {
	switch {
	case errors.Is(err, tokenizer.ErrTooLong):
		return tooLong{fmt.Errorf("%s has more than %d tokens, and the context holds %d", what, m.context+countedExcess, m.context)}
	case err != nil:
		return err
	case len(ids) == 0:
		return fmt.Errorf("%s has no tokens", what)
	case len(ids) > m.context:
		return tooLong{fmt.Errorf("%s has %d tokens, and the context holds %d", what, len(ids), m.context)}
	}
	for _, id := range ids {
		if id < 0 || id >= m.vocabulary {
			return fmt.Errorf("token id %d is outside the vocabulary, which is 0 to %d", id, m.vocabulary-1)
		}
	}
	return nil
}

func (m *Model) encode(ctx context.Context, r *Request) ([]int, error) {
	if len(r.IDs) > 0 {
		return r.IDs, nil
	}
	t, err := m.tokenizer()
	if err != nil {
		return nil, err
	}
	t = t.WithContext(ctx)
	limit, messages := m.context+countedExcess, r.Messages
	switch {
	case !r.chats(t):
		return t.Encode(r.Prompt, tokenizer.EncodeOptions{Limit: limit})
	case len(messages) == 0:
		messages = []tokenizer.Message{{Role: "user", Content: r.Prompt}}
	}
	// A chat that cannot fit is not worth rendering. Each message takes a token.
	// Old reasoning and calls are not counted, since a template may leave them out.
	size := 0
	for _, message := range messages {
		size += len(message.Role) + len(message.Content)
		for _, part := range message.Parts {
			size += len(part)
		}
	}
	if len(messages) > limit || size > t.MaxBytes(limit) {
		return nil, tokenizer.ErrTooLong
	}
	return t.EncodeChat(messages, tokenizer.ChatOptions{Limit: limit, Tools: r.Tools, Variables: r.Variables})
}

// chats reports whether the continuation is a reply, and not more of the prompt.
func (r *Request) chats(t *tokenizer.Tokenizer) bool {
	return len(r.Messages) > 0 || r.Prompt != "" && !r.Raw && t.HasChatTemplate()
}

// errNoTokenizer is not fatal: a prompt of ids needs none.
var errNoTokenizer = errors.New("the model has no tokenizer.json, nor vocab.json and merges.txt, nor vocab.txt, so its input must be token ids")

// loadChatTokenizer gives the tokenizer the chat template, unless that is empty.
func loadChatTokenizer(dir, template string) (*tokenizer.Tokenizer, error) {
	t, err := tokenizer.Load(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errNoTokenizer
	case err != nil || template == "":
		return t, err
	}
	return t.WithChatTemplate(template)
}
