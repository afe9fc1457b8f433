//go:build linux && !static

package driver

import (
	"errors"
	"runtime"
	"unsafe"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/dl"
)

// Context is a card's primary context. It lasts as long as the process, since
// making one takes a large part of a second.
type Context uintptr

// Context returns the card's context.
func (c *Card) Context() (Context, error) {
	var context Context
	err := call(&cu.retain, uintptr(unsafe.Pointer(&context)), c.handle)
	return context, err
}

// Reaches reports whether c's kernels can address the memory of peer.
func (c *Card) Reaches(peer *Card) bool {
	var can int32
	return call(&cu.canAccess, uintptr(unsafe.Pointer(&can)), c.handle, peer.handle) == nil && can != 0
}

// Enter makes c current on this thread, to which the caller is locked.
func (c Context) Enter() error { return call(&cu.setCurrent, uintptr(c)) }

// Do runs f with c current, on a thread of its own so that the caller's context
// stays as it is.
func (c Context) Do(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := c.Enter()
		if err == nil {
			err = f()
		}
		result <- err
	}()
	return <-result
}

// Synchronize waits for every stream of the current context.
func Synchronize() error { return call(&cu.synchronize) }

// EnablePeer lets the current context's kernels address the memory of peer.
func EnablePeer(peer Context) error {
	const alreadyEnabled = 704
	err := call(&cu.enablePeer, uintptr(peer), 0)
	if e, ok := errors.AsType[*Error](err); ok && e.Code == alreadyEnabled {
		return nil
	}
	return err
}

// Alloc returns device memory of at least one byte.
func Alloc(bytes int) (device.Ptr, error) {
	var p device.Ptr
	err := call(&cu.alloc, uintptr(unsafe.Pointer(&p)), uintptr(max(bytes, 1)))
	return p, err
}

// Free releases what [Alloc] returned.
func Free(p device.Ptr) error { return call(&cu.free, uintptr(p)) }

// Available is the memory that is free on the current context's card.
func Available() (int, error) {
	var free, total int
	err := call(&cu.available, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

// Function is a loaded kernel. It lasts as long as its context.
type Function uintptr

// LoadFunction loads a cubin and finds a kernel in it.
func LoadFunction(cubin []byte, name string) (Function, error) {
	var (
		module uintptr
		f      Function
	)
	if err := call(&cu.loadModule, uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&cubin[0]))); err != nil {
		return 0, err
	}
	err := call(&cu.getFunction, uintptr(unsafe.Pointer(&f)), module, uintptr(unsafe.Pointer(dl.CString(name))))
	return f, err
}

// AllowSharedBytes lets a launch ask for more than 48 KiB of shared memory.
func (f Function) AllowSharedBytes(bytes int) error {
	const maxDynamicSharedBytes = 8
	return call(&cu.setAttribute, uintptr(f), maxDynamicSharedBytes, uintptr(bytes))
}
