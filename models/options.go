package models

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
)

// Options adjusts [Load]. The zero Options runs in float32 on the CPU's cores.
type Options struct {
	Mesh mesh.Config
	// Precision's activations default to float32 on a CPU, and on a GPU to the
	// checkpoint's type. Unless they are quantised, weights stay in the type that
	// they are stored in.
	Precision   layers.Precision
	Collectives ccl.Defaults

	// Context limits a prompt and its continuation together; see [Model.Context].
	// The default is the model's own limit, or 32,768 tokens if that is less.
	Context int
	// MaxBatch is how many requests run at once; more wait. The default is 32,
	// and the most is 4,096.
	MaxBatch int
	// CacheTokens is the most that the KV cache, which they share, grows to. When it is full, prefixes
	// that no request is using are evicted. Then the newest request gives up its part, and is resumed
	// later. A layer with a sliding window holds little more than that of each request.
	//
	// The default is room for all that Context and MaxBatch allow, as far as half of the memory
	// that the weights leave, or all of it if both are set. It is at least one context.
	CacheTokens int
	// NoPrefixCache has every request read its whole prompt, and frees its pages when it ends.
	// Otherwise it reuses those of any earlier one that began with the same tokens.
	NoPrefixCache bool
	// PromptChunk is how many tokens of prompts a step reads, at most 65,536. The default is
	// 2,048 on a GPU. On a CPU it is 512, but from 32 up while requests are decoding.
	PromptChunk int

	// PromptLookup speculates that a request will go on as it did after the same tokens
	// earlier in its text. DraftModel, which is named as for [Load], has a smaller model with the
	// same tokenizer guess, wherever lookup does not. Neither changes a token.
	PromptLookup bool
	DraftModel   string
	// DraftTokens is the most that either guesses at once, up to 16. The default is 7.
	DraftTokens int

	// Adapter is a PEFT adapter, named as for [Load], that applies to every request. MergeAdapter
	// adds it to the weights as they load: that costs no time in a step, but rounds it to their type.
	Adapter      string
	MergeAdapter bool
	// Adapters are up to 64 others, by the names that [Request.Adapter] chooses from. Requests share steps
	// whichever they choose, and every decode step then pays for all of them.
	Adapters map[string]string

	// ChatTemplate, if set, is the Jinja source of a chat template to use in place of the checkpoint's.
	ChatTemplate string

	// RandomWeights needs only config.json. It is for measuring speed.
	RandomWeights bool
	// Trace, if set, is given the mesh's trace by [Model.Close], in the process that
	// leads; see [mesh.Mesh.WriteTrace]. Set it in every process or in none.
	Trace io.Writer
	// Progress, if set, follows each download. A total of −1 is not yet known.
	Progress func(file string, done, total int64)
}

const (
	defaultTokens = 32768
	maxBatch      = 4096 // these two are a layers.Cache's
	maxTokens     = 1 << 28
	maxChunk      = 1 << 16
	defaultDrafts = 7
	maxAdapters   = 64
)

func (o Options) check() error {
	switch {
	case o.Context < 0 || o.MaxBatch < 0 || o.CacheTokens < 0:
		return errors.New("the context, the batch size and the cache size must not be negative")
	case o.MaxBatch > maxBatch:
		return fmt.Errorf("a batch has at most %d requests, not %d", maxBatch, o.MaxBatch)
	case o.CacheTokens > maxTokens:
		return fmt.Errorf("a cache has at most 2^28 tokens, not %d", o.CacheTokens)
	case o.PromptChunk < 0 || o.PromptChunk > maxChunk:
		return fmt.Errorf("a prompt chunk has from 1 to %d tokens, not %d", maxChunk, o.PromptChunk)
	case o.DraftTokens < 0 || o.DraftTokens > engine.MaxDrafts:
		return fmt.Errorf("a draft has from 1 to %d tokens, not %d", engine.MaxDrafts, o.DraftTokens)
	case o.DraftTokens > 0 && !o.speculates():
		return errors.New("a number of draft tokens needs prompt lookup or a draft model")
	case len(o.Adapters) > maxAdapters:
		return fmt.Errorf("a model takes at most %d adapters, not %d", maxAdapters, len(o.Adapters))
	case len(o.Mesh.Shape) > 2:
		return fmt.Errorf("mesh %v: a model is split over one or two axes; for replicas, call models.NewNetwork on each rank's mesh.Rank.Sub", o.Mesh.Shape)
	}
	return nil
}

func (o Options) speculates() bool { return o.PromptLookup || o.DraftModel != "" }

func (o Options) accelerator() bool { return o.Mesh.Device == mesh.CUDA }

// scheduling is the engine's config, but for its cache.
func (o Options) scheduling() engine.Config {
	c := engine.Config{
		Accelerator: o.accelerator(), NotFinite: o.notFinite(),
		NoPrefixCache: o.NoPrefixCache, PromptChunk: o.PromptChunk, PromptLookup: o.PromptLookup,
	}
	if o.speculates() {
		c.Drafts = cmp.Or(o.DraftTokens, defaultDrafts)
	}
	return c
}

// memoryShare is how much of the free memory a cache may grow to by default. Half leaves
// as much again for another model.
func (o Options) memoryShare() float64 {
	if o.Context > 0 && o.MaxBatch > 0 {
		return 1
	}
	return 0.5
}

// cache is the largest KV cache, whatever the memory, of a model whose context is at most limit.
func (o Options) cache(limit int) (layers.CacheConfig, error) {
	c := layers.CacheConfig{Context: cmp.Or(o.Context, min(limit, defaultTokens)), Sequences: cmp.Or(o.MaxBatch, 32), Rewind: engine.Rewind}
	c.Tokens = cmp.Or(o.CacheTokens, min(c.Sequences*device.PagesFor(c.Context)*device.PageTokens, maxTokens))
	c.Initial = min(c.Tokens, engine.InitialTokens(o.accelerator()))
	switch {
	case limit < 1:
		return c, fmt.Errorf("config.json gives the model a context of %d tokens", limit)
	case c.Context > limit:
		return c, fmt.Errorf("a context of %d tokens was asked for, but the model's is %d", c.Context, limit)
	case c.Tokens < c.Context:
		return c, fmt.Errorf("a cache of %d tokens cannot hold a context of %d", c.Tokens, c.Context)
	}
	return c, nil
}

// notFinite is the likeliest reason for logits that are not finite, and its remedy.
func (o Options) notFinite() string {
	const damage = "the checkpoint may hold a weight that is NaN or infinite, so check it or download it again"
	switch {
	case o.Precision.Activations == dtype.F16:
		return "f16 activations overflow past 65,504, so use bf16 or f32 (--dtype); failing that, " + damage
	case o.Collectives.Wire == ccl.F16 && o.Precision.Activations != dtype.BF16:
		return "the f16 wire format overflows past 65,504, so use bf16 or plain (--wire); failing that, " + damage
	}
	return damage
}
