package plan

import (
	"context"
	"math"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tensor"
)

// generation prices, on one rank, the steps of a greedy batch.
type generation struct {
	*workload
	solo    *solo
	network models.Network
	cache   *layers.Cache
}

func (g *generation) forward(batch *layers.Batch, sampler *engine.Sampler) {
	scope := tensor.Enter(g.solo.rank)
	defer scope.Exit()
	sampler.Draw(g.network.Forward(batch))
}

// A reading is a step of prefill.
type reading struct {
	runs                  []run
	tokens, outputs, past int // of them all
}

// A readingKind is equal for steps that one pass can stand for. Attention is priced apart, but
// staging a window and expanding latents also grow with the past, so that differs by under a fifth.
type readingKind struct{ runs, tokens, outputs, past int }

func (r *reading) kind() readingKind {
	return readingKind{len(r.runs), r.tokens, r.outputs, int(4 * math.Log2(1+float64(r.past)/float64(r.tokens)))}
}

// schedule has the engine's scheduler take every request to its first token.
func (g *generation) schedule(ctx context.Context) (readings []*reading) {
	tokens := g.Batch * (g.PromptTokens + device.PageTokens)
	scheduler := engine.NewScheduler(engine.Config{
		Cache:  layers.CacheConfig{Context: g.PromptTokens, Sequences: g.Batch, Tokens: tokens, Initial: tokens},
		Layers: g.cache, Accelerator: g.Profile.accelerator(), NoPrefixCache: true,
	}, nil)
	prompt, drawn := make([]int, g.PromptTokens), make([]engine.Drawn, g.Batch)
	for range g.Batch {
		scheduler.Add(engine.NewJob(ctx, engine.Request{Prompt: prompt, Limit: 1}))
	}
	for next := scheduler.Plan(); next != nil && len(next.Feeds) > 0; next = scheduler.Plan() {
		r := &reading{}
		for _, f := range next.Feeds {
			r.runs = append(r.runs, run{1, f.Past, len(f.IDs)})
			r.tokens, r.outputs, r.past = r.tokens+len(f.IDs), r.outputs+f.Outputs, r.past+f.Past
		}
		readings = append(readings, r)
		scheduler.Deliver(drawn)
	}
	return readings
}

// readPrompts runs one step of each kind: that with the most past, which takes the most memory.
func (g *generation) readPrompts(ctx context.Context) {
	readings, longest, passes := g.schedule(ctx), map[readingKind]*reading{}, map[readingKind]*pass{}
	for _, r := range readings {
		if other := longest[r.kind()]; other == nil || r.past > other.past {
			longest[r.kind()] = r
		}
	}
	for _, r := range readings {
		kind := r.kind()
		if ctx.Err() != nil {
			return
		} else if passes[kind] == nil {
			passes[kind] = g.read(longest[kind])
		}
		g.solo.prefill.add(g.Profile, step{passes[kind], r.runs})
	}
}

func (g *generation) read(r *reading) *pass {
	scope := tensor.Enter(g.solo.rank)
	defer scope.Exit()
	entries, ids := make([]layers.Entry, len(r.runs)), make([]int, engine.PromptChunk(g.Profile.accelerator()))
	for i, run := range r.runs {
		s := g.cache.Add(run.past + run.tokens)
		defer s.Free()
		for s.Len() < run.past {
			g.cache.Batch(layers.Entry{Sequence: s, IDs: ids[:min(len(ids), run.past-s.Len())]})
			scope.Sweep()
		}
		if entries[i] = (layers.Entry{Sequence: s, IDs: ids[:run.tokens]}); i < r.outputs {
			entries[i].Outputs = 1
		}
	}
	p := g.solo.recordStep(false, func() { g.forward(g.cache.Batch(entries...), engine.NewSampler(g.solo.rank, r.outputs, false)) })
	p.recorded = r.runs
	return p
}

// decode prices one step even for an output of one token, which needs none.
func (g *generation) decode(ctx context.Context) {
	rows := engine.DecodeRows(g.Batch)
	batch, sampler := g.cache.DecodeBatch(rows), engine.NewSampler(g.solo.rank, rows, false)
	p := g.solo.recordStep(true, tensor.Capture(g.solo.rank, func() { g.forward(batch, sampler) }).Replay)
	for i := 0; i < max(g.MaxTokens-1, 1) && ctx.Err() == nil; i++ {
		g.solo.decode.add(g.Profile, step{p, []run{{g.Batch, g.PromptTokens + i, 1}}})
	}
}
