//go:build linux && !static

// Package driver is the part of the CUDA driver API that the back end uses.
//
// A call acts on the context that is current on its thread, so its goroutine
// must be locked to that thread. See [Context.Enter].
package driver

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/device/cuda/toolkit"
	"github.com/weft/weft/internal/dl"
)

var cu struct {
	init, version, errorString                            dl.Func
	count, get, name, attribute, memory, uuid, canAccess  dl.Func
	retain, setCurrent, synchronize, enablePeer           dl.Func
	alloc, free, available, hostAlloc, hostFree           dl.Func
	register, unregister, devicePointer                   dl.Func
	export, openImport, closeImport                       dl.Func
	loadModule, getFunction, setAttribute                 dl.Func
	newStream, destroyStream, syncStream                  dl.Func
	launch, upload, download, memset                      dl.Func
	beginCapture, endCapture, instantiate, destroyCapture dl.Func
	uploadGraph, launchGraph, destroyGraph                dl.Func
}

var functions = map[string]*dl.Func{
	"cuInit": &cu.init, "cuDriverGetVersion": &cu.version, "cuGetErrorString": &cu.errorString,

	"cuDeviceGetCount": &cu.count, "cuDeviceGet": &cu.get, "cuDeviceGetName": &cu.name,
	"cuDeviceGetAttribute": &cu.attribute, "cuDeviceTotalMem_v2": &cu.memory,
	"cuDeviceGetUuid_v2": &cu.uuid, "cuDeviceCanAccessPeer": &cu.canAccess,

	"cuDevicePrimaryCtxRetain": &cu.retain, "cuCtxSetCurrent": &cu.setCurrent,
	"cuCtxSynchronize": &cu.synchronize, "cuCtxEnablePeerAccess": &cu.enablePeer,

	"cuMemAlloc_v2": &cu.alloc, "cuMemFree_v2": &cu.free, "cuMemGetInfo_v2": &cu.available,
	"cuMemHostAlloc": &cu.hostAlloc, "cuMemFreeHost": &cu.hostFree,
	"cuMemHostRegister_v2": &cu.register, "cuMemHostUnregister": &cu.unregister,
	"cuMemHostGetDevicePointer_v2": &cu.devicePointer,

	"cuIpcGetMemHandle": &cu.export, "cuIpcOpenMemHandle_v2": &cu.openImport, "cuIpcCloseMemHandle": &cu.closeImport,

	"cuModuleLoadData": &cu.loadModule, "cuModuleGetFunction": &cu.getFunction, "cuFuncSetAttribute": &cu.setAttribute,

	"cuStreamCreate": &cu.newStream, "cuStreamDestroy_v2": &cu.destroyStream,
	"cuStreamSynchronize": &cu.syncStream, "cuLaunchKernelEx": &cu.launch,
	"cuMemcpyHtoDAsync_v2": &cu.upload, "cuMemcpyDtoHAsync_v2": &cu.download,
	"cuMemsetD8Async": &cu.memset,

	"cuStreamBeginCapture_v2": &cu.beginCapture, "cuStreamEndCapture": &cu.endCapture,
	"cuGraphInstantiateWithFlags": &cu.instantiate, "cuGraphDestroy": &cu.destroyCapture,
	"cuGraphUpload": &cu.uploadGraph, "cuGraphLaunch": &cu.launchGraph,
	"cuGraphExecDestroy": &cu.destroyGraph,
}

// Driver is the loaded driver.
type Driver struct {
	Path    string
	Version toolkit.Release // the newest that it supports
	Cards   []Card
}

// Card is one GPU.
type Card struct {
	Index int // among those that this process sees
	// UUID is the same in every process and container. A MIG instance has its own.
	UUID            string
	Name            string
	Major, Minor    int
	MemoryBytes     int64
	Multiprocessors int
	handle          uintptr
}

