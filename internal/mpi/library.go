//go:build linux && !static

package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/process"
)

// library is an open MPI library. It is never closed.
type library struct {
	path, version string
	handle        uintptr
	abi

	init, finalize, rank, size, setHandler, errorString uintptr
	send, receive, test, cancel                         uintptr
	malloc, free                                        uintptr
}

// abi is the constants that differ between the two families.
type abi struct {
	world, bytes, errorsReturn uintptr
	noStatus                   uintptr
}

// MPICH's handles are integers, and Open MPI's the addresses of symbols.
var mpichABI = abi{world: 0x44000000, bytes: 0x4c00010d, errorsReturn: 0x54000001, noStatus: 1}

// load opens the first of the paths that is there.
func load(paths []string) (*library, error) {
	runtime.LockOSThread() // the loader keeps its error text per thread
	defer runtime.UnlockOSThread()
	defer saveHandlers().restore()
	var failures []string
	for _, path := range paths {
		// Open MPI's plug-ins expect to find its symbols.
		handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
		if err == nil {
			l := &library{path: path, handle: handle}
			return l, l.bind()
		}
		failures = append(failures, err.Error())
	}
	return nil, fmt.Errorf("no MPI library (%s): %s", strings.Join(failures, "; "), remedy)
}

// symbol is 0 if the library has none of that name.
func (l *library) symbol(name string) uintptr {
	address, _ := purego.Dlsym(l.handle, name)
	return address
}

func (l *library) bind() error {
	var version uintptr
	for name, f := range map[string]*uintptr{
		"MPI_Get_library_version": &version, "MPI_Init_thread": &l.init, "MPI_Finalize": &l.finalize,
		"MPI_Comm_rank": &l.rank, "MPI_Comm_size": &l.size, "MPI_Comm_set_errhandler": &l.setHandler, "MPI_Error_string": &l.errorString,
		"MPI_Isend": &l.send, "MPI_Irecv": &l.receive, "MPI_Test": &l.test, "MPI_Cancel": &l.cancel, "malloc": &l.malloc, "free": &l.free,
	} {
		if *f = l.symbol(name); *f == 0 {
			return fmt.Errorf("%s is not an MPI library, as it lacks the standard's functions: %s", l.path, remedy)
		}
	}
	text := make([]byte, 8<<10) // the larger family's MPI_MAX_LIBRARY_VERSION_STRING
	var length, standard, minor int32
	call(version, uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(&length)))
	about := unix.ByteSliceToString(text)
	l.version = strings.Join(strings.Fields(about[:strings.IndexAny(about+"\n", ",\n")]), " ")
	if f := l.symbol("MPI_Abi_get_version"); f != 0 {
		call(f, uintptr(unsafe.Pointer(&standard)), uintptr(unsafe.Pointer(&minor)))
	}

	mentions := func(name string) bool { return strings.Contains(about, name) }
	switch world := l.symbol("ompi_mpi_comm_world"); {
	case standard > 0: // MPI 5's own ABI, which is neither
	case world != 0:
		l.abi = abi{world: world, bytes: l.symbol("ompi_mpi_byte"), errorsReturn: l.symbol("ompi_mpi_errors_return")}
		return nil
	case slices.ContainsFunc([]string{"MPICH", "MVAPICH", "Intel(R) MPI"}, mentions):
		l.abi = mpichABI
		return nil
	}
	return fmt.Errorf("%s (%s) has the ABI of neither Open MPI nor MPICH: set %s to a library that does", l.path, l.version, process.MPIVariable)
}

// call returns a C function's int. An argument written as
// uintptr(unsafe.Pointer(p)) stays alive and in place for the call.
//
//go:uintptrescapes
func call(f uintptr, args ...uintptr) int32 {
	result, _, _ := purego.SyscallN(f, args...)
	return int32(result)
}

// check puts a result into words.
func (l *library) check(code int32) error {
	if code == 0 {
		return nil
	}
	text := make([]byte, 1<<10)
	var length int32
	call(l.errorString, uintptr(code), uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(&length)))
	return errors.New(cmp.Or(strings.Join(strings.Fields(unix.ByteSliceToString(text)), " "), fmt.Sprint("MPI error ", code)))
}

// allocate returns memory that MPI may be shown, with any contents.
func (l *library) allocate(bytes int) ([]byte, error) {
	address, _, _ := purego.SyscallN(l.malloc, uintptr(bytes))
	if address == 0 {
		return nil, fmt.Errorf("out of memory for %d bytes of messages", bytes)
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), bytes), nil
}

func (l *library) release(memory []byte) { call(l.free, addressOf(memory)) }

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }
