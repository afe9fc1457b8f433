package mesh

import (
	"context"
	"fmt"

	"github.com/weft/weft/internal/process"
)

// Announce returns, in every process, the message that the one with rank 0
// passed; the others' are ignored. It has no deadline and leaves the processor
// idle, so it is how a server's other processes wait for work. Calls are matched
// in order, and none may overlap a [Mesh.Do] or another Announce.
func (m *Mesh) Announce(ctx context.Context, message []byte) ([]byte, error) {
	if m.peers == nil {
		return message, m.faults.summary()
	}
	return m.peers.announce(ctx, message)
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
