//go:build linux && !static

package mpi

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// handlers is the kernel's record of what each of the classic signals does.
//
// MPICH, UCX and PSM install handlers as they load and start. These lack
// SA_ONSTACK, so they would overrun a goroutine's stack, and they would turn a
// nil dereference, which Go recovers from, into a crash.
type handlers [32][4]uint64

const signalSetBytes = 8

func saveHandlers() *handlers {
	h := new(handlers)
	for signal := 1; signal < len(h); signal++ {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&h[signal])), signalSetBytes, 0, 0)
	}
	return h
}

// restore fails only for SIGKILL and SIGSTOP, which nobody can have changed.
func (h *handlers) restore() {
	for signal := 1; signal < len(h); signal++ {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&h[signal])), 0, signalSetBytes, 0, 0)
	}
}
