// Package handover copies data that another core is about to read.
//
// There are two ways, and each is twice as fast as the other somewhere. Between
// cores that share a cache it pays to write through that cache. Between chiplets
// or sockets, taking each line back from its last reader costs more than writing
// past the caches to memory. Where a thread runs can change at any time, and a
// virtual machine is not told, so a [Copier] keeps timing both.
package handover

import (
	"math/bits"
	"time"
	"unsafe"
)

const (
	line = 64
	// least is the size below which a copy is all latency.
	least = 2 << 10
	// One copy in so many is a trial.
	trialEvery = 16
	// firm is how many contrary trials it takes to change a settled choice.
	firm    = 3
	classes = 5
)

// Copier is one thread's knowledge of which way is faster. Its zero value is ready.
type Copier struct {
	// Writing past the caches has a fixed cost, so sizes are judged apart.
	bySize [classes]struct {
		copies uint8
		lead   int8 // of the way past the caches
	}
}

var origin = time.Now()

// Copy is the built-in copy for slices of one length that do not overlap. Like
// it, it is ordered before the caller's next atomic store.
func (c *Copier) Copy(dst, src []byte) {
	if !available || len(dst) < least {
		copy(dst, src)
		return
	}
	class := &c.bySize[min(bits.Len(uint(len(dst)/least))-1, classes-1)]
	head := int(-uintptr(unsafe.Pointer(&dst[0])) % line)
	end := head + (len(dst)-head)/line*line
	copy(dst[:head], src)
	copy(dst[end:], src[end:])
	dst, src = dst[head:end], src[head:end]

	switch class.copies++; {
	case class.copies%trialEvery == 1:
		// Each way takes half, so both meet the same state of the caches.
		half := len(dst) / (2 * line) * line
		start := time.Since(origin)
		throughCaches(dst[:half], src)
		middle := time.Since(origin)
		pastCaches(dst[half:], src[half:])
		if time.Since(origin)-middle < middle-start {
			class.lead = min(class.lead+1, firm)
		} else {
			class.lead = max(class.lead-1, 1-firm)
		}
	case class.lead > 0:
		pastCaches(dst, src)
	default:
		throughCaches(dst, src)
	}
}
