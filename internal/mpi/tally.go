//go:build linux && !static

package mpi

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/weft/weft/internal/device"
)

// Tally is how many collectives each rank had begun across hosts, along each axis,
// when it last returned from its function. The news that a rank has returned can
// overtake its greeting, so only this shows that none will come.
type Tally [device.MaxRanks][axes]atomic.Uint64

// Of encodes a rank's counts.
func (t *Tally) Of(rank int) (data []byte) {
	for axis := range axes {
		data = binary.LittleEndian.AppendUint64(data, t[rank][axis].Load())
	}
	return data
}

// Set is the inverse of [Tally.Of].
func (t *Tally) Set(rank int, data []byte) {
	for axis := range axes {
		t[rank][axis].Store(binary.LittleEndian.Uint64(data[8*axis:]))
	}
}
