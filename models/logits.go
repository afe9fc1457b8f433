package models

import (
	"context"
	"fmt"

	"github.com/weft/weft/internal/device/cpu"
	"github.com/weft/weft/internal/engine"
)

// Logits returns tokens × vocabulary logits for the request's prompt: row i
// scores what follows token i. It generates nothing, and needs little
// memory besides the result and the prompt's KV cache. [Model.Score] needs far less.
func (m *Model) Logits(ctx context.Context, r Request) ([]float32, error) {
	prompt, err := m.prompt(ctx, &r)
	if err != nil || !m.Leads() {
		return nil, err
	}
	logits, err := cpu.MakeFloats(len(prompt) * m.vocabulary)
	if err != nil {
		return nil, fmt.Errorf("no room for the logits of %d tokens: %w", len(prompt), err)
	}
	if err := m.read(ctx, r.Adapter, engine.Request{Prompt: prompt, Scoring: engine.Scoring{Logits: logits}}); err != nil {
		return nil, err
	}
	return logits, nil
}

// read waits for a request that generates nothing.
func (m *Model) read(ctx context.Context, adapter string, r engine.Request) (err error) {
	if r.Adapter, err = m.adapter(adapter); err != nil {
		return err
	}
	r.Vocabulary = m.vocabulary
	j := engine.NewJob(ctx, r)
	m.engine.Submit(j)
	return j.Wait()
}
