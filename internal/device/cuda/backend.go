//go:build linux && !static

package cuda

import (
	"errors"
	"runtime"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
)

type backend struct {
	system      *system
	config      device.Config
	cards       []card        // those of the system that this process uses
	assigned    []driver.Card // to each rank of the mesh, on any host
	sharing     int           // ranks on the fullest card
	pinned      *pinned
	ranks       []int            // of this process
	streams     []*driver.Stream // by rank
	hostBarrier *hostBarrier     // nil among processes

	heaps     []device.Ptr
	heapBytes int          // of each, among processes
	onCard    []device.Ptr // by rank, those that this process allocated on a card
	imports   []device.Ptr // those on the cards of other processes
	exported  bool
	// noPeers is why the heaps are in host memory, or "" if they are on the cards.
	noPeers    string
	onHost     [][]byte // by rank, those that this process allocated there
	registered []byte   // those of all processes
	// oneCard lets collectives order memory for the card and not the system.
	oneCard bool
	// portable keeps to the kernels that every card can run.
	portable bool
}

// pinned is the host memory that kernels and copies can reach.
type pinned struct {
	control device.Control
	_       [device.CacheLine]byte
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
	noPeers, err := forcedRoute()
	if err != nil {
		return nil, err
	}
	cards, assigned, err := s.assignCards(config)
	if err != nil {
		return nil, err
	}
	return s.open(config, cards, assigned, noPeers)
}

func (s *system) open(config device.Config, cards []card, assigned []driver.Card, noPeers string) (_ device.Backend, err error) {
	b := &backend{
		system: s, config: config, cards: cards, assigned: assigned, sharing: fullest(assigned), noPeers: noPeers,
		streams: make([]*driver.Stream, config.Ranks), heaps: make([]device.Ptr, config.Ranks),
		onCard: make([]device.Ptr, config.Ranks), onHost: make([][]byte, config.Ranks),
	}
	if b.portable, err = forcedPortable(); err != nil {
		return nil, err
	}
	for rank := range config.Ranks {
		if config.Processes == nil || config.Processes.Rank() == rank {
			b.ranks = append(b.ranks, rank)
		}
	}
	if err := s.gated(b.connect); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	if config.Processes == nil {
		b.hostBarrier, b.oneCard = newHostBarrier(config, b.Control(), &s.gate), len(b.cards) == 1 && b.noPeers == ""
	}
	return b, nil
}

func (b *backend) card(rank int) *card { return &b.cards[rank%len(b.cards)] }

func (b *backend) connect() (err error) {
	for i := range b.cards {
		if err := b.system.prepare(&b.cards[i]); err != nil {
			return err
		}
	}
	if b.noPeers == "" {
		b.noPeers = enablePeers(b.cards)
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

func (b *backend) Control() *device.Control { return &b.pinned.control }

func (b *backend) Start(rank, heapBytes int) (device.Device, error) {
	runtime.LockOSThread() // until the device is closed, since the context belongs to the thread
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
	err = b.releaseHeaps()
	for rank, stream := range b.streams {
		if stream != nil {
			err = errors.Join(err, b.card(rank).context.Do(stream.Destroy))
		}
	}
	if b.pinned != nil {
		err = errors.Join(err, b.card(b.ranks[0]).context.Do(func() error { return driver.FreeHost(b.pinned) }))
	}
	b.streams, b.pinned = nil, nil
	return err
}
