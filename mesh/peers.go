package mesh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/internal/process"
)

// What the processes of a mesh tell each other.
const (
	offered   = process.Gone + 1 + iota // this rank's part of a Gather
	returned                            // it has finished a call, and its queue is empty
	failed                              // it knows a cause
	stalled                             // where it was waiting then
	announced                           // rank 0's message
	parted                              // it has let go of the others' heaps
	ping
	pong
)

// peers is the other processes of a mesh, as this one hears of them. Every
// process hears the same frames in the same order.
type peers struct {
	room    room
	cluster cluster // the same, if it is one
	rank    int
	faults  *faults
	timeout time.Duration
	changed chan struct{} // wakes await
	done    chan struct{} // the listener has ended

	mu       sync.Mutex
	members  []member
	call     int // the one that this process is in, or last was
	clean    int // the last that all finished before any fault
	messages [][]byte
}

type member struct {
	offers       [][]byte // not yet gathered
	calls        int      // finished
	silent       bool     // since the last ping
	parted, gone bool
}

func join(ctx context.Context, job *process.Job, f *faults) (_ *peers, err error) {
	p := &peers{
		rank: job.Rank, faults: f, timeout: f.timeout, members: make([]member, job.Size),
		changed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if job.Launcher == process.Weft {
		p.room, err = job.Join()
	} else {
		p.cluster, err = joinCluster(ctx, job, f)
		p.room = p.cluster
	}
	if err != nil {
		return nil, err
	}
	f.peers = p
	go p.listen()
	return p, nil
}

func (p *peers) send(kind process.Kind, payload []byte) (ok bool) {
	err := p.room.Send(kind, payload)
	if err != nil {
		p.faults.settle(fmt.Errorf("rank %d cannot reach the others: %w", p.rank, err))
	}
	return err == nil
}

func (p *peers) listen() {
	defer close(p.done)
	for {
		f, err := p.room.Receive()
		if err != nil {
			if p.cluster == nil {
				err = errors.New("the launcher has ended")
			}
			p.faults.settle(err)
			return
		}
		p.hear(f)
		if f.Kind == ping {
			p.send(pong, nil)
		}
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
}

func (p *peers) hear(f process.Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := &p.members[f.From]
	m.silent = false
	switch f.Kind {
	case process.Gone:
		m.gone = true
		p.faults.settle(fmt.Errorf("rank %d has died, or exited with the mesh open", f.From))
	case offered:
		m.offers = append(m.offers, f.Payload)
	case returned:
		if m.calls++; p.cluster != nil && f.From != p.rank {
			p.cluster.heard(f.From, f.Payload)
		}
		p.publishLeft()
		if p.faults.summary() == nil && p.lacking(func(o *member) bool { return o.calls < m.calls }) == nil {
			p.clean = m.calls
		}
	case failed:
		p.faults.heard(f.From == p.rank, f.Payload)
	case stalled:
		p.faults.noteWait(f.From, string(f.Payload))
	case parted:
		m.parted = true
	case announced:
		if p.rank != 0 {
			p.messages = append(p.messages, f.Payload)
		}
	}
}

// lacking lists the ranks of which something is true.
func (p *peers) lacking(is func(*member) bool) (ranks []int) {
	for rank := range p.members {
		if is(&p.members[rank]) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// publishLeft tells this process's waits who has returned from the current
// call. A rank sends that after its last signal, so the signal is there first.
func (p *peers) publishLeft() {
	var left uint64
	for rank, m := range p.members {
		if m.calls >= p.call {
			left |= 1 << rank
		}
	}
	p.faults.setLeft(left)
}

// errOverdue is await's own.
var errOverdue = errors.New("overdue")

// await waits for a condition, which it checks with the lock held. What was
// heard before a fault still counts.
func (p *peers) await(ctx context.Context, overdue <-chan time.Time, stop <-chan struct{}, ready func() bool) (err error) {
	if p.cluster != nil {
		defer p.cluster.Hurry()()
	}
	for {
		p.mu.Lock()
		ok := ready()
		p.mu.Unlock()
		if ok {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case <-p.changed:
		case <-stop:
			err = p.faults.summary()
		case <-overdue:
			err = errOverdue
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
}

// name puts the ranks that have not been heard into words. In a cluster all frames
// pass through rank 0, so one that cannot hear itself knows nothing of the rest.
func (p *peers) name(unheard []int) string {
	if p.cluster != nil && slices.Contains(unheard, p.rank) {
		unheard = []int{0}
	}
	return nameRanks(unheard)
}

// Gather returns what each rank passed, in rank order. Once the mesh is open, only
// a trace is gathered.
func (p *peers) Gather(own []byte) ([][]byte, error) {
	p.send(offered, own)
	var missing, left []int
	all := make([][]byte, len(p.members))
	err := p.await(context.Background(), time.After(p.timeout), p.faults.known, func() bool {
		if missing = p.lacking(func(m *member) bool { return len(m.offers) == 0 }); missing != nil {
			left = p.lacking(func(m *member) bool { return len(m.offers) == 0 && p.call > 0 && m.calls >= p.call })
			return left != nil
		}
		for rank := range p.members {
			m := &p.members[rank]
			all[rank], m.offers = m.offers[0], m.offers[1:]
		}
		return true
	})
	switch {
	case left != nil:
		err = fmt.Errorf("%w: %s returned without calling WriteTrace", ErrMisuse, nameRanks(left))
	case errors.Is(err, errOverdue) && p.call > 0:
		err = fmt.Errorf("%w after %v waiting for %s in WriteTrace", ErrTimeout, p.timeout, p.name(missing))
	case errors.Is(err, errOverdue):
		err = fmt.Errorf("%w after %v waiting for %s to open the mesh", ErrTimeout, p.timeout, p.name(missing))
	}
	return all, err
}

// Share implements device.Processes.
func (p *peers) Share(bytes int) ([]byte, error) { return p.room.Share(bytes) }

// Part implements device.Processes.
func (p *peers) Part() bool {
	p.send(parted, nil)
	return p.await(context.Background(), time.After(notice), nil, func() bool {
		return p.lacking(func(m *member) bool { return !m.parted && !m.gone }) == nil
	}) == nil
}

// agree fails unless every process describes the mesh alike.
func (p *peers) agree(description string) error {
	all, err := p.Gather([]byte(description))
	if err != nil {
		return err
	}
	if odd := slices.IndexFunc(all, func(d []byte) bool { return string(d) != string(all[0]) }); odd >= 0 {
		return fmt.Errorf("%w: rank 0 opened %s, but rank %d opened %s", ErrMisuse, all[0], odd, all[odd])
	}
	return nil
}

func (p *peers) beginCall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.call++
	p.publishLeft()
}

// endCall waits for the other processes to finish the call, so that all return
// the same outcome. They may take any time, as long as they still answer.
func (p *peers) endCall(ctx context.Context) error {
	var progress []byte
	if p.cluster != nil {
		progress = p.cluster.progress(p.rank)
	}
	p.send(returned, progress)
	clean := func() bool { return p.clean >= p.call }
	for {
		err := p.await(ctx, time.After(max(p.timeout, notice)), p.faults.known, clean)
		if errors.Is(err, errOverdue) {
			if err = p.rollCall(); err == nil {
				continue
			}
		}
		if err == nil {
			return nil
		}
		cause := p.faults.record(err)
		if p.await(context.Background(), nil, p.faults.known, clean) == nil {
			return nil // every process heard the call end before it heard of this
		}
		if errors.Is(cause, ErrTimeout) && !p.faults.unheard.Load() {
			// The others are about to say where they were waiting.
			_ = p.await(context.Background(), time.After(notice), nil, func() bool {
				return p.lacking(func(m *member) bool { return m.calls < p.call && !m.gone }) == nil
			})
		}
		return p.faults.summary()
	}
}

// rollCall finds processes that have been stopped.
func (p *peers) rollCall() error {
	p.mu.Lock()
	for rank := range p.members {
		p.members[rank].silent = true
	}
	p.mu.Unlock()
	p.send(ping, nil)
	var silent []int
	err := p.await(context.Background(), time.After(notice), p.faults.known, func() bool {
		silent = p.lacking(func(m *member) bool { return m.silent })
		return silent == nil
	})
	if !errors.Is(err, errOverdue) {
		return nil // any fault is for the caller's next wait to find
	}
	return fmt.Errorf("rank %d: %w waiting for %s to answer", p.rank, ErrTimeout, p.name(silent))
}

func (p *peers) announce(ctx context.Context, message []byte) ([]byte, error) {
	if p.rank == 0 {
		if len(message) > process.MaxPayload {
			return nil, p.faults.record(fmt.Errorf("%w: rank 0 announced %d bytes, and the limit is 256 MiB", ErrMisuse, len(message)))
		}
		if p.faults.summary() != nil || !p.send(announced, message) {
			return nil, p.faults.summary()
		}
		return message, nil
	}
	message = nil
	err := p.await(ctx, nil, p.faults.known, func() bool {
		if len(p.messages) == 0 {
			return false
		}
		message, p.messages = p.messages[0], p.messages[1:]
		return true
	})
	return message, err
}

func (p *peers) leave() error {
	err := p.room.Leave()
	<-p.done
	return errors.Join(err, p.room.Close())
}
