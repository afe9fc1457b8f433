package models

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/weft/weft/internal/engine"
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
	// Adapter, if set, names one of [Options.Adapters].
	Adapter string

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
	// Seed makes sampling repeatable. A draw depends only on the logits, the position,
	// the sample's index and the seed, which may be 0.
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
	// the temperature. It must not keep the logits. Every request of the model waits while
	// it runs, so it must not wait for one. If it panics, only its own request fails.
	Hook func(ids []int, logits []float32)
	// Schema is a JSON schema, which the continuation is made to fit. It implies Parse, and
	// cannot go with IgnoreEOS.
	Schema json.RawMessage

	// Tools are the functions that a reply may call, as ToolChoice allows.
	Tools      []tokenizer.Tool
	ToolChoice ToolChoice
	// Parse splits reasoning and tool calls out of the text. Tools and Schema imply it.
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
	// Strict holds the arguments to their schemas where the model may also reply in words. Those of a call
	// that is required always are.
	Strict bool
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
	MaxTopLogProbs = engine.MaxTop
	MaxStopIDs     = 1024
	MaxBias        = 4096 // ids
)

// Within these no edit of a sane logit overflows a float32.
const largestBias, largestPenalty, largestRepetition = 1e30, 1e6, 1e3

// Check reports what is wrong with a request whatever the model, so that it can be refused
// before one is loaded. The error is a [RequestError]. [Model.Generate] and [Model.Logits] call it.
func (r *Request) Check() error {
	given := 0
	for _, set := range [...]bool{r.Prompt != "", len(r.Messages) > 0, len(r.IDs) > 0} {
		if set {
			given++
		}
	}
	switch {
	case given == 0:
		return badField("Prompt", "the prompt is empty")
	case given > 1:
		return badField(r.promptField(), "a request takes only one of a prompt, messages and ids")
	}
	return cmp.Or(r.checkSampling(), r.checkStops(), r.checkTools())
}

func (r *Request) checkSampling() error {
	switch repetition := r.RepetitionPenalty; {
	case r.MaxTokens < 0:
		return badField("MaxTokens", "the number of tokens to generate must not be negative, but is %d", r.MaxTokens)
	case !(r.Temperature >= 0) || math.IsInf(r.Temperature, 0):
		return badField("Temperature", "the temperature must be finite and not negative, but is %v", r.Temperature)
	case r.TopK < 0:
		return badField("TopK", "top-k must not be negative, but is %d", r.TopK)
	case !(r.TopP >= 0 && r.TopP <= 1):
		return badField("TopP", "top-p must be from 0 to 1, but is %v", r.TopP)
	case !(r.MinP >= 0 && r.MinP <= 1):
		return badField("MinP", "min-p must be from 0 to 1, but is %v", r.MinP)
	case repetition != 0 && !(repetition >= 1/largestRepetition && repetition <= largestRepetition):
		return badField("RepetitionPenalty", "the repetition penalty must be from %v to %v, but is %v", 1/largestRepetition, largestRepetition, repetition)
	case !(math.Abs(r.PresencePenalty) <= largestPenalty):
		return badField("PresencePenalty", "the presence penalty must be within ±%.0f, but is %v", largestPenalty, r.PresencePenalty)
	case !(math.Abs(r.FrequencyPenalty) <= largestPenalty):
		return badField("FrequencyPenalty", "the frequency penalty must be within ±%.0f, but is %v", largestPenalty, r.FrequencyPenalty)
	case r.TopLogProbs > 0 && !r.LogProbs:
		return badField("TopLogProbs", "top log-probabilities need log-probabilities to be asked for too")
	case len(r.StopIDs) > MaxStopIDs:
		return badField("StopIDs", "there are %d stop ids, and the limit is %d", len(r.StopIDs), MaxStopIDs)
	case len(r.Bias) > MaxBias:
		return badField("Bias", "the bias has %d ids, and the limit is %d", len(r.Bias), MaxBias)
	}
	for _, id := range slices.Sorted(maps.Keys(r.Bias)) {
		if bias := r.Bias[id]; !(math.Abs(bias) <= largestBias) && !math.IsInf(bias, -1) {
			return badField("Bias", "the bias of id %d must be within ±%v, or -Inf, but is %v", id, largestBias, bias)
		}
	}
	return checkTop(r.TopLogProbs)
}

func checkTop(top int) error {
	if top < 0 || top > MaxTopLogProbs {
		return badField("TopLogProbs", "the number of top log-probabilities must be from 0 to %d, but is %d", MaxTopLogProbs, top)
	}
	return nil
}
