package device

import (
	"errors"
	"slices"
	"sync/atomic"
)

// Cross hands a batch of parcels to the network between hosts, and then holds
// back later ops until all but the Behind latest batches have been delivered,
// both ways. Between two ranks, parcels arrive in the order of their sending.
//
// Only a device from [Connect] runs it. It waits as an [Exchange] does.
type Cross struct {
	Call Call
	// The first Cross of a collective greets some ranks, which greet this one.
	// It receives nothing unless their calls are the same as its own.
	Greet []int
	Axis  int // greetings along different axes never meet

	Sends, Receives []Parcel
	Behind          int
}

func (*Cross) op() {}

// Partners lists the ranks that the op concerns, in order.
func (c *Cross) Partners() []int {
	ranks := slices.Clone(c.Greet)
	for _, p := range slices.Concat(c.Sends, c.Receives) {
		ranks = append(ranks, p.Rank)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// Parcel is some bytes of a [Network]'s space, at least one, that go to or come
// from a rank on another host.
type Parcel struct{ Rank, Offset, Bytes int }

// Network carries one rank's parcels. It is used by the rank's goroutine.
type Network interface {
	// Space is the only memory that parcels are in. No tensor is ever handed
	// over: a transfer that was given up may still write, and a network card may
	// remember pages that have since been unmapped.
	Space() Ptr
	// Run runs op, or queues it on the device.
	Run(op *Cross) error
	// Err is the fault of a Cross that Run had only queued.
	Err() error
	Close() error
}

// Queue is a device whose queue a [Network] can put its own kernels on.
type Queue interface {
	Device
	// Stream is the queue's handle. Run a [Zero] after anything put there, so
	// that the device's next kernel does not start early.
	Stream() uintptr
	// Aside runs f on another thread, from which it too can reach the device.
	Aside(f func() error) error
	// Pin returns zeroed host memory that ops can write, until it is freed.
	Pin() (flags *Flags, free func() error, err error)
}

// Flags is words by which the host follows a [Queue].
type Flags [1024]atomic.Uint64

// Connect returns a device that runs each [Cross] on n, and all else on d. It
// closes both.
func Connect(d Device, n Network, control *Control) Device {
	return &connected{Device: d, network: n, control: control}
}

type connected struct {
	Device
	network Network
	control *Control
	fault   error
}

func (c *connected) Run(op Op) {
	if c.fault != nil {
		return
	}
	if cross, ok := op.(*Cross); !ok {
		c.Device.Run(op)
	} else if c.fault = c.network.Run(cross); c.fault != nil {
		c.control.Abort.Store(1)
	}
}

func (c *connected) Sync() error { return c.cause(c.Device.Sync()) }

func (c *connected) Download(dst []byte, src Ptr) error { return c.cause(c.Device.Download(dst, src)) }

// cause picks among the faults of both. An aborted wait gives way to any other.
func (c *connected) cause(own error) (aborted error) {
	for _, err := range [...]error{own, c.network.Err(), c.fault} {
		if stall, ok := errors.AsType[*Stall](err); err != nil && (!ok || stall.Reason != Aborted) {
			return err
		} else if aborted == nil {
			aborted = err
		}
	}
	return aborted
}

// AllocSparse implements [Sparse].
func (c *connected) AllocSparse(bytes int) (Ptr, error) { return AllocSparse(c.Device, bytes) }

func (c *connected) Close() error { return errors.Join(c.network.Close(), c.Device.Close()) }

// Compile makes a program of each stretch between two crossings.
func (c *connected) Compile(ops []Op) (Program, error) {
	p := &stretches{device: c}
	for len(ops) > 0 {
		n := slices.IndexFunc(ops, func(op Op) bool { _, ok := op.(*Cross); return ok })
		if n == 0 {
			p.parts, ops = append(p.parts, NewList(c, ops[:1])), ops[1:]
			continue
		} else if n < 0 {
			n = len(ops)
		}
		part, err := c.Device.Compile(ops[:n:n])
		if err != nil {
			p.Close()
			return nil, err
		}
		p.parts, ops = append(p.parts, part), ops[n:]
	}
	return p, nil
}

type stretches struct {
	device *connected
	parts  []Program
}

func (s *stretches) Replay() {
	for i := 0; i < len(s.parts) && s.device.fault == nil; i++ {
		s.parts[i].Replay()
	}
}

func (s *stretches) Close() {
	for _, part := range s.parts {
		part.Close()
	}
	s.parts = nil
}
