package core

import "github.com/weft/weft/internal/device"

// Pools is the semaphore pool of each axis.
type Pools [NumAxes]device.Pool

// LayPools places the pools of a mesh of rows and columns at the start of the
// symmetric heap. A group of one rank never meets, so its pool takes no room.
func LayPools(shape []int, t device.Tuning) (p Pools, bytes int) {
	for axis, members := range [...]int{shape[0], shape[1], shape[0] * shape[1]} {
		p[axis] = device.Pool{Offset: bytes, Members: members, Links: t.Links, StagingBytes: t.StagingBytes}
		if members > 1 {
			bytes += aligned(p[axis].Bytes())
		}
	}
	return p, bytes
}
