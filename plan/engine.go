package plan

import (
	"context"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tensor"
)

// engine takes one rank through the steps that package models would.
type engine struct {
	*workload
	solo    *solo
	network models.Network
	cache   *layers.Cache
}

func (e *engine) forward(batch *layers.Batch) {
	scope := tensor.Enter(e.solo.rank)
	defer scope.Exit()
	tensor.ArgMax(ccl.Redistribute(e.network.Forward(batch)))
}

func (e *engine) record(replays bool, f func()) *pass {
	p := e.solo.record(replays, f)
	if host := e.Profile.Overhead.Step; host > 0 {
		p.add(item{cost: cost{name: "host", seconds: host, overhead: host}})
	}
	return p
}

// readPrompts packs the prompts into chunks, and runs each shape of chunk once.
func (e *engine) readPrompts(ctx context.Context) {
	type shape struct{ tokens, outputs int }
	passes, chunk := map[shape]*pass{}, core.PromptChunk(e.Profile.accelerator())
	for fed, total := 0, e.Batch*e.PromptTokens; fed < total && ctx.Err() == nil; {
		var runs []run
		var s shape
		for ; s.tokens < chunk && fed < total; fed += runs[len(runs)-1].tokens {
			r := run{sequences: 1, past: fed % e.PromptTokens}
			r.tokens = min(e.PromptTokens-r.past, chunk-s.tokens)
			runs, s = append(runs, r), shape{s.tokens + r.tokens, s.outputs + e.outputs(r)}
		}
		if passes[s] == nil {
			passes[s] = e.record(false, func() { e.readChunk(runs) })
		}
		e.solo.prefill.add(e.Profile, step{passes[s], runs})
	}
}

// outputs is 1 for a run that ends its prompt.
func (e *engine) outputs(r run) int { return (r.past + r.tokens) / e.PromptTokens }

func (e *engine) readChunk(runs []run) {
	scope := tensor.Enter(e.solo.rank)
	defer scope.Exit()
	entries := make([]layers.Entry, len(runs))
	for i, r := range runs {
		entries[i] = layers.Entry{Sequence: e.cache.Add(r.tokens), IDs: make([]int, r.tokens), Outputs: e.outputs(r)}
		defer entries[i].Sequence.Free()
	}
	e.forward(e.cache.Batch(entries...))
}

// generate prices one step even for an output of one token, which needs none.
func (e *engine) generate(ctx context.Context) {
	batch := e.cache.DecodeBatch(core.DecodeRows(e.Batch))
	p := e.record(true, tensor.Capture(e.solo.rank, func() { e.forward(batch) }).Replay)
	for i := 0; i < max(e.MaxTokens-1, 1) && ctx.Err() == nil; i++ {
		e.solo.decode.add(e.Profile, step{p, []run{{e.Batch, e.PromptTokens + i, 1}}})
	}
}
