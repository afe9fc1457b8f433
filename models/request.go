package models

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/tokenizer"
)

// Request is one thing to continue. Give exactly one of Prompt, Messages and IDs.
type Request struct {
	// Prompt is a user's message if the model has a chat template, and
	// otherwise, or with Raw, text to continue.
	Prompt string
	Raw    bool
	// Messages is a chat, which needs a chat template.
	Messages []tokenizer.Message
	// IDs is a prompt that needs no tokenizer.
	IDs []int

	// MaxTokens bounds the continuation. By default only the context does.
	MaxTokens int
	// IgnoreEOS carries on past an end-of-sequence token.
	IgnoreEOS bool

	// Temperature divides the logits. At 0, the likeliest token is always taken.
	Temperature float64
	// TopK, if set, keeps that many of the likeliest tokens. TopP, if set, then
	// keeps the fewest whose probabilities add up to it.
	TopK int
	TopP float64
	// Seed makes sampling repeatable. Equal seeds, 0 too, give equal draws.
	Seed uint64
}

// Check reports what is wrong with a request whatever the model, so that it can
// be refused before one is loaded. [Model.Generate] and [Model.Logits] call it.
func (r *Request) Check() error {
	given := 0
	for _, set := range [...]bool{r.Prompt != "", len(r.Messages) > 0, len(r.IDs) > 0} {
		if set {
			given++
		}
	}
	switch {
	case given == 0:
		return errors.New("the prompt is empty")
	case given > 1:
		return errors.New("a request takes only one of a prompt, messages and ids")
	case r.MaxTokens < 0:
		return fmt.Errorf("the number of tokens to generate must not be negative, but is %d", r.MaxTokens)
	case !(r.Temperature >= 0) || math.IsInf(r.Temperature, 0):
		return fmt.Errorf("the temperature must be finite and not negative, but is %v", r.Temperature)
	case r.TopK < 0:
		return fmt.Errorf("top-k must not be negative, but is %d", r.TopK)
	case !(r.TopP >= 0 && r.TopP <= 1):
		return fmt.Errorf("top-p must be from 0 to 1, but is %v", r.TopP)
	}
	return nil
}

// promptIDs checks a request and encodes its prompt.
func (m *Model) promptIDs(r *Request) ([]int, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	ids, err := m.encode(r)
	switch {
	case err != nil:
		return nil, err
	case len(ids) == 0:
		return nil, errors.New("the prompt has no tokens")
	case len(ids) > m.context:
		return nil, fmt.Errorf("the prompt has %d tokens, and the context holds %d", len(ids), m.context)
	}
	for _, id := range ids {
		if id < 0 || id >= m.vocabulary {
			return nil, fmt.Errorf("token id %d is outside the vocabulary, which is 0 to %d", id, m.vocabulary-1)
		}
	}
	return ids, nil
}

func (m *Model) encode(r *Request) ([]int, error) {
	if len(r.IDs) > 0 {
		return slices.Clone(r.IDs), nil
	}
	t, err := m.tokenizer()
	switch {
	case err != nil:
		return nil, err
	case len(r.Messages) > 0:
		return t.EncodeChat(r.Messages, tokenizer.ChatOptions{})
	case r.chats(t):
		return t.EncodeChat([]tokenizer.Message{{Role: "user", Content: r.Prompt}}, tokenizer.ChatOptions{})
	}
	return t.Encode(r.Prompt, tokenizer.EncodeOptions{})
}

// chats reports whether the continuation is a reply, and not more of the prompt.
func (r *Request) chats(t *tokenizer.Tokenizer) bool {
	return len(r.Messages) > 0 || r.Prompt != "" && !r.Raw && t.HasChatTemplate()
}
