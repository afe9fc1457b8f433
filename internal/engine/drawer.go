package engine

import (
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A Draw is what is done with one row of logits. The zero value takes the likeliest token.
type Draw struct {
	device.Sampling

	// WantsLogits has rank 0 read the row into Logits.
	WantsLogits bool
	Logits      []float32
	// Scores has rank 0 read the log-probability of Target.
	Scores  bool
	Target  int
	logProb *float32
}

// Drawn is the result of a [Draw].
type Drawn struct {
	device.Scored
	Likelihood *Likelihood
}

// A Drawer carries out the draws of steps that have so many rows of logits, on one rank. Every
// rank calls Set, then Draw or Replay, then Read. Its memory belongs to the scope that it was made in.
type Drawer struct {
	rank      *mesh.Rank
	samplers  [2]*Sampler // the second truncates
	graphs    [2]*tensor.Graph
	results   [2]*tensor.Tensor
	samplings []device.Sampling

	draws         []Draw
	kind          int
	logits, drawn *tensor.Tensor
}

// NewDrawer is for so many rows.
func NewDrawer(r *mesh.Rank, rows int) *Drawer {
	return &Drawer{rank: r, samplers: [2]*Sampler{NewSampler(r, rows, false), NewSampler(r, rows, true)}}
}

// Set gives the first rows their draws, which it keeps until Read. It may precede their logits.
func (d *Drawer) Set(draws []Draw) {
	d.draws, d.kind, d.samplings = draws, 0, d.samplings[:0]
	for _, draw := range draws {
		if d.samplings = append(d.samplings, draw.Sampling); truncates(draw.Sampling) {
			d.kind = 1
		}
	}
	d.samplers[d.kind].Set(d.samplings)
}

// Draw queues the draws, and returns a replicated [device.Scored] for each row.
func (d *Drawer) Draw(logits *tensor.Tensor) *tensor.Tensor {
	d.logits, d.drawn = logits, d.samplers[d.kind].Draw(logits)
	return d.drawn
}

// Replay is Draw by a graph, for logits that are the same tensor at every call.
func (d *Drawer) Replay(logits *tensor.Tensor) *tensor.Tensor {
	if d.graphs[d.kind] == nil {
		d.graphs[d.kind] = tensor.Capture(d.rank, func() { d.results[d.kind] = d.Draw(logits) })
	}
	d.graphs[d.kind].Replay()
	d.logits, d.drawn = logits, d.results[d.kind]
	return d.drawn
}

// Close releases its graphs.
func (d *Drawer) Close() {
	for _, g := range d.graphs {
		if g != nil {
			g.Close()
		}
	}
}

// Read waits for the draws, and on rank 0 appends their results.
func (d *Drawer) Read(to []Drawn) ([]Drawn, error) {
	if err := d.readLogProbs(d.logits); err != nil {
		return to, err
	}
	if err := d.readLogits(); err != nil || d.rank.Index(mesh.All) != 0 {
		return to, err
	}
	values, err := tensor.Read[int64](d.drawn)
	if err != nil {
		return to, err
	}
	for _, v := range values[:len(d.draws)] {
		to = append(to, Drawn{Scored: device.Scored(v)})
	}
	return to, nil
}

// readLogits gathers the logits on rank 0 alone, which reads them straight into the
// draws that want them.
func (d *Drawer) readLogits() error {
	if !slices.ContainsFunc(d.draws, func(draw Draw) bool { return draw.WantsLogits }) {
		return nil
	}
	scope := tensor.Enter(d.rank)
	defer scope.Exit()
	rows := make([]tensor.Range, d.rank.Size(mesh.Axis0))
	rows[0].End = d.logits.Shape()[0]
	all := core.Inside(tensor.Cast(ccl.Redistribute(d.logits, tensor.Shard(mesh.Axis0, 0).Ranges(rows...)), dtype.F32))
	if d.rank.Index(mesh.All) != 0 {
		return nil
	}
	for i, draw := range d.draws {
		if draw.WantsLogits {
			if err := all.Download(core.Bytes(draw.Logits), dtype.F32.Bytes(i*len(draw.Logits))); err != nil {
				return err
			}
		}
	}
	return nil
}
