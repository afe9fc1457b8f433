package models

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/weft/weft/internal/engine"
)

// Likelihood is how likely the model itself found a token: before any temperature,
// penalty, bias, hook or schema.
type Likelihood struct {
	// LogProb is the natural logarithm of its probability.
	LogProb float32
	// Top is the likeliest tokens in its place, the likeliest first.
	Top []Candidate
}

// Candidate is a token that could have come, and its log-probability.
type Candidate struct {
	ID      int
	LogProb float32
}

func likelihood(l *engine.Likelihood) *Likelihood {
	return &Likelihood{l.LogProb, candidates(l.Top)}
}

func candidates(top []engine.Candidate) (converted []Candidate) {
	converted = slices.Grow(converted, len(top))
	for _, c := range top {
		converted = append(converted, Candidate(c))
	}
	return converted
}

// Generate checks a request and starts on it. Ending ctx cancels it.
func (m *Model) Generate(ctx context.Context, r Request) (*Stream, error) {
	streams, err := m.Samples(ctx, r, 1)
	if err != nil {
		return nil, err
	}
	return streams[0], nil
}

// Samples is [Model.Generate] for n continuations of one prompt, which is read once. They
// draw independently under the one seed, and the first is Generate's.
func (m *Model) Samples(ctx context.Context, r Request, n int) ([]*Stream, error) {
	if n < 1 || n > MaxSamples {
		return nil, badField("N", "the number of samples must be from 1 to %d, but is %d", MaxSamples, n)
	}
	prompt, err := m.prompt(ctx, &r)
	if err != nil {
		return nil, err
	}
	// The last token is never fed back, so it needs no place in the context.
	request := engine.Request{Prompt: prompt, Limit: m.context - len(prompt) + 1, Salt: r.CacheSalt}
	if r.MaxTokens > 0 {
		request.Limit = min(request.Limit, r.MaxTokens)
	}
	if request.Adapter, err = m.adapter(r.Adapter); err != nil {
		return nil, err
	}
	if request.Choice, err = m.choice(&r); err != nil {
		return nil, err
	}
	if request.Grammar, err = m.constraint(&r, prompt); err != nil {
		return nil, err
	}
	streams, jobs := make([]*Stream, n), make([]*engine.Job, n)
	for i := range n {
		request.Sample = i
		streams[i] = m.newStream(ctx, &r, request)
		jobs[i] = streams[i].job
	}
	m.engine.Submit(jobs...)
	return streams, nil
}

// choice checks what depends on the model, and shares no memory with the request.
func (m *Model) choice(r *Request) (engine.Choice, error) {
	c := engine.Choice{
		Measures: r.LogProbs, TopLogProbs: r.TopLogProbs, Bias: engine.Offsets(r.Bias), Hook: r.Hook,
		Repetition: r.RepetitionPenalty, Presence: r.PresencePenalty, Frequency: r.FrequencyPenalty,
		Temperature: r.Temperature, TopK: r.TopK, TopP: r.TopP, MinP: r.MinP, Seed: r.Seed, StopIDs: slices.Clone(r.StopIDs),
	}
	if !r.IgnoreEOS {
		c.EndIDs = m.endIDs
	}
	return c, m.checkNamedIDs(r)
}

func (m *Model) checkNamedIDs(r *Request) error {
	check := func(field, what string, ids []int) error {
		if at := slices.IndexFunc(ids, func(id int) bool { return id < 0 || id >= m.vocabulary }); at >= 0 {
			return badField(field, "%s id %d is outside the vocabulary, which is 0 to %d", what, ids[at], m.vocabulary-1)
		}
		return nil
	}
	return cmp.Or(check("StopIDs", "the stop", r.StopIDs), check("Bias", "the bias's", slices.Sorted(maps.Keys(r.Bias))))
}
