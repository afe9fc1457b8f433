package process

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"time"
)

// Kind tells frames apart. All but Gone are the members' to define.
type Kind uint8

// Gone is the last frame from a member, sent for it once it has closed the room
// or ended. It may never have joined.
const Gone Kind = 0

// Frame is one message.
type Frame struct {
	From    int
	Kind    Kind
	Payload []byte
}

// MaxPayload is the most bytes in a frame.
const MaxPayload = 1 << 28

// headerBytes holds the payload's length, the sender and the kind.
const headerBytes = 6

// Append adds the frame's encoding to data.
func (f Frame) Append(data []byte) []byte {
	data = binary.LittleEndian.AppendUint32(slices.Grow(data, headerBytes+len(f.Payload)), uint32(len(f.Payload)))
	return append(append(data, byte(f.From), byte(f.Kind)), f.Payload...)
}

// ReadFrame is the inverse of [Frame.Append].
func ReadFrame(r io.Reader) (Frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Frame{}, err
	}
	f := Frame{int(header[4]), Kind(header[5]), make([]byte, min(binary.LittleEndian.Uint32(header[:]), MaxPayload))}
	_, err := io.ReadFull(r, f.Payload)
	return f, err
}

// Memory is a file that the members on one host map.
type Memory struct {
	File   *os.File
	mapped []byte
}

// Close unmaps the memory, which goes once every member has.
func (m *Memory) Close() error {
	if m.File == nil {
		return nil
	}
	return errors.Join(m.unmap(), m.File.Close())
}

// Room is one process's seat in one mesh.
type Room struct {
	Memory
	socket *os.File
	reader *bufio.Reader
}

// Send passes a frame to every member. It is safe for concurrent use.
func (r *Room) Send(kind Kind, payload []byte) error {
	// The launcher always reads, unless it has been stopped.
	if err := r.socket.SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	_, err := r.socket.Write(Frame{Kind: kind, Payload: payload}.Append(nil))
	return err
}

// Receive waits for the next frame. It fails once the room is closed or the
// launcher has ended.
func (r *Room) Receive() (Frame, error) { return ReadFrame(r.reader) }

// Leave gives up the seat. Shared memory stays until Close.
func (r *Room) Leave() error {
	_ = r.Send(Gone, nil) // tells leaving from dying; the launcher may have ended
	return r.socket.Close()
}
