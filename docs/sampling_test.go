package docs_test

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft/models"
)

var _ = func(ctx context.Context, m *models.Model) error {
	r, err := m.Defaults() // the checkpoint's own sampling
	if err != nil {
		return err
	}
	r.Prompt, r.MaxTokens = "Name a kind of cloth.", 20
	r.Temperature, r.MinP, r.Seed = 0.8, 0.05, 1
	streams, err := m.Samples(ctx, r, 3)
	if err != nil {
		return err
	}
	for _, stream := range streams {
		result, err := stream.Result()
		if err != nil {
			return err
		}
		fmt.Println(result.Text)
	}
	return nil
}

var _ = func(ctx context.Context, m *models.Model) error {
	stream, err := m.Generate(ctx, models.Request{Prompt: "Is silk a plant?", MaxTokens: 1, LogProbs: true, TopLogProbs: 5})
	if err != nil {
		return err
	}
	for token := range stream.Tokens() {
		for _, c := range token.Likelihood.Top {
			fmt.Println(c.ID, math.Exp(float64(c.LogProb)))
		}
	}
	return nil
}

var _ = func(r *models.Request) {
	r.Hook = func(ids []int, logits []float32) {
		logits[ids[len(ids)-1]] = float32(math.Inf(-1))
	}
}

var _ = func(err error) {
	if bad, ok := errors.AsType[*models.RequestError](err); ok {
		fmt.Println(bad.Field, errors.Is(err, models.ErrTooLong))
	}
}
