//go:build linux && !static

package mpi

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/weft/weft/internal/process"
)

// A letter is some frames, after their length. Those that do not fit follow as an annex.
const letterBytes, envelopeBytes = 8 << 10, 4

// An inbox takes one rank's letters. MPI_ANY_SOURCE would need only one, but with it
// MPICH 5 loses letters that come from this host and from another at once.
type inbox struct {
	rank          int
	letter, annex []byte
	arriving      []transfer
}

// mail is a letter on its way to some ranks.
type mail struct {
	memory    []byte
	transfers []transfer
}

func (r *Room) post(frames []process.Frame, to []int) {
	data := make([]byte, envelopeBytes)
	for _, f := range frames {
		data = f.Append(data)
	}
	binary.LittleEndian.PutUint32(data, uint32(len(data)-envelopeBytes))
	memory, err := r.allocate(len(data))
	m := mail{memory: memory}
	copy(memory, data)
	for i := 0; i < len(to) && err == nil; i++ {
		if len(data) <= letterBytes {
			err = r.begin(&m.transfers, r.send, memory, to[i], r.firstTag+letterTag)
		} else {
			err = cmp.Or(r.begin(&m.transfers, r.send, memory[:envelopeBytes], to[i], r.firstTag+letterTag),
				r.begin(&m.transfers, r.send, memory[envelopeBytes:], to[i], r.firstTag+annexTag))
		}
	}
	r.sent, r.err = append(r.sent, m), cmp.Or(r.err, err)
}

// collect reads the next letter, if one has come.
func (r *Room) collect(in *inbox) (came bool, err error) {
	if len(in.arriving) == 0 {
		err = r.begin(&in.arriving, r.receive, in.letter, in.rank, r.firstTag+letterTag)
	}
	if err = cmp.Or(err, r.poll(&in.arriving, true)); err != nil || len(in.arriving) > 0 {
		return false, err
	}
	length, text := int(binary.LittleEndian.Uint32(in.letter)), in.annex
	switch {
	case text != nil:
		defer r.release(text)
		in.annex = nil
	case envelopeBytes+length <= letterBytes:
		text = in.letter[envelopeBytes:][:length]
	default:
		if in.annex, err = r.allocate(length); err != nil {
			return false, err
		}
		return true, r.begin(&in.arriving, r.receive, in.annex, in.rank, r.firstTag+annexTag)
	}
	for reader := bytes.NewReader(text); reader.Len() > 0; {
		f, err := process.ReadFrame(reader)
		if err != nil {
			return false, err
		}
		if r.me == 0 {
			r.submit(f)
		} else {
			r.accept(f)
		}
	}
	return true, nil
}
