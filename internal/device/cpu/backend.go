package cpu

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu/simd"
)

type backend struct {
	config  device.Config
	pace    pace
	control device.Control

	mu     sync.Mutex
	memory memory
	heaps  []device.Ptr
}

// Open returns the back end for ranks that share this host's cores.
func Open(config device.Config) (device.Backend, error) {
	if err := simd.Err(); err != nil {
		return nil, err
	}
	// GOMAXPROCS already reflects the affinity mask and any cgroup quota.
	cores, sharing := runtime.GOMAXPROCS(0), cmp.Or(config.Sharing, config.Ranks)
	if config.Threads == 0 {
		config.Threads = max(1, cores/sharing)
	}
	b := &backend{config: config, heaps: make([]device.Ptr, config.Ranks)}
	b.pace.processes = config.Processes != nil
	if sharing*config.Threads <= cores {
		// With fewer cores than threads, spinning only delays the thread that
		// is being waited for.
		b.pace.spins = 4000
	}
	return b, nil
}

func (b *backend) Control() *device.Control { return &b.control }

func (b *backend) Start(rank, heapBytes int) (device.Device, error) {
	if err := b.reserveHeap(rank, heapBytes); err != nil {
		return nil, fmt.Errorf("symmetric heap: %w", err)
	}
	return &Device{
		control: &b.control, timeout: b.config.Timeout, workers: newWorkers(b.config.Threads, b.pace, &b.control),
		sharing: max(b.config.Sharing, b.config.Ranks),
	}, nil
}

func (b *backend) reserveHeap(rank, bytes int) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.config.Processes == nil {
		b.heaps[rank], err = b.memory.reserve(bytes, false)
		return err
	}
	bytes = roundUp(bytes, os.Getpagesize())
	all, err := b.config.Processes.Share(bytes * len(b.heaps))
	if err == nil {
		err = withRoom(0, func() {})
	}
	if err != nil {
		return err
	}
	for i := range b.heaps {
		b.heaps[i] = addressOf(all[i*bytes:])
	}
	return nil
}

func (b *backend) Heaps() ([]device.Ptr, error) { return b.heaps, nil }

func (b *backend) Close() error { return b.memory.freeAll() }
