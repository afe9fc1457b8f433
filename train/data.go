package train

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/weft/weft/internal/dataset"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/tokenizer"
)

// A row is a sequence, up to the token before the last that counts.
type row struct {
	ids     []int32
	targets []int32 // for the last of the ids, from the first that predicts a counted token
	length  int     // of the whole sequence
	counted int
}

// A file is a set of rows, first as text and then as tokens.
type file struct {
	path  string
	lines []dataset.Line
	rows  []row
}

// readFile takes the whole file, so that a fault in its last line does not wait for a model.
func readFile(path string) (*file, error) {
	f := &file{path: path}
	if path == "" {
		return f, nil
	}
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	for line, err := range dataset.Read(in) {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		f.lines = append(f.lines, line)
	}
	if len(f.lines) == 0 {
		return nil, fmt.Errorf("%s has no rows", path)
	}
	return f, nil
}

// An encoder makes rows that fit a model.
type encoder struct {
	tokenizer           func() (*tokenizer.Tokenizer, error)
	context, vocabulary int
}

// encode reports the first bad line, though the cores share the work.
func (f *file) encode(ctx context.Context, e encoder) error {
	if f.path == "" {
		return nil
	}
	f.rows = make([]row, len(f.lines))
	faults := make([]error, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for w := range faults {
		workers.Go(func() {
			for i := w * len(f.rows) / len(faults); i < (w+1)*len(f.rows)/len(faults) && ctx.Err() == nil; i++ {
				var err error
				if f.rows[i], err = e.row(f.lines[i].Row); err != nil {
					faults[w] = fmt.Errorf("%s: line %d: %w", f.path, f.lines[i].Number, err)
					return
				}
			}
		})
	}
	workers.Wait()
	f.lines = nil
	if err := cmp.Or(context.Cause(ctx), cmp.Or(faults...)); err != nil {
		return err
	}
	if _, counted := count(f.rows); counted == 0 {
		return fmt.Errorf("%s has no token that counts: a row's first does not, and in messages only the assistant's do", f.path)
	}
	return nil
}

func (e encoder) row(text dataset.Row) (row, error) {
	ids, counted, err := text.Encode(e.tokenizer, e.context)
	if errors.Is(err, tokenizer.ErrTooLong) || len(ids) > e.context {
		return row{}, fmt.Errorf("the row is longer than the context of %d tokens, and is never cut: shorten or split it", e.context)
	} else if err != nil {
		return row{}, err
	}
	r, end := row{length: len(ids)}, 0
	for i, id := range ids {
		if id < 0 || id >= e.vocabulary {
			return row{}, fmt.Errorf("token id %d is outside the vocabulary of %d", id, e.vocabulary)
		}
		if counted[i] {
			r.counted, end = r.counted+1, i
		}
	}
	for i, id := range ids[:end] {
		r.ids = append(r.ids, int32(id))
		if counted[i+1] {
			r.targets = append(r.targets, int32(ids[i+1]))
		} else if r.targets != nil {
			r.targets = append(r.targets, layers.Ignored)
		}
	}
	return r, nil
}

func count(rows []row) (tokens, counted int) {
	for _, r := range rows {
		tokens, counted = tokens+r.length, counted+r.counted
	}
	return tokens, counted
}

// checksum covers all that the rows give to a step.
func (f *file) checksum() uint32 {
	sum := crc32.NewIEEE()
	for _, r := range f.rows {
		for _, list := range [][]int32{{int32(r.length), int32(len(r.ids)), int32(len(r.targets))}, r.ids, r.targets} {
			_ = binary.Write(sum, binary.LittleEndian, list) // a hash takes everything
		}
	}
	return sum.Sum32()
}

// A sampler says which rows each step takes.
type sampler struct {
	rows    []row
	batch   int
	inOrder bool
	seed    uint64

	shuffled []row
	epoch    int // of shuffled
}

func (s *sampler) stepsPerEpoch() int { return (len(s.rows) + s.batch - 1) / s.batch }

// take is the batch that follows so many steps.
func (s *sampler) take(steps int) []row {
	rows, epoch, first := s.rows, steps/s.stepsPerEpoch(), steps%s.stepsPerEpoch()*s.batch
	if !s.inOrder {
		if s.shuffled == nil || s.epoch != epoch {
			s.shuffled, s.epoch = slices.Clone(rows), epoch
			rand.New(rand.NewPCG(s.seed, uint64(epoch))).Shuffle(len(rows), func(i, j int) { s.shuffled[i], s.shuffled[j] = s.shuffled[j], s.shuffled[i] })
		}
		rows = s.shuffled
	}
	return rows[first:min(first+s.batch, len(rows))]
}

// A packing cuts a step into micro-batches.
type packing struct{ replicas, rows, tokens int }

// pack returns one replica's micro-batches. The longest row goes first, each to the replica that has the fewest tokens.
func (p packing) pack(rows []row, replica int) (batches [][]row) {
	load, last := make([]int, p.replicas), 0
	for _, r := range slices.SortedStableFunc(slices.Values(rows), func(a, b row) int { return len(b.ids) - len(a.ids) }) {
		to := slices.Index(load, slices.Min(load))
		if load[to] += len(r.ids); to != replica || r.counted == 0 {
			continue
		}
		if batches == nil || len(batches[len(batches)-1]) == p.rows || last+len(r.ids) > p.tokens {
			batches, last = append(batches, nil), 0
		}
		batches[len(batches)-1], last = append(batches[len(batches)-1], r), last+len(r.ids)
	}
	if batches == nil { // the others still need its gradient, of zeros
		return [][]row{{{ids: []int32{0}, targets: []int32{layers.Ignored}}}}
	}
	return batches
}
