package layers

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/paging"
	"github.com/weft/weft/mesh"
)

// CacheConfig sizes a [Cache].
type CacheConfig struct {
	// Context is the length of the longest sequence, at most 2^24.
	Context int
	// Sequences is how many there can be at once, at most 4,096. The default is 1.
	Sequences int
	// Tokens is the room that they share in each layer, at most 2^28. The default
	// lets every one reach the context.
	Tokens int
	// Initial is how much of that room there is until [Cache.Expand]. The default is all.
	Initial int
	// Rewind is how many tokens before its window a layer keeps, so that a sequence can always
	// be forked or truncated that far back from the longest that it has been.
	Rewind int
}

func (c CacheConfig) checked() paging.Config {
	c.Sequences = cmp.Or(c.Sequences, 1)
	c.Tokens = cmp.Or(c.Tokens, c.Sequences*device.PagesFor(c.Context)*device.PageTokens)
	if c.Context < 1 || c.Context > maxContext || c.Sequences < 1 || c.Sequences > 1<<12 || c.Tokens < c.Context || c.Tokens > 1<<28 {
		core.PanicMisuse("layers.Cache: needs a Context from 1 to 2^24, 1 to 4096 Sequences, and Tokens from the Context to 2^28, not %+v", c)
	}
	if c.Initial = cmp.Or(c.Initial, c.Tokens); c.Initial < 1 || c.Initial > c.Tokens || c.Rewind < 0 || c.Rewind > maxContext {
		core.PanicMisuse("layers.Cache: needs an Initial from 1 to its Tokens, and a Rewind from 0 to 2^24, not %+v", c)
	}
	return paging.Config(c)
}

// Cache is the keys and values of some sequences, for every [Attention] and [Slot]
// that sees its batches. It is fixed pages and a table, so sequences join and
// leave one by one, and share the pages that they have in common. All ranks make the
// same calls on their own caches. Its memory lasts until the mesh closes.
//
// A layer with a window keeps only the pages that a sequence's next token can see, however
// long the batches are. So it takes a sequence's batches in order, and refuses one whose
// past it has already let go.
type Cache struct {
	rank    *core.Rank
	ledger  *paging.Ledger
	pools   []*pool
	slots   map[*Slot]*core.Tensor
	batches int                  // made or filled so far
	ropes   []device.DynamicRope // of its layers, if they depend on the length
}

const maxContext = 1 << 24

// NewCache makes an empty cache. A layer's pages are allocated when it first runs.
func NewCache(r *mesh.Rank, c CacheConfig) *Cache {
	return &Cache{rank: core.Inside(r), ledger: paging.NewLedger(c.checked()), slots: map[*Slot]*core.Tensor{}}
}

// Expand gives the cache room for so many tokens, up to its Tokens, if it has less. Its pages
// move, a layer at a time. So first close every graph that has used it: they cannot be replayed.
func (c *Cache) Expand(tokens int) {
	c.rank.RequireEager("expanding a cache")
	if tokens > c.ledger.Tokens {
		core.PanicMisuse("layers.Cache: cannot expand to %d tokens, as it was made for at most %d", tokens, c.ledger.Tokens)
	}
	c.ledger.Expand(tokens)
	for _, p := range c.pools {
		p.expand()
	}
}

// Windows lists those of the layers that have run so far, each once and in order. 0 is none.
func (c *Cache) Windows() (windows []int) {
	for slot := range c.slots {
		windows = append(windows, slot.window)
	}
	slices.Sort(windows)
	return slices.Compact(windows)
}

// TokenBytes is this rank's memory for one token, in the layers that have run so far.
// A token that has left a layer's window takes none there; see [Cache.Bytes].
func (c *Cache) TokenBytes() int { return c.Bytes(CacheConfig{Context: 1}) / device.PageTokens }

// Bytes is this rank's memory for the keys and values of a new cache of any size, in the
// layers that have run in this one so far.
func (c *Cache) Bytes(of CacheConfig) (bytes int) {
	config := of.checked()
	for slot, pages := range c.slots {
		bytes += pageBytes(pages) * config.Pages(slot.window, config.Initial)
	}
	return bytes
}

func pageBytes(pages *core.Tensor) int { return pages.Bytes() / pages.Shape[0] }

// Room is how many of the cache's Tokens a sequence of some length takes, in whole pages
// of 32. If layers have run, and all have a window, it stops growing at the widest.
func (c *Cache) Room(length int) int { return c.ledger.Room(length) * device.PageTokens }

// Used is how many of them the sequences take now. A page that they share counts once.
func (c *Cache) Used() int { return c.ledger.Used() * device.PageTokens }

// Fits reports whether sequences of these lengths could all be added now.
func (c *Cache) Fits(lengths ...int) bool {
	return !slices.ContainsFunc(lengths, func(n int) bool { return n < 1 || n > c.ledger.Context }) && c.ledger.Fits(lengths...)
}

func (c *Cache) panicFull(length int) {
	core.PanicMisuse("layers.Cache: a sequence of %d tokens does not fit: the context is %d, and there is room for %d more tokens in %d more sequences",
		length, c.ledger.Context, device.PagesFor(c.ledger.Size())*device.PageTokens-c.Used(), c.ledger.FreeRows())
}
