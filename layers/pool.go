package layers

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/paging"
)

// A pool is the memory of a [paging.Pool]. Its layers share a table, and each has pages of its own.
type pool struct {
	*paging.Pool
	table *core.Tensor
	slots []*Slot
	cache *Cache
}

// pool is that of the layers with a window.
func (c *Cache) pool(op string, window int) *pool {
	counted := c.ledger.Pool(window, func() paging.Memory {
		return &pool{cache: c, table: c.rank.NewSparse(core.Spec{Type: dtype.I32, Shape: []int{c.ledger.Sequences, device.PagesFor(c.ledger.Context)}})}
	})
	if counted == nil {
		core.PanicMisuse("%s: the sequences took only the room that the windows of earlier layers need, and do not fit this one's: run every layer before filling the cache", op)
	}
	p := counted.Memory.(*pool)
	p.Pool = counted
	return p
}

// List implements [paging.Memory].
func (p *pool) List(row int32, first int, pages []int32) {
	p.table.Upload(dtype.I32.Bytes(int(row)*p.table.Shape[1]+first), core.Bytes(pages))
}

// Copy implements [paging.Memory].
func (p *pool) Copy(dst, src int32) {
	pair := array{host: []int32{dst, src}}
	pair.upload(p.cache.rank)
	defer pair.tensor.Free()
	for _, slot := range p.slots {
		pages := p.cache.slots[slot]
		core.Apply("layers.Cache", pageCopy{}, pages, pages, pair.tensor)
	}
}

// storage is a slot's pages.
func (p *pool) storage(op string, slot *Slot, want core.Spec) *core.Tensor {
	c := p.cache
	pages := c.slots[slot]
	if pages == nil {
		pages = c.rank.NewSparse(want)
		c.slots[slot], p.slots = pages, append(p.slots, slot)
		if !slices.Contains(c.pools, p) {
			c.pools = append(c.pools, p)
		}
	}
	switch {
	case pages.Type != want.Type:
		core.PanicMisuse("%s: the cache holds %v, but the activations are now %v", op, pages.Type, want.Type)
	case !pages.Equal(&want):
		core.PanicMisuse("%s: the slot holds %d heads (%v), and is now given %d (%v): give each layer a slot of its own", op, pages.Shape[1], &pages.Layout, want.Shape[1], &want.Layout)
	}
	c.rank.EachRun(func() {
		if c.slots[slot] != pages {
			core.PanicMisuse("%s: the cache has expanded since this was captured: close the graph before Cache.Expand, and capture it again", op)
		}
	})
	return pages
}

// expand moves its layers to memory for the pages that it now has, one layer at a time.
func (p *pool) expand() {
	c, pairs := p.cache, array{}
	for page := range p.Touched() {
		pairs.add(page)
		pairs.add(page)
	}
	pairs.upload(c.rank)
	defer pairs.tensor.Free()
	for _, slot := range p.slots {
		if old := c.slots[slot]; old.Shape[0] < p.Pages {
			c.slots[slot] = c.rank.NewSparse(old.Like(core.Resized(old.Shape, 0, p.Pages), old.Layout))
			core.Apply("layers.Cache.Expand", pageCopy{}, old, c.slots[slot], pairs.tensor)
			old.Free()
		}
	}
}
