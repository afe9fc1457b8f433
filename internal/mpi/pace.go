//go:build linux && !static

package mpi

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// patience is how long a wait keeps its core, giving it only to those who ask.
	patience = time.Millisecond
	// longestNap bounds how late a process notices anything. MPI has no way to
	// sleep until a message comes.
	longestNap = 50 * time.Millisecond
)

// nap is the time to sleep between polls: a small part of that already waited.
func nap(waited time.Duration) time.Duration { return min(waited/32, longestNap) }

// pause comes between two polls of a wait.
func pause(waited time.Duration) {
	runtime.Gosched()
	if waited < patience {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return
	}
	// Go's own sleeps last a millisecond at least. An interrupted one is only a shorter one.
	duration := unix.NsecToTimespec(int64(nap(waited)))
	_ = unix.Nanosleep(&duration, nil)
}
