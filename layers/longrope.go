package layers

import (
	"slices"

	"github.com/weft/weft/internal/device"
)

// Prompt is the [Entry.Prompt] of a sequence that has grown from a prompt to some length, for
// the layers that have run so far. It changes only when the sequence outgrows a longrope's
// original context. The keys that were stored are then stale: free it, and read it all again.
func (c *Cache) Prompt(prompt, length int) int {
	for _, r := range c.ropes {
		if r.Long && length > r.Context {
			prompt = max(prompt, r.Context+1)
		}
	}
	return prompt
}

// Rotation is equal for those values of [Entry.Prompt] under which the layers that have run so
// far rotate every position alike. Only then can one sequence be a [Sequence.Fork] of another.
func (c *Cache) Rotation(prompt int) (rotation int) {
	for _, r := range c.ropes {
		switch {
		case prompt <= r.Context:
		case r.Long:
			rotation = max(rotation, r.Context+1)
		default:
			return prompt
		}
	}
	return rotation
}

// noteRope tells the batch's cache, if it has one, of a rope that turns its keys.
func (b *Batch) noteRope(r device.DynamicRope) {
	if c := b.cache; c != nil && r.Context != 0 && !slices.Contains(c.ropes, r) {
		c.ropes = append(c.ropes, r)
	}
}
