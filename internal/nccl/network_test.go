//go:build linux && !static

package nccl_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu"
	"github.com/weft/weft/internal/device/cuda/library"
	"github.com/weft/weft/internal/nccl"
	"github.com/weft/weft/internal/need"
)

func useMock(t *testing.T, version int) string {
	need.MPI(t) // which brings a C compiler
	path := filepath.Join(t.TempDir(), "libnccl.so")
	output, err := exec.Command("gcc", "-shared", "-fPIC", fmt.Sprint("-DVERSION=", version), "testdata/mock.c", "-o", path).CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Setenv("WEFT_NCCL", path)
	return path
}

func TestLibrariesThatWillNotDo(t *testing.T) {
	t.Setenv("WEFT_NCCL", "/absent/libnccl.so.2")
	_, err := nccl.Load()
	require.ErrorContains(t, err, "need NCCL (/absent/libnccl.so.2")
	useMock(t, 2708)
	_, err = nccl.Load()
	require.ErrorContains(t, err, "version code 2708")
	t.Setenv("WEFT_NCCL", "libm.so.6")
	_, err = nccl.Load()
	require.ErrorContains(t, err, "libm.so.6 is not NCCL")
}

// queue is a CPU in a GPU's place. With no stream it runs nothing, and once it has
// been given work it is held up until the communicator is aborted.
type queue struct {
	device.Device
	stream uintptr
	fault  error
	aborts *library.Func
	held   bool
}

func (q *queue) Run(op device.Op) {
	if q.held = q.stream == 0; !q.held {
		q.Device.Run(op)
	}
}

func (q *queue) Sync() error {
	for q.held && int32(q.aborts.Call()) == 0 {
		time.Sleep(time.Millisecond)
	}
	return q.fault
}

func (q *queue) Stream() uintptr { return q.stream }

func (*queue) Aside(f func() error) error { return f() }

func (*queue) Pin() (*device.Flags, func() error, error) {
	return new(device.Flags), func() error { return nil }, nil
}

type agreeable struct{ device.Network }

func (agreeable) Run(*device.Cross) error { return nil }

func (agreeable) Close() error { return nil }

func TestBatchesOnAMock(t *testing.T) {
	mismatch := &device.Stall{Reason: device.Mismatch}
	for name, c := range map[string]struct {
		stream  uintptr
		timeout time.Duration
		abort   uint64
		fault   error
		want    error
	}{
		"delivered":             {1, time.Minute, 0, nil, nil},
		"after a failed kernel": {1, time.Minute, 0, mismatch, mismatch},
		"overdue":               {0, 300 * time.Millisecond, 0, nil, &device.Stall{Reason: device.Deadline, Peers: []int{5}}},
		"aborted":               {0, time.Minute, 1, nil, &device.Stall{Reason: device.Aborted, Peers: []int{5}}},
	} {
		t.Run(name, func(t *testing.T) {
			mock, err := library.Open(useMock(t, 22803))
			require.NoError(t, err)
			var aborts library.Func
			require.NoError(t, mock.Bind(map[string]*library.Func{"mockAborts": &aborts}))
			l, err := nccl.Load()
			require.NoError(t, err)
			require.Equal(t, "2.28.3", l.Version)
			backend, err := cpu.Open(device.Config{Ranks: 1, Threads: 1})
			require.NoError(t, err)
			defer backend.Close()
			inner, err := backend.Start(0, 1)
			require.NoError(t, err)
			n, err := l.Connect(nccl.Config{
				Ranks: 7, Queue: &queue{Device: inner, stream: c.stream, fault: c.fault, aborts: &aborts},
				Control: backend.Control(), Timeout: c.timeout, SpaceBytes: 16, Greeter: agreeable{},
				Gather: func(own []byte) ([][]byte, error) { return [][]byte{own}, nil },
			})
			require.NoError(t, err)

			d, got := device.Connect(inner, n, backend.Control()), make([]byte, 5)
			backend.Control().Abort.Store(c.abort)
			d.Upload(n.Space().Add(2), []byte("weft"))
			for range 3 * len(device.Flags{}) { // more than may be queued at once
				d.Run(&device.Cross{Sends: []device.Parcel{{Rank: 5, Offset: 2, Bytes: 4}}, Receives: []device.Parcel{{Rank: 5, Offset: 9, Bytes: 4}}})
				d.Run(&device.Copy{ // as a host shares what has arrived
					Dst: n.Space().Add(13), Src: n.Space().Add(2), Size: 1, Shape: [...]int{1, 1, 1, 1, 1},
				})
			}
			require.Equal(t, c.want, d.Sync())
			require.NoError(t, inner.Download(got, n.Space().Add(9)))
			switch {
			case c.want == nil:
				require.Equal(t, "weftw", string(got))
			case c.fault != nil:
				require.Equal(t, make([]byte, 5), got, "nothing may be sent")
			default:
				require.Zero(t, got[4], "nothing may follow the batch")
				require.NotZero(t, backend.Control().Abort.Load())
			}
			require.NoError(t, d.Close())
			require.EqualValues(t, 1, int32(aborts.Call()))
		})
	}
}
