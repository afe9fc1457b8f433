//go:build linux && !static

package driver

import (
	"errors"
	"runtime"
	"unsafe"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/dl"
)

// Stream is a queue of work on a card, for one goroutine at a time. Queueing
// allocates nothing: whatever a call points the driver to is first stored here,
// which keeps it alive and off the stack.
type Stream struct {
	Handle uintptr
	caller dl.Caller

	host    *byte
	config  launchConfig
	overlap launchAttribute
}

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	grid, block [3]uint32
	sharedBytes uint32
	stream      uintptr
	attributes  *launchAttribute
	count       uint32
}

// launchAttribute is CUlaunchAttribute.
type launchAttribute struct {
	id    uint64
	value [16]uint32
}

// NewStream returns a stream of the current context.
func NewStream() (*Stream, error) {
	const nonBlocking, programmaticSerialization = 1, 6
	s := &Stream{overlap: launchAttribute{programmaticSerialization, [16]uint32{1}}}
	if err := call(&cu.newStream, uintptr(unsafe.Pointer(&s.Handle)), nonBlocking); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Stream) call(f *dl.Func, args ...uintptr) error {
	err := check(f, s.caller.Call(f, args...))
	s.host = nil
	runtime.KeepAlive(s)
	return err
}

// Destroy releases the stream once its work is done.
func (s *Stream) Destroy() error { return s.call(&cu.destroyStream, s.Handle) }

// Synchronize waits for the stream's work.
func (s *Stream) Synchronize() error { return s.call(&cu.syncStream, s.Handle) }

// Shape is the size of a launch.
type Shape struct{ Blocks, Threads, SharedBytes int }

// Launch queues a kernel whose one argument has these bytes. With overlap,
// which needs compute capability 9, it may start as soon as the kernel before
// it allows, and must itself wait for that kernel's results.
func (s *Stream) Launch(f Function, shape Shape, argument []byte, overlap bool) error {
	s.host = &argument[0]
	s.config = launchConfig{
		grid:        [3]uint32{uint32(shape.Blocks), 1, 1},
		block:       [3]uint32{uint32(shape.Threads), 1, 1},
		sharedBytes: uint32(shape.SharedBytes),
		stream:      s.Handle,
	}
	if overlap {
		s.config.attributes, s.config.count = &s.overlap, 1
	}
	return s.call(&cu.launch, uintptr(unsafe.Pointer(&s.config)), uintptr(f), uintptr(unsafe.Pointer(&s.host)), 0)
}

// Upload queues a copy. Unless src is pinned, it has been read on return.
func (s *Stream) Upload(dst device.Ptr, src []byte) error {
	s.host = &src[0]
	return s.call(&cu.upload, uintptr(dst), uintptr(unsafe.Pointer(s.host)), uintptr(len(src)), s.Handle)
}

// Download queues a copy to the host. It returns early only if dst is pinned.
func (s *Stream) Download(dst []byte, src device.Ptr) error {
	s.host = &dst[0]
	return s.call(&cu.download, uintptr(unsafe.Pointer(s.host)), uintptr(src), uintptr(len(dst)), s.Handle)
}

// Zero queues the clearing of memory.
func (s *Stream) Zero(dst device.Ptr, bytes int) error {
	return s.call(&cu.memset, uintptr(dst), 0, uintptr(bytes), s.Handle)
}

// Graph is captured work, ready to be queued again and again.
type Graph uintptr

// Capture returns what queue puts on the stream, without running it.
func (s *Stream) Capture(queue func() error) (Graph, error) {
	const relaxed = 2 // other threads, and libraries on this one, may allocate meanwhile
	if err := s.call(&cu.beginCapture, s.Handle, relaxed); err != nil {
		return 0, err
	}
	var (
		captured uintptr
		graph    Graph
	)
	err := errors.Join(queue(), call(&cu.endCapture, s.Handle, uintptr(unsafe.Pointer(&captured))))
	if err == nil {
		err = call(&cu.instantiate, uintptr(unsafe.Pointer(&graph)), captured, 0)
	}
	if err == nil {
		err = s.call(&cu.uploadGraph, uintptr(graph), s.Handle)
	}
	if captured != 0 {
		err = errors.Join(err, call(&cu.destroyCapture, captured))
	}
	return graph, err
}

// Replay queues a graph.
func (s *Stream) Replay(g Graph) error { return s.call(&cu.launchGraph, uintptr(g), s.Handle) }

// Destroy releases the graph once its replays are done.
func (g Graph) Destroy() error { return call(&cu.destroyGraph, uintptr(g)) }
