//go:build linux && !static

package nccl

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/weft/weft/internal/dl"
)

// variable names the library.
const variable = "WEFT_NCCL"

const remedy = "install NCCL 2.14 or later, and add its folder to LD_LIBRARY_PATH or set " + variable + " to libnccl.so.2"

// Library is NCCL, open.
type Library struct {
	Path, Version string

	newID, join, abort, send, receive     dl.Func
	beginGroup, endGroup                  dl.Func
	asyncError, errorString, errorDetails dl.Func
}

// Load opens the library.
func Load() (*Library, error) {
	file, err := dl.Open(cmp.Or(os.Getenv(variable), "libnccl.so.2"))
	if err != nil {
		return nil, fmt.Errorf("GPUs on several hosts need NCCL (%w): %s", err, remedy)
	}
	l := &Library{Path: file.Path}
	var version dl.Func
	if file.Bind(map[string]*dl.Func{"ncclGetVersion": &version}) != nil {
		return nil, fmt.Errorf("%s is not NCCL: %s", file.Path, remedy)
	}
	var code int32
	version.Call(uintptr(unsafe.Pointer(&code)))
	if l.Version = fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100); code/10000 != 2 || code < 21400 {
		return nil, fmt.Errorf("%s has NCCL's version code %d, which is not known to work: %s", file.Path, code, remedy)
	}
	if err := file.Bind(map[string]*dl.Func{
		"ncclGetUniqueId": &l.newID, "ncclCommInitRank": &l.join, "ncclCommAbort": &l.abort, "ncclSend": &l.send, "ncclRecv": &l.receive,
		"ncclGroupStart": &l.beginGroup, "ncclGroupEnd": &l.endGroup,
		"ncclCommGetAsyncError": &l.asyncError, "ncclGetErrorString": &l.errorString, "ncclGetLastError": &l.errorDetails,
	}); err != nil {
		return nil, fmt.Errorf("%w: %s", err, remedy)
	}
	return l, nil
}

// Probe looks for the library, and starts nothing.
func Probe() (path, version string, err error) {
	l, err := Load()
	if err != nil {
		return "", "", err
	}
	return l.Path, l.Version, nil
}

func (l *Library) check(result uintptr) error {
	if int32(result) == 0 {
		return nil
	}
	return fmt.Errorf("NCCL: %s: %s", l.errorString.Text(uintptr(int32(result))), l.errorDetails.Text(0))
}

// id is an ncclUniqueId.
type id [16]uintptr

// communicator waits until every rank has called it with the same id.
func (l *Library) communicator(shared *id, rank, ranks int) (uintptr, error) {
	comm := new(uintptr)
	var result uintptr
	if runtime.GOARCH == "amd64" {
		// The id is passed by value, which here means on the stack: after the
		// six registers, of which the rank takes the third.
		var pinner runtime.Pinner
		pinner.Pin(comm)
		defer pinner.Unpin()
		result = l.join.Call(append([]uintptr{uintptr(unsafe.Pointer(comm)), uintptr(ranks), uintptr(rank), 0, 0, 0}, shared[:]...)...)
	} else {
		result = l.join.Call(uintptr(unsafe.Pointer(comm)), uintptr(ranks), uintptr(unsafe.Pointer(shared)), uintptr(rank))
	}
	return *comm, l.check(result)
}
