//go:build linux && !static

// Package library opens NVIDIA's shared libraries at run time and calls into
// them, with no cgo. A library is never closed.
package library

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
func Open(paths ...string) (*Library, error) {
	runtime.LockOSThread() // the loader keeps its error text per thread
	defer runtime.UnlockOSThread()
	var failures []string
	for _, path := range paths {
		handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err == nil {
			return &Library{path, handle}, nil
		}
		failures = append(failures, err.Error())
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

// Toolkit lists where one of the CUDA toolkit's libraries may be, best first.
// It leaves out versions newer than newest, which the driver could not run.
func Toolkit(name string, newest int) []string {
	var paths []string
	for major := min(newest, 13); major >= 12; major-- {
		file := fmt.Sprintf("%s.so.%d", name, major)
		paths = append(paths, file)
		for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda"} {
			for _, folder := range []string{"lib64", "lib"} {
				path := filepath.Join(root, folder, file)
				if _, err := os.Stat(path); root != "" && err == nil {
					paths = append(paths, path)
				}
			}
		}
	}
	return paths
}

// Remedy says how to get one of the toolkit's libraries.
const Remedy = "install the CUDA toolkit 12 or 13, no newer than the driver, " +
	"and set CUDA_HOME to it or add the library's folder to LD_LIBRARY_PATH"

// Bind looks up functions by name.
func (l *Library) Bind(functions map[string]*Func) error {
	for name, f := range functions {
		address, err := purego.Dlsym(l.handle, name)
		if err != nil {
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
