//go:build linux && !static

package cuda

import "github.com/weft/weft/internal/device"

func (b *backend) Tuning() device.Tuning {
	// A lane has a multiprocessor to itself. Those of all ranks on a card leave
	// a quarter free, for the products that a late rank has yet to finish.
	sharing, links := ceil(b.config.Ranks, len(b.cards)), 64
	for i := range b.cards {
		links = max(min(links, b.cards[i].Multiprocessors*3/4/sharing), 1)
	}
	return device.Tuning{
		Links:        links,
		StagingBytes: 16 << 20,
		SlotBytes:    min(64*b.config.Ranks, 256) << 10, // a slot is cut into a piece for each rank
		LaneBytes:    4 << 10,
		OneShotBytes: 1 << 20,
	}
}
