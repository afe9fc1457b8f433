package cpu

import "github.com/weft/weft/internal/device"

// maxLinks bounds the lanes of a collective, however many threads a rank has.
const maxLinks = 128

func (b *backend) Tuning() device.Tuning { return Tuning(b.config.Threads) }

// Tuning is how ranks of so many threads cut their collectives.
func Tuning(threads int) device.Tuning {
	return device.Tuning{
		Links:        min(threads, maxLinks),
		StagingBytes: 8 << 20,
		SlotBytes:    128 << 10,
		LaneBytes:    64 << 10,
		OneShotBytes: 16 << 10,
	}
}
