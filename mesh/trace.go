package mesh

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"

	"github.com/weft/weft/internal/trace"
)

// WriteTrace writes what every rank has done so far, and whom it waited for, as
// JSON that Perfetto opens. It needs [Config.Trace]. Under a launcher every
// process calls it, as they do [Mesh.Do], and each is given the whole trace.
func (m *Mesh) WriteTrace(ctx context.Context, w io.Writer) error {
	if !m.config.Trace {
		return fmt.Errorf("%w: WriteTrace needs a mesh that was opened with Config.Trace", ErrMisuse)
	}
	records := make([]trace.Record, m.Size())
	err := m.Do(ctx, func(r *Rank) error {
		own := m.ranks[r.Index(All)-m.ranks[0].rank.ID]
		if records[own.rank.ID] = own.recorder.Record; m.peers == nil {
			return nil
		}
		return m.peers.shareRecords(records)
	})
	if err != nil {
		return err
	}
	return trace.Timeline(records).Write(w)
}

// shareRecords fills in those of the other processes.
func (p *peers) shareRecords(records []trace.Record) error {
	var own bytes.Buffer
	if err := gob.NewEncoder(&own).Encode(records[p.rank]); err != nil {
		return err
	}
	all, err := p.Gather(own.Bytes())
	for rank := 0; rank < len(all) && err == nil; rank++ {
		if rank != p.rank {
			err = gob.NewDecoder(bytes.NewReader(all[rank])).Decode(&records[rank])
		}
	}
	return err
}
