//go:build linux && !static

// Package nvrtc compiles CUDA C++ at run time, which takes no card and no driver.
package nvrtc

import (
	"fmt"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/device/cuda/toolkit"
	"github.com/weft/weft/internal/dl"
)

// Compiler is the loaded library. It is safe for concurrent use.
type Compiler struct {
	Path    string
	Version string

	errorString, create, compile, destroy dl.Func
	logSize, log, cubinSize, cubin        dl.Func
}

// Load opens the library, in a major version of at most newest.
func Load(newest int) (*Compiler, error) {
	lib, err := toolkit.Open("libnvrtc", newest)
	if err != nil {
		return nil, fmt.Errorf("no NVRTC (%w): %s", err, toolkit.Remedy)
	}
	c := &Compiler{Path: lib.Path}
	var version dl.Func
	if err := lib.Bind(map[string]*dl.Func{
		"nvrtcVersion": &version, "nvrtcGetErrorString": &c.errorString,
		"nvrtcCreateProgram": &c.create, "nvrtcCompileProgram": &c.compile, "nvrtcDestroyProgram": &c.destroy,
		"nvrtcGetProgramLogSize": &c.logSize, "nvrtcGetProgramLog": &c.log,
		"nvrtcGetCUBINSize": &c.cubinSize, "nvrtcGetCUBIN": &c.cubin,
	}); err != nil {
		return nil, fmt.Errorf("%w: %s", err, toolkit.Remedy)
	}
	var major, minor int32
	if err := c.call(&version, uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor))); err != nil {
		return nil, err
	}
	c.Version = fmt.Sprintf("%d.%d", major, minor)
	if filepath.IsAbs(lib.Path) {
		// NVRTC opens its other half by bare name, which outside the loader's
		// search is found only if it is already in the process.
		if _, err := dl.Open(filepath.Join(filepath.Dir(lib.Path), "libnvrtc-builtins.so."+c.Version)); err != nil {
			return nil, fmt.Errorf("NVRTC is incomplete (%w): %s", err, toolkit.Remedy)
		}
	}
	return c, nil
}

// File is a piece of source text.
type File struct{ Name, Text string }

// Compile returns the cubin of a source that may include the headers.
func (c *Compiler) Compile(source File, headers []File, options []string) ([]byte, error) {
	var names, texts, flags []*byte
	for _, h := range headers {
		names, texts = append(names, dl.CString(h.Name)), append(texts, dl.CString(h.Text))
	}
	for _, option := range options {
		flags = append(flags, dl.CString(option))
	}
	var program, size uintptr
	if err := c.call(&c.create, uintptr(unsafe.Pointer(&program)),
		uintptr(unsafe.Pointer(dl.CString(source.Text))), uintptr(unsafe.Pointer(dl.CString(source.Name))),
		uintptr(len(headers)), uintptr(unsafe.Pointer(unsafe.SliceData(texts))), uintptr(unsafe.Pointer(unsafe.SliceData(names))),
	); err != nil {
		return nil, err
	}
	defer func() { c.destroy.Call(uintptr(unsafe.Pointer(&program))) }()

	read := func(sizeOf, get *dl.Func) ([]byte, error) {
		if err := c.call(sizeOf, program, uintptr(unsafe.Pointer(&size))); err != nil {
			return nil, err
		}
		data := make([]byte, size+1)
		return data[:size], c.call(get, program, uintptr(unsafe.Pointer(&data[0])))
	}
	if err := c.call(&c.compile, program, uintptr(len(flags)), uintptr(unsafe.Pointer(unsafe.SliceData(flags)))); err != nil {
		log, _ := read(&c.logSize, &c.log) // the first error matters more
		return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(unix.ByteSliceToString(log)))
	}
	return read(&c.cubinSize, &c.cubin)
}

//go:uintptrescapes
func (c *Compiler) call(f *dl.Func, args ...uintptr) error {
	if code := int32(f.Call(args...)); code != 0 {
		return fmt.Errorf("%s: %s", f.Name, c.errorString.Text(uintptr(code)))
	}
	return nil
}
