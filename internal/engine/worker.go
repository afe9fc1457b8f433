package engine

import (
	"fmt"
	"slices"

	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Network is one rank's part of a model.
type Network interface {
	Forward(*layers.Batch) *tensor.Tensor
	Vocabulary() int
}

// Encoder is one rank's part of a model that has no head.
type Encoder interface {
	Encode(*layers.Batch) *tensor.Tensor
	Context() int
	Vocabulary() int
}

// Headless is an encoder in the place of a network. It is given only whole texts.
type Headless struct{ Encoder }

// Forward returns every token's hidden state.
func (h Headless) Forward(b *layers.Batch) *tensor.Tensor { return h.Encode(b) }

// A Worker carries out steps on one rank.
type Worker struct {
	rank      *mesh.Rank
	network   Network
	config    layers.CacheConfig
	cache     *layers.Cache
	size      int // the tokens that the cache has memory for
	sequences map[int]*layers.Sequence
	graphs    map[int]*decodeGraph // by rows
	entries   []layers.Entry

	// Draft, if set, carries out the steps of the draft model.
	Draft *Worker

	// Only rank 0 has these.
	meanwhile func()  // is called once a step is queued
	drawn     []Drawn // a token for each output of the last step
}

// A decodeGraph is a captured decode step, from ids to logits. Its batch outlasts the rest.
type decodeGraph struct {
	*tensor.Graph
	batch  *layers.Batch
	drawer *Drawer
	logits *tensor.Tensor
}

// NewWorker has an empty cache, which knows the network's layers.
func NewWorker(r *mesh.Rank, network Network, cache layers.CacheConfig) *Worker {
	w := &Worker{
		rank: r, network: network, config: cache, cache: layers.NewCache(r, cache), size: cache.Initial,
		sequences: map[int]*layers.Sequence{}, graphs: map[int]*decodeGraph{}, meanwhile: func() {},
	}
	if _, headless := network.(Headless); !headless {
		w.graph(1) // a cache learns its layers from a pass, which need not run
	}
	return w
}

// Run carries out a step. Every rank is given the same.
func (w *Worker) Run(s *Step) (err error) {
	if s.Draft {
		w = w.Draft
	}
	if len(s.Texts) > 0 {
		return w.encode(s)
	} else if s.Expand > 0 {
		return w.expand(s.Expand)
	}
	w.prepare(s)
	if len(w.entries) == 0 {
		return nil
	}
	if s.Decode {
		g := w.graph(DecodeRows(len(w.entries)))
		g.batch.Set(w.entries...)
		g.drawer.Set(s.Draws)
		g.Replay()
		g.drawer.Replay(g.logits)
		w.meanwhile()
		w.drawn, err = g.drawer.Read(w.drawn[:0])
		return err
	}
	scope := tensor.Enter(w.rank)
	defer scope.Exit()
	drawer := NewDrawer(w.rank, len(s.Draws))
	drawer.Set(s.Draws)
	logits := w.network.Forward(w.cache.Batch(w.entries...))
	if shape, outputs := logits.Shape(), len(s.Draws); !slices.Equal(shape, tensor.Shape{outputs, w.network.Vocabulary()}) {
		return fmt.Errorf("the network returned logits of shape %v for %d outputs and a vocabulary of %d", shape, outputs, w.network.Vocabulary())
	}
	drawer.Draw(logits)
	w.meanwhile()
	w.drawn, err = drawer.Read(w.drawn[:0])
	return err
}

// prepare finds room for the step's tokens, and lists them.
func (w *Worker) prepare(s *Step) {
	for _, e := range s.Edits {
		switch {
		case e.From != 0:
			w.sequences[e.Serial] = w.sequences[e.From].Fork(e.Length)
		case e.Length > 0:
			w.sequences[e.Serial].Truncate(e.Length)
		default:
			w.sequences[e.Serial].Free()
			delete(w.sequences, e.Serial)
		}
	}
	w.entries = w.entries[:0]
	for _, f := range s.Feeds {
		if f.Past == 0 {
			w.sequences[f.Serial] = w.cache.Add(len(f.IDs))
		}
		sequence := w.sequences[f.Serial]
		sequence.Grow(f.Past + len(f.IDs))
		w.entries = append(w.entries, layers.Entry{Sequence: sequence, IDs: f.IDs, Outputs: f.Outputs, Prompt: f.Prompt, Adapter: f.Adapter})
	}
}

// DecodeRows pads a decode batch, so that few sizes need a graph. Padding rows
// cost arithmetic, so small batches have none.
func DecodeRows(rows int) int {
	if rows > 8 {
		return (rows + 3) / 4 * 4
	}
	return rows
}

func (w *Worker) graph(rows int) *decodeGraph {
	g := w.graphs[rows]
	if g == nil {
		g = &decodeGraph{batch: w.cache.DecodeBatch(rows)}
		w.graphs[rows] = g
	}
	if g.Graph == nil {
		g.drawer = NewDrawer(w.rank, rows)
		g.Graph = tensor.Capture(w.rank, func() {
			scope := tensor.Enter(w.rank)
			g.logits = scope.Return(w.network.Forward(g.batch))
		})
	}
	return g
}

func (g *decodeGraph) close() {
	if g.Graph != nil {
		g.Close()
		g.drawer.Close()
		g.logits.Free()
		*g = decodeGraph{batch: g.batch}
	}
}
