package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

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
	// Variables are given to the chat template.
	Variables map[string]any
	// CacheSalt keeps the prompt from sharing cached pages with those of any other salt.
	CacheSalt string

	// MaxTokens bounds the continuation. By default only the context does.
	MaxTokens int
	// IgnoreEOS carries on past an end-of-sequence token.
	IgnoreEOS bool
	// Stop ends generation at the first of these strings, and StopIDs at the first of
	// these tokens. Neither is part of the text.
	Stop    []string
	StopIDs []int

	// Temperature divides the logits. At 0, the likeliest token is always taken.
	Temperature float64
	// TopK, if set, keeps that many of the likeliest tokens. TopP, if set, then
	// keeps the fewest whose probabilities add up to it.
	TopK int
	TopP float64
	// MinP then drops the tokens that have less than this share of the likeliest one's probability.
	MinP float64
	// Seed makes sampling repeatable. A draw depends only on the logits, the position
	// and the seed, which may be 0.
	Seed uint64

	// Bias is added to the logits of some ids, before all else. −Inf forbids one.
	Bias map[int]float64
	// RepetitionPenalty, if set, divides the positive logits and multiplies the negative
	// ones of the tokens in the prompt and in the continuation so far.
	RepetitionPenalty float64
	// PresencePenalty is then taken from the logit of each token in the continuation so
	// far, and FrequencyPenalty once for each time that it is there.
	PresencePenalty, FrequencyPenalty float64
	// Hook edits the logits of the token that follows ids, after the penalties and before
	// the temperature. It must not keep either slice, nor change ids. Every request of
	// the model waits while it runs. If it panics, only its own request fails.
	Hook func(ids []int, logits []float32)
	// Schema is a JSON schema, which the continuation is made to fit.
	Schema json.RawMessage

	// Tools are the functions that a reply may call, as ToolChoice allows.
	Tools      []tokenizer.Tool
	ToolChoice ToolChoice
	// Parse splits reasoning and tool calls out of the text. Tools implies it.
	Parse bool
	// LogProbs gives each token its [Likelihood], with TopLogProbs alternatives.
	LogProbs    bool
	TopLogProbs int
}

// ToolChoice says which of a request's tools a reply calls. The zero value leaves it to the model.
type ToolChoice struct {
	Mode ToolMode
	// Name, if set, is the one tool that must be called.
	Name string
	// Single allows at most one call.
	Single bool
}

// ToolMode is whether a reply calls a tool.
type ToolMode int

// The modes.
const (
	ToolsAuto ToolMode = iota
	ToolsNone
	ToolsRequired
)

// The limits of a request.
const (
	MaxSamples     = 128
	MaxTopLogProbs = 20
	MaxStopIDs     = 1024
	MaxBias        = 1 << 16 // ids
)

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
