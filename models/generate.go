package models

import (
	"context"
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
	request.Choice = engine.Choice{Temperature: r.Temperature, TopP: r.TopP, TopK: r.TopK, Seed: r.Seed, StopIDs: slices.Clone(r.StopIDs)}
	if !r.IgnoreEOS {
		request.EndIDs = m.endIDs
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
