package devicetest

import (
	"bytes"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// span is a run of the next so many tokens of a sequence.
type span struct{ sequence, tokens int }

var padding = span{-1, 1}

// script is a series of batches.
type script struct {
	name string
	// past is stored first with a window of 1, which makes a long context
	// cheap to reach.
	past    []span
	batches [][]span
}

var (
	prefill = script{name: "prefill then decode", batches: [][]span{{{0, 63}}, {{0, 1}}, {{0, 1}}, {{0, 1}}}}
	chunks  = script{name: "chunks", batches: [][]span{{{0, 1}}, {{0, 1}}, {{0, 29}}, {{0, 2}}, {{0, 31}}, {{0, 17}}, {{0, 1}}}}
	mixed   = script{name: "mixed", batches: [][]span{
		{{2, 33}, {0, 5}},
		{{0, 1}, {1, 18}, padding, {2, 1}, {3, 1}},
		{{3, 1}, {2, 1}, {1, 1}, {0, 1}, padding, padding},
		{padding, {1, 13}, {2, 3}},
		{padding},
		{},
		{{1, 1}, {2, 1}},
		{{0, 1}, {2, 6}, {3, 10}},
	}}
	long = script{
		name:    "long",
		past:    []span{{1, 1022}, {0, 255}, {2, 2}},
		batches: [][]span{{{1, 1}}, {{0, 1}, {1, 1}, padding, {2, 1}}, {{1, 1}, {0, 1}}, {{2, 1}, {1, 9}}},
	}
)

// lengths is how long each sequence grows.
func (s *script) lengths() []int {
	lengths := make([]int, 4)
	for _, run := range slices.Concat(s.past, slices.Concat(s.batches...)) {
		if run != padding {
			lengths[run.sequence] += run.tokens
		}
	}
	return lengths
}

// paging is a poisoned cache, and the sequences in it.
type paging struct {
	cache     *array
	pageBytes int
	spare     []int       // pages that no sequence owns
	lengths   map[int]int // by sequence
}

// paging makes room for sequences of the given lengths on shuffled pages, and gives b their table.
func (s *suite) paging(p *device.Pages, b *device.Batch, lengths []int) paging {
	pages := 2
	for _, n := range lengths {
		pages += device.PagesFor(n)
	}
	order, stride := s.random.Perm(pages), device.PagesFor(max(b.MaxContext, slices.Max(lengths)))+pick(s, 0, 3)
	spare, order := order[:2], order[2:]
	table := slices.Repeat(spare[:1], len(lengths)*stride)
	for sequence, n := range lengths {
		order = order[copy(rowOf(table, stride, sequence), order[:device.PagesFor(n)]):]
	}
	b.Table, b.TableStride = s.indices("Table", table).ptr, stride
	size := p.Type.Bytes(device.PageTokens * p.Heads * p.Width())
	return paging{s.opaque("Cache", pages*size), size, spare, map[int]int{}}
}

func (s *suite) checkSparePages(p *paging) {
	for _, page := range p.spare {
		if !bytes.Equal(s.download(p.cache.at(page*p.pageBytes), p.pageBytes), poison(p.pageBytes)) {
			s.errorf("page %d belongs to no sequence, but was written", page)
		}
	}
}

// advance lays out the rows of the next batch.
func (p *paging) advance(spans []span) (sequences, positions, starts []int) {
	for _, run := range spans {
		starts = append(starts, len(sequences))
		for range run.tokens {
			sequences, positions = append(sequences, run.sequence), append(positions, p.lengths[run.sequence])
			if run != padding {
				p.lengths[run.sequence]++
			}
		}
	}
	return sequences, positions, append(starts, len(sequences))
}

// nextBatch is advance, and describes the rows in b.
func (s *suite) nextBatch(p *paging, b *device.Batch, spans []span) (sequences, positions []int) {
	sequences, positions, starts := p.advance(spans)
	prompts, lengths := make([]int, len(sequences)), make([]int, len(sequences))
	for token, sequence := range sequences {
		prompts[token], lengths[token] = promptOf(sequence), p.lengths[sequence]
		b.MaxContext = max(b.MaxContext, positions[token]+1)
	}
	b.DecodeRuns, b.DecodeTokens = 0, 0
	for i, run := range spans {
		b.MaxRun = max(b.MaxRun, run.tokens)
		b.Note(i, positions[starts[i]], run.tokens)
	}
	b.Tokens, b.Runs = len(sequences), len(spans)
	b.Sequences, b.Positions, b.Starts = s.indices("Sequences", sequences).ptr, s.indices("Positions", positions).ptr, s.indices("Starts", starts).ptr
	b.Prompts, b.Lengths = s.indices("Prompts", prompts).ptr, s.indices("Lengths", lengths).ptr
	return sequences, positions
}

// tokens draws a row for each token. Those of padding are NaN.
func (s *suite) tokens(t dtype.Type, sequences []int, width int) []float64 {
	values := s.normal(t, len(sequences)*width, 0, 1)
	for token, sequence := range sequences {
		if sequence < 0 {
			copy(rowOf(values, width, token), slices.Repeat([]float64{nan}, width))
		}
	}
	return values
}
