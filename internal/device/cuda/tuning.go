package cuda

import "github.com/weft/weft/internal/device"

// MaxLinks is the lanes of a rank that has a large card to itself.
const MaxLinks = 64

// Tuning is how a mesh of so many ranks cuts its collectives. The planner asks
// too, on any system.
func Tuning(ranks, links int) device.Tuning {
	return device.Tuning{
		Links:        links,
		StagingBytes: 16 << 20,
		SlotBytes:    min(64*ranks, 256) << 10, // a slot is cut into a piece for each rank
		LaneBytes:    4 << 10,
		OneShotBytes: 1 << 20,
	}
}
