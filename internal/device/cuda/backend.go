//go:build linux && !static

package cuda

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

// maxSharing is the number of ranks that may share a card.
const maxSharing = 8

type backend struct {
	system   *system
	config   device.Config
	cards    []card // those of the system that this mesh uses
	pinned   *pinned
	ranks    []int            // of this process
	streams  []*driver.Stream // by rank
	heaps    []device.Ptr
	imports  []device.Ptr // the heaps of other processes
	exported bool
	lobby    *lobby // nil among processes
	// oneCard lets collectives order memory for the card and not the system.
	oneCard bool
}

// pinned is the host memory that kernels and copies can reach.
type pinned struct {
	control device.Control
	_       [device.Line]byte
	ranks   [device.MaxRanks]mailbox
}

// mailbox is where a card leaves things for one rank.
type mailbox struct {
	faults kernels.Faults
	inbox  [4096]byte
}

// Open returns the back end for ranks on this host's GPUs.
func Open(config device.Config) (device.Backend, error) {
	s, err := loadSystem()
	if err != nil {
		return nil, err
	}
	if most := min(maxSharing*len(s.cards), device.MaxRanks); config.Ranks < 1 || config.Ranks > most {
		return nil, fmt.Errorf("%d ranks do not fit on %d GPU(s), as at most %d may share one: use from 1 to %d ranks",
			config.Ranks, len(s.cards), maxSharing, most)
	}
	b := &backend{system: s, config: config, cards: s.cards[:min(config.Ranks, len(s.cards))], heaps: make([]device.Ptr, config.Ranks)}
	b.streams = make([]*driver.Stream, config.Ranks)
	for rank := range config.Ranks {
		if config.Processes == nil || config.Processes.Rank() == rank {
			b.ranks = append(b.ranks, rank)
		}
	}
	if err := s.gated(b.connect); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	if config.Processes == nil {
		b.lobby, b.oneCard = newLobby(config, b.Control(), &s.gate), len(b.cards) == 1
	}
	return b, nil
}

func (b *backend) card(rank int) *card { return &b.cards[rank%len(b.cards)] }

func (b *backend) connect() (err error) {
	for _, rank := range b.ranks {
		i, c := rank%len(b.cards), b.card(rank)
		if c.Major < 8 {
			return fmt.Errorf("GPU %d (%s) has compute capability %d.%d, and 8.0 is needed: choose another with CUDA_VISIBLE_DEVICES, or use the CPU",
				i, c.Name, c.Major, c.Minor)
		}
		if c.context == 0 {
			if c.context, err = c.Context(); err != nil {
				return fmt.Errorf("GPU %d: %w", i, err)
			}
		}
	}
	for i := 0; i < len(b.cards) && b.config.Processes == nil; i++ {
		if err := b.cards[i].context.Do(func() error { return b.reachPeers(i) }); err != nil {
			return err
		}
	}
	// Streams that are made one after another get different hardware queues.
	for _, rank := range b.ranks {
		if err := b.card(rank).context.Do(func() error {
			stream, err := driver.NewStream()
			if err == nil {
				b.streams[rank] = stream
			}
			return err
		}); err != nil {
			return err
		}
	}
	return b.card(b.ranks[0]).context.Do(func() (err error) {
		b.pinned, err = driver.AllocHost[pinned]()
		return err
	})
}

func (b *backend) reachPeers(from int) error {
	for to := range b.cards {
		if to == from {
			continue
		}
		reaches, err := b.cards[from].Reaches(&b.cards[to].Card)
		if err != nil {
			return err
		}
		if !reaches {
			return fmt.Errorf("GPU %d has no peer access to GPU %d: set CUDA_VISIBLE_DEVICES to cards that have (see nvidia-smi topo -p2p r), or to one card", from, to)
		}
		if err := driver.EnablePeer(b.cards[to].context); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) Control() *device.Control { return &b.pinned.control }

func (b *backend) Start(rank, heapBytes int) (device.Device, error) {
	runtime.LockOSThread() // until the device is closed, since the context belongs to the thread
	if b.config.Processes != nil {
		heapBytes = ceil(heapBytes, exportBytes) * exportBytes
	}
	d := newDevice(b, rank)
	if err := d.start(heapBytes); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (b *backend) Close() (err error) {
	b.system.gate.Lock()
	defer b.system.gate.Unlock()
	if b.system.spinner == b {
		b.system.spinner = nil
	}
	for _, p := range b.imports {
		err = errors.Join(err, b.card(b.ranks[0]).context.Do(func() error { return driver.CloseImport(p) }))
	}
	if b.exported && !b.config.Processes.Part() {
		// Freeing what a peer still maps is undefined, so it waits for our exit.
		b.heaps[b.ranks[0]] = 0
	}
	for rank, stream := range b.streams {
		if stream == nil {
			continue
		}
		err = errors.Join(err, b.card(rank).context.Do(func() error {
			if b.heaps[rank] == 0 {
				return stream.Destroy()
			}
			return errors.Join(driver.Free(b.heaps[rank]), stream.Destroy())
		}))
	}
	if b.pinned != nil {
		err = errors.Join(err, b.card(b.ranks[0]).context.Do(func() error { return driver.FreeHost(b.pinned) }))
	}
	b.streams, b.imports, b.pinned, b.exported = nil, nil, nil, false
	return err
}
