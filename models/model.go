package models

import (
	"github.com/weft/weft/internal/embedding"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/tokenizer"
)

// Model is a loaded model. It is safe for concurrent use.
type Model struct {
	engine              *engine.Engine
	context, vocabulary int
	adapters            []string // their names, in order
	endIDs              []int
	defaults            defaults
	tokenizer           func() (*tokenizer.Tokenizer, error)
	recipe              *embedding.Recipe
	constraints         constraints
	notFinite           string // the likely cause of such values, and its remedy
	// Each is nil, or the reason why the model loaded without that ability.
	cannotPredict, cannotEmbed error
}

// Context is the most tokens that a prompt and its continuation can have,
// not counting the last one generated, which the model never reads.
func (m *Model) Context() int { return m.context }

// Vocabulary is the number of token ids.
func (m *Model) Vocabulary() int { return m.vocabulary }

// Tokenizer is the model's tokenizer, or the reason why it has none.
func (m *Model) Tokenizer() (*tokenizer.Tokenizer, error) { return m.tokenizer() }

// Leads reports whether this process supplies the requests. Under a launcher
// only the one with rank 0 does. In the others every request ends at once with
// an empty result, while their ranks serve rank 0's.
func (m *Model) Leads() bool { return m.engine.Leads() }

// Close ends the requests in flight with [mesh.ErrClosed], and frees the model.
// In a process that does not lead, it first waits for the leader's Close, and
// returns the cause if the mesh fails instead.
func (m *Model) Close() error { return m.engine.Close() }
