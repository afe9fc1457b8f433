package models

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/weft/weft/internal/dataset"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/tokenizer"
)

// Input is a finished sequence, in one of four forms. An empty one has no tokens.
type Input struct {
	// Text gains the tokenizer's own begin and end tokens, and never a chat template.
	Text string
	// Messages is a chat, which needs a chat template. Only the assistant's turns count.
	Messages []tokenizer.Message
	// Prompt and Completion are one text, of which only the completion counts.
	Prompt, Completion string
	// IDs are used as they are, and need no tokenizer.
	IDs []int
}

// Scores is how likely a model finds each token of an input. The lists are equally long.
type Scores struct {
	IDs []int
	// LogProbs is the natural logarithm of each id's probability, given those before it.
	// Nothing predicts the first, which has 0 and is never counted.
	LogProbs []float32
	// Counted says which of them the loss is over.
	Counted []bool
	// Top is the likeliest tokens in each place but the first, from [Model.ScoreTop].
	Top [][]Candidate
}

// Loss is the summed negative log-probability of the tokens that count, and their number.
// The exponential of their ratio is the perplexity.
func (s Scores) Loss() (sum float64, tokens int) {
	for i, counted := range s.Counted {
		if counted {
			sum, tokens = sum-float64(s.LogProbs[i]), tokens+1
		}
	}
	return sum, tokens
}

// Score returns the log-probability of each token of an input. It holds the logits of only
// a few tokens at a time, and on the device. Concurrent calls share steps.
func (m *Model) Score(ctx context.Context, in Input) (Scores, error) {
	return m.ScoreTop(ctx, in, 0)
}

// ScoreTop is [Model.Score] with so many of the likeliest tokens in each place.
func (m *Model) ScoreTop(ctx context.Context, in Input, top int) (Scores, error) {
	return m.ScoreAdapted(ctx, in, top, "")
}

// ScoreAdapted is [Model.ScoreTop] under one of [Options.Adapters].
func (m *Model) ScoreAdapted(ctx context.Context, in Input, top int, adapter string) (Scores, error) {
	if err := cmp.Or(blame(ctx, in.field(), m.cannotPredict), checkTop(top)); err != nil {
		return Scores{}, err
	}
	ids, counted, err := m.input(ctx, in)
	if err != nil || len(ids) == 0 || !m.Leads() {
		return Scores{}, err
	}
	logProbs, likeliest := make([]float32, len(ids)), make([][]engine.Candidate, len(ids))
	scoring := engine.Scoring{LogProbs: logProbs[1:], Likeliest: likeliest[1:], Alternatives: top}
	if err := m.read(ctx, adapter, engine.Request{Prompt: ids, Scoring: scoring}); err != nil {
		return Scores{}, err
	}
	if at := slices.IndexFunc(logProbs, notFinite); at >= 0 {
		return Scores{}, engine.NotFinite(at, m.notFinite)
	}
	scores := Scores{IDs: ids, LogProbs: logProbs, Counted: counted}
	if top > 0 {
		for _, own := range likeliest {
			scores.Top = append(scores.Top, candidates(own))
		}
	}
	return scores, nil
}

// field is the one that is set.
func (in *Input) field() string {
	switch {
	case len(in.IDs) > 0:
		return "IDs"
	case len(in.Messages) > 0:
		return "Messages"
	case in.Text == "" && in.Prompt+in.Completion != "":
		return "Prompt"
	}
	return "Text"
}

func notFinite(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }

// input encodes and checks one.
func (m *Model) input(ctx context.Context, in Input) (ids []int, counted []bool, err error) {
	ids, counted, err = dataset.Row(in).Encode(func() (*tokenizer.Tokenizer, error) {
		t, err := m.tokenizer()
		if err != nil {
			return nil, err
		}
		return t.WithContext(ctx), nil
	}, m.context+countedExcess)
	if len(ids) > 0 || err != nil {
		err = m.checkIDs("the input", ids, err)
	}
	return ids, counted, blame(ctx, in.field(), err)
}
