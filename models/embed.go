package models

import (
	"context"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/embedding"
)

// EmbedRequest is texts to embed.
type EmbedRequest struct {
	Texts []string
	// Prompt goes before each text. Or PromptName names one of the checkpoint's own, such
	// as "query". With neither, its default prompt is used, if it has one.
	Prompt     *string
	PromptName string
}

// Embedding is one text's vector.
type Embedding struct {
	Values []float32
	// Tokens is how many the model read, with the prompt and the begin and end tokens.
	Tokens int
	// Truncated is true if the text had more, and was cut as the checkpoint asks.
	Truncated bool
}

// Embed returns a vector for each text, pooled and normalised as the checkpoint's
// sentence-transformers files ask. Without those it is the last token's hidden state for a
// causal language model, and the mean for any other, and a text that is too long is an error.
//
// A text's vector does not depend on the others that are embedded beside it.
func (m *Model) Embed(ctx context.Context, r EmbedRequest) ([]Embedding, error) {
	if m.cannotEmbed != nil || !m.Leads() {
		return nil, blame(ctx, "Texts", m.cannotEmbed)
	}
	t, err := m.tokenizer()
	if err != nil {
		return nil, blame(ctx, "Texts", err)
	}
	encode, err := m.recipe.Tokenizer(t.WithContext(ctx), r.Prompt, r.PromptName, m.context, m.context+countedExcess)
	if err != nil && r.PromptName != "" {
		return nil, blame(ctx, "PromptName", err)
	} else if err != nil {
		return nil, blame(ctx, "Prompt", err)
	}
	texts := make([]embedding.Text, len(r.Texts))
	for i, text := range r.Texts {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		texts[i], err = encode(text)
		if err := m.checkIDs("it", texts[i].IDs, err); err != nil {
			return nil, blame(ctx, "Texts", fmt.Errorf("text %d: %w", i+1, err))
		}
	}
	rows, err := m.engine.Encode(ctx, texts, m.recipe)
	if err != nil {
		return nil, err
	}
	embeddings := make([]Embedding, len(rows))
	for i, row := range rows {
		if slices.ContainsFunc(row, notFinite) {
			return nil, fmt.Errorf("text %d: its embedding is %w: %s", i+1, ErrNotFinite, m.notFinite)
		}
		embeddings[i] = Embedding{row, len(texts[i].IDs), texts[i].Truncated}
	}
	return embeddings, nil
}

// HiddenStates is what a model's last layer gives for each token, after any final norm.
type HiddenStates struct {
	IDs    []int
	States [][]float32
}

// Hidden returns the last hidden states of an input, which is never cut. Those of a
// [Network] are what it passes to [layers.Batch.Outputs].
func (m *Model) Hidden(ctx context.Context, in Input) (HiddenStates, error) {
	ids, _, err := m.input(ctx, in)
	if err != nil || len(ids) == 0 || !m.Leads() {
		return HiddenStates{}, err
	}
	states, err := m.engine.Encode(ctx, []embedding.Text{{IDs: ids}}, nil)
	if err != nil {
		return HiddenStates{}, err
	}
	return HiddenStates{ids, states}, nil
}
