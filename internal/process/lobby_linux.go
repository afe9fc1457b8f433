package process

import (
	"bufio"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A lobby is the launcher's side of every room.
type lobby struct {
	mu     sync.Mutex
	joined []int  // how many rooms each rank has asked for
	ended  []bool // its process has
	rooms  map[int]*relay
	// order lists ranks as they are first seen to end. A death shows on a room's
	// socket before any peer hears of it, but that peer may be reaped sooner.
	order []int
}

// A relay is the launcher's side of one room.
type relay struct {
	number   int
	memory   int // closed once nobody is still to come
	expected int
	seats    []seat
}

// A seat queues a member's frames without limit, so that one which has stopped
// reading holds up nobody else.
type seat struct {
	queue []byte
	wake  chan struct{}
	gone  bool
}

func newLobby(ranks int) *lobby {
	return &lobby{joined: make([]int, ranks), ended: make([]bool, ranks), rooms: map[int]*relay{}}
}

// serve answers a rank's requests until its socket is shut down.
func (l *lobby) serve(rank, socket int) {
	for {
		var n int
		if err := again(func() (err error) { n, err = unix.Read(socket, make([]byte, 1)); return err }); err != nil || n == 0 {
			return
		}
		if l.admit(rank, socket) != nil {
			// A reply with no descriptors tells the rank, which then fails.
			_ = unix.Sendmsg(socket, []byte{0}, nil, nil, unix.MSG_NOSIGNAL)
		}
	}
}

func (l *lobby) admit(rank, socket int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	room, err := l.room(l.joined[rank])
	if err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pair[1])
	err = again(func() error {
		return unix.Sendmsg(socket, []byte{1}, unix.UnixRights(pair[1], room.memory), nil, unix.MSG_NOSIGNAL)
	})
	l.joined[rank]++
	l.arrived(room)
	conn := os.NewFile(uintptr(pair[0]), "rank")
	go l.listen(room, rank, conn)
	go l.deliver(&room.seats[rank], conn)
	return err
}

func (l *lobby) room(number int) (*relay, error) {
	if room := l.rooms[number]; room != nil {
		return room, nil
	}
	memory, err := unix.MemfdCreate("weft-heap", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	room := &relay{number: number, memory: memory, expected: len(l.joined), seats: make([]seat, len(l.joined))}
	l.rooms[number] = room
	for i := range room.seats {
		room.seats[i].wake = make(chan struct{}, 1)
	}
	for rank, ended := range l.ended {
		if ended {
			room.post(Frame{From: rank, Kind: Gone})
			l.arrived(room)
		}
	}
	return room, nil
}

// arrived counts a rank that has come, or never will.
func (l *lobby) arrived(room *relay) {
	if room.expected--; room.expected == 0 {
		unix.Close(room.memory)
		delete(l.rooms, room.number)
	}
}

// end tells the rooms that a rank has not joined to expect it no longer. The
// others learn from its socket, after all that it sent.
func (l *lobby) end(rank int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended[rank], l.order = true, append(l.order, rank)
	for number, room := range l.rooms {
		if number >= l.joined[rank] {
			room.post(Frame{From: rank, Kind: Gone})
			l.arrived(room)
		}
	}
}

// post is called with the lobby locked, which puts all frames in one order.
func (r *relay) post(f Frame) {
	data := f.Append(nil)
	for i := range r.seats {
		s := &r.seats[i]
		if s.gone {
			continue
		}
		s.queue, s.gone = append(s.queue, data...), f.Kind == Gone && f.From == i
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

func (l *lobby) listen(room *relay, rank int, conn *os.File) {
	defer conn.Close()
	for reader := bufio.NewReader(conn); ; {
		f, err := ReadFrame(reader)
		if err != nil {
			f = Frame{Kind: Gone}
		}
		f.From = rank
		l.mu.Lock()
		if err != nil {
			l.order = append(l.order, rank)
		}
		room.post(f)
		l.mu.Unlock()
		if f.Kind == Gone {
			return
		}
	}
}

func (l *lobby) deliver(s *seat, conn *os.File) {
	for range s.wake {
		l.mu.Lock()
		data, gone := s.queue, s.gone
		s.queue = nil
		l.mu.Unlock()
		if gone {
			return
		}
		_, _ = conn.Write(data) // if it has gone, listen finds out
	}
}
