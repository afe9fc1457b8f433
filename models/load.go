package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/embedding"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/internal/process"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tokenizer"
)

// Load opens a mesh and loads a model onto it. The name is a folder, a GGUF file, or a
// Hugging Face name such as "openai-community/gpt2" or "org/name-GGUF:Q4_K_M", with an
// optional "@revision". Downloads go to the Hugging Face cache, and honour HF_HOME,
// HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE. The context covers loading only.
//
// A name that holds a PEFT adapter loads it over the base model that it names.
func Load(ctx context.Context, name string, opt Options) (_ *Model, err error) {
	if err := opt.check(); err != nil {
		return nil, err
	}
	opt.Mesh.Trace = opt.Trace != nil
	// The mesh and its settings come first: a missing GPU should not cost a download.
	ranks, err := mesh.Open(ctx, opt.Mesh)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			// Other hosts may have found nothing wrong, and learn the cause this way.
			_ = ranks.Do(ctx, func(*mesh.Rank) error { return err })
			err = errors.Join(err, ranks.Close())
		}
	}()
	ctx, loading := process.BeginLoading(ctx)
	defer loading.End()
	if err := ranks.Do(ctx, func(r *mesh.Rank) error { ccl.SetDefaults(r, opt.Collectives); return nil }); err != nil {
		return nil, err
	}
	m := &Model{notFinite: opt.notFinite()}
	from, err := m.fetchSources(loading, name, opt)
	if err != nil {
		return nil, err
	}
	dir, how := from.weights, checkpoint.Options{RandomWeights: opt.RandomWeights, IgnoreAdapter: from.beside}
	m.tokenizer = sync.OnceValues(func() (*tokenizer.Tokenizer, error) { return loadChatTokenizer(from.tokenizer, opt.ChatTemplate) })
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { _, _ = m.tokenizer() }) // its error waits for whoever needs text

	ckpt, err := checkpoint.Open(dir, how)
	if err != nil {
		return nil, err
	}
	defer ckpt.Close()
	if m.endIDs, err = readEndIDs(ckpt); err != nil {
		return nil, err
	}
	m.defaults = readDefaults(ckpt)
	if err := compareHosts(ctx, ranks, dir, ckpt, opt); err != nil {
		return nil, err
	}
	if err := from.compareHosts(ctx, ranks); err != nil {
		return nil, err
	}
	m.recipe, err = embedding.Read(dir, ckpt)
	m.cannotEmbed = cmp.Or(m.cannotEmbed, err)
	network, err := dryRun(ctx, ckpt, from.adapters, opt)
	if err != nil && m.recipe.Stated {
		// A decoder that is made for embeddings may have been saved without its head.
		how.Tied = true
		if tied, again := checkpoint.Open(dir, how); again == nil {
			defer tied.Close()
			if network, again = dryRun(ctx, tied, from.adapters, opt); again == nil {
				ckpt, m.cannotPredict, err = tied, errNoHead, nil
			}
		}
	}
	if err != nil {
		return nil, err
	}
	var draft *checkpoint.Checkpoint
	if opt.DraftModel != "" {
		if draft, err = m.openDraft(ctx, loading, ranks, network, opt); err != nil {
			return nil, fmt.Errorf("the draft model: %w", err)
		}
		defer draft.Close()
	}
	if err := m.start(ctx, ranks, ckpt, draft, from.adapters, network, opt); err != nil {
		return nil, err
	}
	// Many a tuned model names the token that ends its turn only in its tokenizer.
	if t, err := m.tokenizer(); err == nil {
		if id, ok := t.EOS(); ok {
			m.endIDs = append(m.endIDs, id)
		}
	}
	return m, nil
}

var errNoHead = errors.New("the model was saved without its head, so it gives embeddings and hidden states, but cannot generate or score text")

// mayLack is told of a file that the hub could not be asked for. No embedding is made on a guess.
func (m *Model) mayLack(file string) {
	if file == hub.ModulesFile || file == hub.PromptsFile || file == hub.TransformerFiles[0] {
		m.cannotEmbed = fmt.Errorf("the cache does not say whether the model has a %s, which would change its embeddings: load it once with the hub in reach", file)
	}
}

// start loads the network that a dry run built onto every rank, with any draft model's, and has
// the engine serve it.
func (m *Model) start(ctx context.Context, ranks *mesh.Mesh, ckpt, draft *checkpoint.Checkpoint, added adapters, dry Network, opt Options) error {
	_, headless := dry.(engine.Headless)
	if headless {
		m.cannotPredict, opt.MaxBatch, opt.CacheTokens = ErrEncoder, 1, 0 // it has no cache to find room for
	}
	cache, err := opt.cache(dry.Context())
	if err != nil {
		return err
	}
	least := cache.Context
	if opt.CacheTokens > 0 || cache.Sequences == 1 {
		least = cache.Tokens
	}
	config := opt.scheduling()
	workers, first := make([]*engine.Worker, ranks.Size()), ranks.LocalRanks()[0]
	err = ranks.Do(ctx, func(r *mesh.Rank) error {
		w, err := newWorker(r, ckpt, added, cache, opt)
		if err == nil && draft != nil {
			w.Draft, err = newWorker(r, draft, adapters{}, cache, opt)
		}
		if err != nil {
			return err
		}
		workers[r.Index(mesh.All)] = w
		tokens, err := w.CacheRoom(least, cache.Tokens, opt.memoryShare())
		if r.Index(mesh.All) == first {
			config.Cache = cache
			config.Cache.Tokens, config.Cache.Initial = tokens, min(cache.Initial, tokens)
		}
		return err
	})
	if err == nil {
		m.context, m.vocabulary = cache.Context, dry.Vocabulary()
		m.engine = engine.Start(ranks, workers, config, opt.Trace)
	}
	return err
}

// newWorker loads a rank's part of a checkpoint. A draft model may have less context than the cache.
func newWorker(r *mesh.Rank, ckpt *checkpoint.Checkpoint, added adapters, cache layers.CacheConfig, opt Options) (*engine.Worker, error) {
	if opt.accelerator() {
		opt.Precision.Activations = cmp.Or(opt.Precision.Activations, ckpt.Type())
	}
	network, err := build(r, ckpt, opt.Precision)
	if err != nil {
		return nil, err
	}
	if network, err = added.add(r, network); err != nil {
		return nil, err
	}
	cache.Context = min(cache.Context, network.Context())
	return engine.NewWorker(r, network, cache), nil
}

// dryRun builds the network where nothing is allocated or copied. A config that does not
// fit the files then fails at once, and as the checkpoint's fault, where on the mesh it
// would be the quickest rank's.
func dryRun(ctx context.Context, ckpt *checkpoint.Checkpoint, added adapters, opt Options) (Network, error) {
	var network Network
	err := mesh.Run(ctx, mesh.Config{Device: mesh.Meta, Private: true}, func(r *mesh.Rank) (err error) {
		if network, err = build(r, ckpt, opt.Precision); err != nil {
			return err
		}
		network, err = added.add(r, network)
		return err
	})
	switch {
	case err == nil:
		return network, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, cmp.Or(errors.Unwrap(err), err) // without the rank's number
}
