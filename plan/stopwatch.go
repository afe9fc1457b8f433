package plan

import (
	"context"
	"slices"
	"time"

	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A stopwatch times probes on every rank of a mesh at once. Its first error sticks.
type stopwatch struct {
	ctx   context.Context
	ranks *mesh.Mesh
	err   error
}

func (s *stopwatch) do(f func(r *mesh.Rank, id int) error) float64 {
	start := time.Now()
	if s.err == nil {
		s.err = s.ranks.Do(s.ctx, func(r *mesh.Rank) error { return f(r, r.Index(mesh.All)) })
	}
	return time.Since(start).Seconds()
}

// time is the median seconds of one of a probe's operations.
func (s *stopwatch) time(p probe) float64 {
	const samples, sampleSeconds = 9, 0.02
	graphs, scopes := make([]*tensor.Graph, s.ranks.Size()), make([]tensor.Scope, s.ranks.Size())
	trips, runs := make([]func(*tensor.Graph) error, s.ranks.Size()), make([]func(), s.ranks.Size())
	s.do(func(r *mesh.Rank, id int) error {
		scopes[id] = tensor.Enter(r)
		op, trip := p.prepare(r)
		trips[id], runs[id] = trip, func() {
			for i := range p.count {
				scope := tensor.Enter(r)
				op(i)
				scope.Exit()
			}
		}
		if graphs[id] = tensor.Capture(r, runs[id]); !p.eager {
			runs[id] = graphs[id].Replay
		}
		return nil
	})
	sample := func(replays int) (seconds float64) {
		if trips[0] != nil {
			for range replays {
				seconds += s.do(func(_ *mesh.Rank, id int) error { return trips[id](graphs[id]) })
			}
			return seconds / float64(replays)
		}
		return s.do(func(r *mesh.Rank, id int) error {
			for range replays {
				runs[id]()
			}
			return r.Sync()
		}) / float64(replays)
	}
	sample(1) // which touches the memory and loads the kernels
	replays := int(min(sampleSeconds/sample(1), 1000)) + 1
	times := make([]float64, samples)
	for i := range times {
		times[i] = sample(replays)
	}
	s.do(func(_ *mesh.Rank, id int) error {
		graphs[id].Close()
		scopes[id].Exit()
		return nil
	})
	slices.Sort(times)
	return times[samples/2] / float64(p.count)
}
