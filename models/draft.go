package models

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/internal/process"
	"github.com/weft/weft/mesh"
)

// vocabularyPadding is how far apart the vocabularies of models with one tokenizer can be.
const vocabularyPadding = 1024

// openDraft opens and checks the model that is to draft for a network.
func (m *Model) openDraft(ctx context.Context, loading *process.Loading, ranks *mesh.Mesh, target Network, opt Options) (_ *checkpoint.Checkpoint, err error) {
	if _, headless := target.(engine.Headless); headless || m.cannotPredict != nil {
		return nil, errors.New("it has no use, as the model does not generate text")
	}
	dir, err := fetch(loading, opt.DraftModel, hub.Options{SkipWeights: opt.RandomWeights, Accept: hasFamily, Progress: opt.Progress})
	if err != nil {
		return nil, err
	}
	ckpt, err := checkpoint.Open(dir, checkpoint.Options{RandomWeights: opt.RandomWeights})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			ckpt.Close()
		}
	}()
	if err := compareHosts(ctx, ranks, dir, ckpt, opt); err != nil {
		return nil, err
	}
	draft, err := dryRun(ctx, ckpt, adapters{}, opt)
	if err != nil {
		return nil, err
	}
	switch _, headless := draft.(engine.Headless); {
	case headless:
		return nil, ErrEncoder
	case draft.Context() < 1:
		return nil, fmt.Errorf("config.json gives it a context of %d tokens", draft.Context())
	case max(draft.Vocabulary()-target.Vocabulary(), target.Vocabulary()-draft.Vocabulary()) > vocabularyPadding:
		return nil, fmt.Errorf("it has %d token ids and the model has %d, but they need the same tokenizer", draft.Vocabulary(), target.Vocabulary())
	}
	return ckpt, nil
}
