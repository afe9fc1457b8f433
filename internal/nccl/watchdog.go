//go:build linux && !static

package nccl

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/device"
)

// look is how often the watchdog looks while batches are queued.
const look = 10 * time.Millisecond

// watch follows the queue until a batch fails or the network closes, and then
// aborts the communicator, which ends its kernels.
func (n *network) watch() error {
	err := errors.New("the network is closed")
	for range n.wake {
		if fault := n.follow(); fault != nil {
			err = fault
			n.Control.Abort.Store(1)
			break
		}
	}
	n.fault.Store(&err)
	// A rank that stays inside NCCL is waiting there, and only the abort frees it.
	for since := time.Now(); time.Since(since) < time.Second; time.Sleep(time.Millisecond) {
		if n.busy.TryLock() {
			n.busy.Unlock()
			break
		}
	}
	n.abort.Call(n.comm) // unlike ncclCommDestroy, it waits for no other rank
	return nil
}

// follow returns once no batch is queued, or the oldest has failed.
func (n *network) follow() error {
	for since := time.Now(); n.ended.Load() != n.queued.Load(); {
		aborted := n.Control.Abort.Load() != 0
		i := n.ended.Load() % uint64(len(n.batches))
		if n.flags[i].Load() == 0 {
			n.ended.Add(1)
			since = time.Now()
			continue
		}
		var result int32
		n.asyncError.Call(n.comm, uintptr(unsafe.Pointer(&result)))
		switch op := n.batches[i]; {
		case aborted:
			return &device.Stall{Reason: device.Aborted, Call: op.Call, Peers: op.Partners()}
		case result != 0:
			return fmt.Errorf("the connection to one of ranks %v failed: %w", op.Partners(), n.check(uintptr(result)))
		case time.Since(since) > n.Timeout:
			return &device.Stall{Reason: device.Deadline, Call: op.Call, Peers: op.Partners()}
		}
		time.Sleep(look)
	}
	return nil
}
