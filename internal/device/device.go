// Package device is the seam between weft and a back end.
//
// Above it, tensors know their shapes and placements and turn each call into
// an [Op]: plain data that names addresses and sizes on one rank's device.
// Below it, a back end runs ops in order and knows nothing of placement. Since
// an op is only data, a capture is a list of them, a back end may fuse its
// neighbours, and the meta device can report them without running any.
//
// Ops arrive checked. Any of their sizes may be zero, as a shard may be empty,
// and an address is aligned only to its element type unless it came straight
// from [Device.Alloc].
package device

import (
	"time"
)

// Ptr is an address on a device. Zero is none.
type Ptr uint64

// Add is the address that many bytes further on.
func (p Ptr) Add(bytes int) Ptr { return p + Ptr(bytes) }

// Alignment is the least alignment of an allocation.
const Alignment = 256

// MaxRanks is the size of the largest mesh that holds data.
const MaxRanks = 64

// Config is what a back end is opened with.
type Config struct {
	Ranks   int           // on this host
	Sharing int           // of them, or of any others, on this process's cores; 0 for Ranks
	Threads int           // per rank on a CPU; 0 deals out the cores
	Timeout time.Duration // for any one wait on a peer
	// Processes is set if each rank is a process on this host. Then Start is
	// called once, for this process's rank, and Control is this process's own:
	// the mesh relays what the others do to theirs.
	Processes Processes
}

// Processes is how the back ends of a mesh's processes find each other's heaps.
// Every process makes the same calls, and all return if one of them fails.
type Processes interface {
	// Rank is this process's. A back end knows only its own host's ranks, and
	// numbers them from 0.
	Rank() int
	// Gather returns what each rank passed, in rank order.
	Gather(own []byte) ([][]byte, error)
	// GatherHosts is Gather among the ranks of every host, and me is this one's
	// place among them.
	GatherHosts(own []byte) (all [][]byte, me int, err error)
	// Share maps the same zeroed memory into each process. It costs nothing
	// until it is touched, and lasts until the back end has closed.
	Share(bytes int) ([]byte, error)
	// Part says that this process has let go of the others' heaps, and reports
	// whether they all let go of its own within a short while, fault or not.
	Part() bool
}

// Tuning is how a back end likes its collectives cut. It is the same on every
// rank of a mesh.
type Tuning struct {
	Links        int // lanes that can wait at once on each rank
	StagingBytes int // staging space in one set
	SlotBytes    int // what a lane should stage in one round, at most
	LaneBytes    int // the least work that is worth a lane of its own
	OneShotBytes int // extra bytes worth reading to save a handshake
}

// Backend is the devices of one mesh.
type Backend interface {
	Tuning() Tuning
	// Control is valid until Close.
	Control() *Control
	// Start gives a rank its device and its zeroed region of the symmetric
	// heap, which every other rank's ops can reach. All ranks call it at once,
	// each from the goroutine that makes every later call on that device.
	Start(rank, heapBytes int) (Device, error)
	// Heaps is every rank's region as this process's devices see it. It is
	// called once, after every rank of every process has started.
	Heaps() ([]Ptr, error)
	// Close frees the heap. Every device has been closed.
	Close() error
}

// Device runs one rank's ops in the order given. It is used by one goroutine.
//
// The first fault sticks: later work may be dropped, and Sync and Download
// return that fault from then on. A wait that fails gives a [*Stall].
type Device interface {
	// Alloc returns memory with any contents. Running out is not a fault.
	Alloc(bytes int) (Ptr, error)
	// Free releases an allocation once the ops queued so far have run.
	Free(Ptr)
	// Available is this rank's share of the memory that is left, as far as that can be known:
	// the ranks that draw on the same memory have equal shares.
	Available() int
	// Upload is queued like an op, but src may change as soon as it returns.
	Upload(dst Ptr, src []byte)
	// Download waits for the queue and reads.
	Download(dst []byte, src Ptr) error

	// MatrixBytes is the size of a weight in this device's packed layout.
	// It ignores m.Data.
	MatrixBytes(m Matrix) int
	// LoadMatrix packs src into rows row to row+src.Rows of dst. They have the
	// same float type and number of columns. Other rows stay as they are,
	// and src may change as soon as it returns.
	LoadMatrix(dst Matrix, row int, src HostMatrix)

	// Run queues op, and neither changes nor keeps it.
	Run(op Op)
	// Compile prepares ops for replay without running them. It may keep them.
	Compile(ops []Op) (Program, error)
	// Sync waits for the queue.
	Sync() error
	// Close waits for the queue and frees every allocation and program.
	Close() error
}
