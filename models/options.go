package models

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft/ccl"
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
	// CacheTokens is the KV cache that they share. A request waits until there
	// is room for all that it may generate. The default is room for MaxBatch
	// whole contexts, up to 32,768 tokens but at least one context.
	CacheTokens int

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
	maxBatch      = 4096 // what a layers.Cache holds
)

func (o Options) check() error {
	switch {
	case o.Context < 0 || o.MaxBatch < 0 || o.CacheTokens < 0:
		return errors.New("the context, the batch size and the cache size must not be negative")
	case o.MaxBatch > maxBatch:
		return fmt.Errorf("a batch has at most %d requests, not %d", maxBatch, o.MaxBatch)
	}
	return nil
}

// cache sizes the KV cache of a model whose context is at most limit.
func (o Options) cache(limit int) (layers.CacheConfig, error) {
	c := layers.CacheConfig{Context: cmp.Or(o.Context, min(limit, defaultTokens)), Sequences: cmp.Or(o.MaxBatch, 32)}
	// Left at 0, it is every context rounded up to whole pages.
	if c.Tokens = o.CacheTokens; c.Tokens == 0 && c.Context*c.Sequences > defaultTokens {
		c.Tokens = max(c.Context, defaultTokens)
	}
	switch {
	case limit < 1:
		return c, fmt.Errorf("config.json gives the model a context of %d tokens", limit)
	case c.Context > limit:
		return c, fmt.Errorf("a context of %d tokens was asked for, but the model's is %d", c.Context, limit)
	case c.Tokens != 0 && c.Tokens < c.Context:
		return c, fmt.Errorf("a cache of %d tokens cannot hold a context of %d", c.Tokens, c.Context)
	}
	return c, nil
}
