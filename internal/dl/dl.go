//go:build linux && !static

// Package dl opens shared libraries at run time and calls into them, with no cgo.
// A library is never closed.
package dl

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// Library is an open shared library.
type Library struct {
	Path   string // as it was given to the loader
	handle uintptr
}

// Open returns the first of the paths that loads.
func Open(paths ...string) (*Library, error) { return open(purego.RTLD_LOCAL, paths) }

// OpenGlobal is like [Open], and lets later libraries use this one's symbols.
func OpenGlobal(paths ...string) (*Library, error) { return open(purego.RTLD_GLOBAL, paths) }

// Global is the program, and the libraries whose symbols all may use.
var Global = &Library{"the program", purego.RTLD_DEFAULT}

func open(scope int, paths []string) (*Library, error) {
	runtime.LockOSThread() // the loader keeps its error text per thread
	defer runtime.UnlockOSThread()
	var failures []string
	for _, path := range paths {
		handle, err := purego.Dlopen(path, purego.RTLD_NOW|scope)
		if err == nil {
			return &Library{path, handle}, nil
		}
		failures = append(failures, err.Error())
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

// Symbol is an address, or 0 if the library has none of that name.
func (l *Library) Symbol(name string) uintptr {
	address, _ := purego.Dlsym(l.handle, name)
	return address
}

// Bind looks up functions by name.
func (l *Library) Bind(functions map[string]*Func) error {
	for name, f := range functions {
		address := l.Symbol(name)
		if address == 0 {
			return fmt.Errorf("%s is too old: it has no %s", l.Path, name)
		}
		*f = Func{name, address}
	}
	return nil
}

// Func is a C function whose arguments are integers and pointers.
type Func struct {
	Name    string
	address uintptr
}

// Call calls f. An argument written as uintptr(unsafe.Pointer(p)) stays alive
// and in place for the call.
//
//go:uintptrescapes
func (f *Func) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address, args...)
	return result
}

// Text calls a function that returns a C string.
func (f *Func) Text(args ...uintptr) string {
	result := f.Call(args...)
	return unix.BytePtrToString(*(**byte)(unsafe.Pointer(&result)))
}

// Caller calls functions without allocating, for one goroutine at a time.
type Caller struct{ args [16]uintptr }

// Call is like [Func.Call], but pointers must be to memory that is not on a Go
// stack and that the caller keeps alive.
func (c *Caller) Call(f *Func, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address, c.args[:copy(c.args[:], args)]...)
	return result
}

// CString is s with a zero byte after it.
func CString(s string) *byte { return unsafe.StringData(s + "\x00") }
