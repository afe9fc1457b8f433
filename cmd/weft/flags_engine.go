package main

import (
	"github.com/spf13/cobra"

	"github.com/weft/weft/models"
)

// draftFlags is speculative decoding. [models.Load] checks them, before it opens anything.
type draftFlags struct {
	promptLookup bool
	draftModel   string
	draftTokens  int
}

func (f *draftFlags) register(c *cobra.Command) {
	flags := c.Flags()
	flags.BoolVar(&f.promptLookup, "prompt-lookup", false, "speculate that the reply repeats earlier text; changes no token")
	flags.StringVar(&f.draftModel, "draft-model", "", "speculate by a smaller model with the same tokenizer; changes no token")
	flags.IntVar(&f.draftTokens, "draft-tokens", 0, "the most tokens to speculate at once, up to 16 (default 7)")
}

func (f *draftFlags) apply(opt *models.Options) {
	opt.PromptLookup, opt.DraftModel, opt.DraftTokens = f.promptLookup, f.draftModel, f.draftTokens
}

// engineFlags is how a model shares itself among many requests.
type engineFlags struct {
	draftFlags
	context, maxBatch, cacheTokens, promptChunk int
	noPrefixCache                               bool
}

func (f *engineFlags) register(c *cobra.Command) {
	f.draftFlags.register(c)
	flags := c.Flags()
	flags.IntVar(&f.context, "context", 0, "the most tokens in prompt and continuation (default: the model's, up to 32768)")
	flags.IntVar(&f.maxBatch, "max-batch", 0, "requests that run at once (default 32)")
	flags.IntVar(&f.cacheTokens, "cache-tokens", 0, "the most tokens that the KV cache grows to (default: by the free memory)")
	flags.IntVar(&f.promptChunk, "prompt-chunk", 0, "prompt tokens in a step (default: by the device, and fewer beside decoding)")
	flags.BoolVar(&f.noPrefixCache, "no-prefix-cache", false, "read every prompt whole, and keep nothing of a request that has ended")
}

func (f *engineFlags) apply(opt *models.Options) {
	f.draftFlags.apply(opt)
	opt.Context, opt.MaxBatch, opt.CacheTokens = f.context, f.maxBatch, f.cacheTokens
	opt.PromptChunk, opt.NoPrefixCache = f.promptChunk, f.noPrefixCache
}
