package engine

import (
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A Draw is what is done with one row of logits. The zero value takes the likeliest token.
type Draw struct {
	device.Sampling
	edits  edits
	hooked bool

	// Measures finds the likelihood of the token that is drawn, or of a given target, with Top alternatives.
	Measures, given bool
	Top, target     int
	// WantsLogits has rank 0 read the row into Logits. Such a row has no edits.
	WantsLogits bool

	// Only rank 0 has the rest.
	Logits []float32
	hook   func(logits []float32) error
	scored *Job // which takes a target's likelihood at this place of its lists
	place  int
}

// Drawn is the result of a [Draw].
type Drawn struct {
	device.Scored
	Likelihood *Likelihood
	err        error // of its hook
}

// A Drawer carries out the draws of steps that have so many rows of logits, on one rank. Every
// rank calls Set, then Draw or Replay, then Read. Its memory belongs to the scope that those
// are called in, which must be the one that it was made in.
type Drawer struct {
	rank     *mesh.Rank
	rows     int
	sampler  *Sampler
	adjuster adjuster
	meter    meter
	graphs   []*drawGraph // the last to be used first

	// Of the step:
	draws      []Draw
	stages     stages
	logits     *tensor.Tensor
	results    drawResults
	eager      bool // so the results are no graph's
	hookErrors []error

	samplings []device.Sampling
	tokens    []device.Scored
	hookRow   []float32
}

// stages is what some row of a step needs. The step pays for no others.
type stages struct {
	adjust, hook, truncate, top bool
	measured                    int // lines
}

type drawResults struct {
	drawn *tensor.Tensor
	measurement
}

func (r drawResults) free() {
	if r.drawn.Free(); r.records != nil {
		r.records.Free()
	}
}

type drawGraph struct {
	*tensor.Graph
	stages
	drawResults
}

// A graph keeps its temporaries to itself, so a drawer has few, and none that copies many rows.
const drawGraphs, capturedLines = 4, 16

// NewDrawer is for so many rows.
func NewDrawer(r *mesh.Rank, rows int) *Drawer {
	return &Drawer{rank: r, rows: rows, sampler: NewSampler(r, rows, false), tokens: make([]device.Scored, rows)}
}

func (d *Drawer) leads() bool { return d.rank.Index(mesh.All) == 0 }

// Set gives the first rows their draws, which it keeps until Read. It may precede their logits.
func (d *Drawer) Set(draws []Draw) {
	if d.eager {
		d.results.free()
	}
	d.draws, d.samplings, d.eager, d.hookErrors = draws, d.samplings[:0], false, nil
	var s stages
	for i := range draws {
		draw := &draws[i]
		d.samplings = append(d.samplings, draw.Sampling)
		s.adjust, s.hook, s.truncate = s.adjust || draw.edits.any(), s.hook || draw.hooked, s.truncate || truncates(draw.Sampling)
	}
	d.sampler.Set(d.samplings)
	if s.adjust && d.adjuster.set(core.Inside(d.rank), draws, d.rows) {
		d.closeGraphs(func(g *drawGraph) bool { return g.adjust })
	}
	s.measured, s.top = d.meter.set(d.rank, draws, d.rows)
	d.stages, d.sampler.truncate = s, s.truncate
}

// Draw queues the draws, and returns a replicated [device.Scored] for each row, which is good
// until the next Set. It may overwrite the rows of logits that have edits.
func (d *Drawer) Draw(logits *tensor.Tensor) *tensor.Tensor {
	d.logits, d.results, d.eager = logits, d.queue(logits), true
	return d.results.drawn
}

func (d *Drawer) queue(logits *tensor.Tensor) (results drawResults) {
	s, scope := d.stages, tensor.Enter(d.rank)
	var kept *core.Tensor
	if s.measured > 0 {
		logits = core.Handle[tensor.Tensor](summed(logits, false))
		kept = d.meter.keep(logits, s.measured, s.adjust)
	}
	x := summed(logits, s.truncate)
	if s.adjust {
		if x.Type != dtype.F32 {
			x = core.Inside(tensor.Cast(core.Handle[tensor.Tensor](x), dtype.F32))
		}
		x = core.Apply("sampling", adjust{}, x, d.adjuster.settings, d.adjuster.lists)
	}
	if results.drawn = d.sampler.drawSummed(x); s.hook {
		results.drawn = d.redrawHooked(core.Handle[tensor.Tensor](x), results.drawn)
	}
	if kept == nil {
		scope.Exit(results.drawn)
		return results
	}
	results.measurement = d.meter.measure(kept, results.drawn, s.top)
	scope.Exit(results.drawn, results.records)
	return results
}

// Replay is Draw by a graph where it can be, for logits that are the same tensor at every call.
func (d *Drawer) Replay(logits *tensor.Tensor) *tensor.Tensor {
	s := d.stages
	if s.hook || s.measured > capturedLines {
		return d.Draw(logits)
	}
	at := slices.IndexFunc(d.graphs, func(g *drawGraph) bool { return g.stages == s })
	if at < 0 {
		d.closeGraphs(func(g *drawGraph) bool { return len(d.graphs) == drawGraphs && g == d.graphs[drawGraphs-1] })
		g := &drawGraph{stages: s}
		g.Graph = tensor.Capture(d.rank, func() { g.drawResults = d.queue(logits) })
		at, d.graphs = len(d.graphs), append(d.graphs, g)
	}
	g := d.graphs[at]
	copy(d.graphs[1:], d.graphs[:at])
	d.graphs[0], d.logits, d.results = g, logits, g.drawResults
	g.Replay()
	return g.drawn
}

func (d *Drawer) closeGraphs(which func(*drawGraph) bool) {
	d.graphs = slices.DeleteFunc(d.graphs, func(g *drawGraph) bool {
		if !which(g) {
			return false
		}
		g.Close()
		g.free()
		return true
	})
}

// Close releases its graphs and its memory.
func (d *Drawer) Close() {
	d.closeGraphs(func(*drawGraph) bool { return true })
	if d.eager {
		d.results.free()
	}
	for _, t := range []*core.Tensor{d.sampler.settings, d.adjuster.settings, d.adjuster.lists, core.Inside(d.meter.lines)} {
		if t != nil {
			t.Free()
		}
	}
}

// Read waits for the draws, and on rank 0 appends their results.
func (d *Drawer) Read(to []Drawn) ([]Drawn, error) {
	draws := d.draws
	err := d.readLogits()
	if d.draws = nil; err != nil || !d.leads() {
		return to, err
	}
	if err := core.Inside(d.results.drawn).Download(bytesOf(d.tokens), 0); err != nil {
		return to, err
	}
	start := len(to)
	for row, token := range d.tokens[:len(draws)] {
		if to = append(to, Drawn{Scored: token}); d.hookErrors != nil {
			to[start+row].err = d.hookErrors[row]
		}
	}
	if d.stages.measured > 0 {
		err = d.meter.deliver(d.results.measurement, draws, to[start:])
	}
	return to, err
}
