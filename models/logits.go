package models

import (
	"context"
)

// Logits returns tokens × vocabulary logits for the request's prompt: row i
// scores what follows token i. It generates nothing.
func (m *Model) Logits(ctx context.Context, r Request) ([]float32, error) {
	prompt, err := m.promptIDs(&r)
	if err != nil {
		return nil, err
	}
	j := newJob(prompt, 0)
	j.ctx = ctx
	m.engine.submit(j)
	<-j.tokens
	if j.err != nil {
		return nil, j.err
	}
	return j.logits, nil
}
