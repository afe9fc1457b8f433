package devicetest

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"reflect"
	"runtime/debug"
	"testing"
	"time"

	"github.com/weft/weft/internal/device"
)

const (
	heapBytes  = 1 << 16
	arenaBytes = 48 << 20
)

// suite is the state of one family. Its cases are not subtests, because a
// subtest has its own goroutine and a device belongs to one.
type suite struct {
	t    *testing.T
	open func(device.Config) (device.Backend, error)
	cpu  bool

	backend device.Backend
	dev     device.Device
	heap    device.Ptr
	faulted bool

	// Arrays are cut from one allocation in ascending order, so that several
	// can be offsets into one buffer of a move.
	arena  device.Ptr
	used   int
	arrays []*array

	name    string // of the case
	op      string // the op that is being checked
	random  *rand.Rand
	aligned bool
}

func (s *suite) start() {
	var err error
	if s.backend, err = s.open(device.Config{Ranks: 1, Timeout: time.Minute}); err != nil {
		s.t.Fatalf("opening the back end: %v", err)
	}
	if s.dev, err = s.backend.Start(0, heapBytes); err != nil {
		s.t.Fatalf("starting the device: %v", errors.Join(err, s.backend.Close()))
	}
	heaps, err := s.backend.Heaps()
	if err != nil {
		s.t.Fatalf("finding the heap: %v", err)
	}
	s.heap = heaps[0]
	if s.arena, err = s.dev.Alloc(arenaBytes); err != nil {
		s.t.Fatalf("allocating %d bytes: %v", arenaBytes, err)
	}
}

func (s *suite) stop() {
	if s.dev == nil {
		return
	}
	if err := errors.Join(s.dev.Close(), s.backend.Close()); err != nil && !s.faulted {
		s.t.Errorf("closing: %v", err)
	}
	s.dev, s.faulted = nil, false
}

// fault is the panic that ends a case whose device can do no more.
type fault struct{ error }

func (s *suite) must(err error) {
	if err != nil {
		panic(fault{err})
	}
}

// try runs one case. Its data depend only on its name, so adding a case changes
// no other.
func (s *suite) try(name string, test func()) {
	if s.dev == nil {
		s.start()
	}
	seed := fnv.New64a()
	seed.Write([]byte(name))
	s.name, s.op, s.random = name, "", rand.New(rand.NewPCG(seed.Sum64(), 0))
	s.used, s.arrays = 0, nil
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case fault:
			s.faulted = true
			s.errorf("fault: %v", cause.error)
		default:
			s.faulted = true
			s.errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if s.faulted {
			s.stop()
		}
	}()
	s.scope(test)
}

// scope runs test, then audits and releases the arrays that it made.
func (s *suite) scope(test func()) {
	used, arrays := s.used, len(s.arrays)
	s.aligned = s.coin()
	test()
	if s.faulted {
		return
	}
	for _, a := range s.arrays[arrays:] {
		s.audit(a)
	}
	s.used, s.arrays = used, s.arrays[:arrays]
}

// run queues a copy of op and then wipes it, which shows up a device that keeps
// what it is given.
func (s *suite) run(op device.Op) {
	s.op = describe(op)
	copied := reflect.New(reflect.TypeOf(op).Elem())
	copied.Elem().Set(reflect.ValueOf(op).Elem())
	lent := copied.Interface().(device.Op)
	s.dev.Run(lent)
	if after := describe(lent); after != s.op {
		s.errorf("Run changed its op to %s", after)
	}
	copied.Elem().SetZero()
}

func (s *suite) errorf(format string, args ...any) {
	s.t.Errorf("%s: %s\n%s", s.name, fmt.Sprintf(format, args...), s.op)
}

func (s *suite) coin() bool { return s.random.IntN(2) == 0 }

func pick[T any](s *suite, choices ...T) T { return choices[s.random.IntN(len(choices))] }