// Architecture is 90 for sm_90.
func (c *Card) Architecture() int { return 10*c.Major + c.Minor }

// Load opens the driver, once, and lists its cards: at least one.
var Load = sync.OnceValues(func() (*Driver, error) {
	// Streams that share a hardware queue wait for each other, and the default
	// of 8 queues is too few for 8 ranks whose kernels must run at once.
	const queues = "CUDA_DEVICE_MAX_CONNECTIONS"
	if os.Getenv(queues) == "" {
		if err := os.Setenv(queues, "32"); err != nil {
			return nil, err
		}
	}
	lib, err := dl.Open("libcuda.so.1")
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver (%w): install one, or in a container pass the GPU in, as with docker run --gpus all", err)
	}
	const upgrade = "install an NVIDIA driver of version 525 or later"
	if err := lib.Bind(functions); err != nil {
		return nil, fmt.Errorf("%w: %s", err, upgrade)
	}
	var version, count int32
	if err := call(&cu.version, uintptr(unsafe.Pointer(&version))); err != nil {
		return nil, err
	}
	d := &Driver{Path: lib.Path, Version: toolkit.Release(version)}
	if d.Version.Major() < 12 {
		return nil, fmt.Errorf("the NVIDIA driver supports only CUDA %v: %s", d.Version, upgrade)
	}
	err = call(&cu.init, 0)
	if err == nil {
		err = call(&cu.count, uintptr(unsafe.Pointer(&count)))
	}
	if err == nil && count == 0 {
		err = errors.New("it lists none")
	}
	if err != nil {
		return nil, fmt.Errorf("the NVIDIA driver has no usable GPU (%w): check nvidia-smi and CUDA_VISIBLE_DEVICES", err)
	}
	d.Cards = make([]Card, count)
	for i := range d.Cards {
		if err := d.Cards[i].describe(i); err != nil {
			return nil, err
		}
	}
	return d, nil
})

func (c *Card) describe(index int) error {
	var (
		handle, major, minor, multiprocessors int32
		name                                  [256]byte
		uuid                                  [16]byte
	)
	if err := call(&cu.get, uintptr(unsafe.Pointer(&handle)), uintptr(index)); err != nil {
		return err
	}
	c.handle = uintptr(handle)
	const multiprocessorCount, capabilityMajor, capabilityMinor = 16, 75, 76
	err := errors.Join(
		call(&cu.name, uintptr(unsafe.Pointer(&name)), uintptr(len(name)), c.handle),
		call(&cu.uuid, uintptr(unsafe.Pointer(&uuid)), c.handle),
		call(&cu.memory, uintptr(unsafe.Pointer(&c.MemoryBytes)), c.handle),
		call(&cu.attribute, uintptr(unsafe.Pointer(&multiprocessors)), multiprocessorCount, c.handle),
		call(&cu.attribute, uintptr(unsafe.Pointer(&major)), capabilityMajor, c.handle),
		call(&cu.attribute, uintptr(unsafe.Pointer(&minor)), capabilityMinor, c.handle),
	)
	c.Index, c.Name = index, unix.ByteSliceToString(name[:])
	c.UUID = fmt.Sprintf("%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])
	c.Major, c.Minor, c.Multiprocessors = int(major), int(minor), int(multiprocessors)
	return err
}

// Error is a driver call that failed.
type Error struct {
	Call string
	Code int
}

func (e *Error) Error() string {
	var text *byte
	cu.errorString.Call(uintptr(e.Code), uintptr(unsafe.Pointer(&text)))
	return fmt.Sprintf("%s: %s (CUDA error %d)", e.Call, unix.BytePtrToString(text), e.Code)
}

func check(f *dl.Func, result uintptr) error {
	if code := int32(result); code != 0 {
		return &Error{f.Name, int(code)}
	}
	return nil
}

//go:uintptrescapes
func call(f *dl.Func, args ...uintptr) error { return check(f, f.Call(args...)) }
