package devicetest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
)

// checkAttend stores one batch and attends to it. With no heads it only stores.
func (s *suite) checkAttend(op device.Attend, cache *paging, h *history, spans []span) {
	p, b := &op.Pages, &op.Batch
	sequences, positions := s.nextBatch(cache, b, spans)
	q, k := s.tokens(p.Type, sequences, op.Heads*p.KeyWidth), s.tokens(p.Type, sequences, p.Heads*p.KeyWidth)
	store := device.Store{K: s.input("K", p.Type, k).ptr, Pages: *p, Batch: *b}
	v, stride := k, p.KeyWidth
	if !p.Latent {
		v, stride = s.tokens(p.Type, sequences, p.Heads*p.ValueWidth), p.ValueWidth
		store.V = s.input("V", p.Type, v).ptr
	}
	s.run(&store)
	if !slices.Contains(sequences, -1) {
		loaded := s.output("K", p.Type, len(k))
		s.run(&device.Load{K: loaded.ptr, Pages: *p, Batch: *b})
		s.equal(loaded, p.KeyWidth, encode(p.Type, k))
	}
	for i := range b.Tokens * p.Heads {
		if token := i / p.Heads; sequences[token] >= 0 {
			h.store(sequences[token], i%p.Heads, positions[token], rowOf(k, p.KeyWidth, i), rowOf(v, stride, i)[:p.ValueWidth])
		}
	}

	queries := b.Tokens * op.Heads
	dst, sums := s.output("Dst", p.Type, queries*p.ValueWidth), s.output("LogSumExp", dtype.F32, queries)
	if op.Dst, op.Q = dst.ptr, s.input("Q", p.Type, q).ptr; s.random.IntN(4) > 0 {
		op.LogSumExp = sums.ptr
	}
	s.run(&op)
	s.op += fmt.Sprintf(" runs (sequence, tokens) %v, ending at %v", spans, cache.lengths)
	want, wantSums := make([]estimate, queries*p.ValueWidth), make([]estimate, queries)
	for i := range queries {
		if token := i / op.Heads; sequences[token] >= 0 {
			wantSums[i] = h.attend(&op, rowOf(q, p.KeyWidth, i), sequences[token], i%op.Heads, positions[token], rowOf(want, p.ValueWidth, i))
		}
	}
	if s.near(dst, op.Heads*p.ValueWidth, want); op.LogSumExp != 0 {
		s.near(sums, op.Heads, wantSums)
	}
}

// checkParts runs a script through Store and Attend. One that is packed has no table.
func (s *suite) checkParts(name string, op device.Attend, script script, packed bool) {
	p := &op.Pages
	s.try(fmt.Sprintf("%v keys of %d and values of %d, %s, %s", p.Type, p.KeyWidth, p.ValueWidth, name, script.name), func() {
		op.Scale = cmp.Or(op.Scale, float32(1/math.Sqrt(float64(p.KeyWidth))))
		cache, h := s.paging(p, &op.Batch, script.lengths()), &history{heads: map[[2]int][]entry{}}
		if p.Data = cache.cache.ptr; packed {
			op.Batch.Table, op.Batch.TableStride = 0, 0
			cache.spare = []int{4, 5}
		}
		if script.past != nil {
			s.scope(func() { s.checkAttend(device.Attend{Group: 1, Pages: *p, Batch: op.Batch}, &cache, h, script.past) })
		}
		for _, spans := range script.batches {
			s.scope(func() { s.checkAttend(op, &cache, h, spans) })
		}
		s.checkSparePages(&cache)
	})
}

func testAttend(s *suite) {
	type attend = device.Attend
	// With no table a sequence's number is its first page.
	packed := script{name: "packed", batches: [][]span{{{0, 41}, {2, 1}, {3, 32}}}}
	tiles := script{name: "several tiles", past: []span{{1, 250}}, batches: [][]span{{{0, 270}, {1, 3}}, {{1, 4}}}}
	for _, t := range floats {
		pages := func(heads, key, value int) device.Pages {
			return device.Pages{Type: t, Heads: heads, KeyWidth: key, ValueWidth: value}
		}
		latent := func(heads, key, value int) device.Pages {
			return device.Pages{Type: t, Heads: heads, KeyWidth: key, ValueWidth: value, Latent: true}
		}
		for _, p := range []device.Pages{
			pages(2, 1, 1), pages(2, 7, 45), pages(1, 192, 128), pages(1, 40, device.MaxWidth),
			latent(1, 576, 512), latent(2, 45, 37), latent(1, 64, 64),
		} {
			s.checkParts(fmt.Sprint("latent ", p.Latent), attend{Heads: 2 * p.Heads, Group: 2, Pages: p}, mixed, false)
		}
		s.checkParts("latent", attend{Heads: 2, Group: 2, Pages: latent(1, 24, 16)}, long, false)
		s.checkParts("latent, in several tiles", attend{Heads: 19, Group: 19, Pages: latent(1, 96, 64)}, long, false)
		s.checkParts("latent, with a window", attend{Heads: 3, Group: 2, Phase: 1, Window: 37, SoftCap: 2, Pages: latent(2, 64, 32)}, chunks, false)
		s.checkParts("wide values, not causal", attend{Heads: 1, Group: 1, NonCausal: true, Pages: pages(1, 32, 160)}, tiles, false)

		// Tiles of keys that begin within a page of the queries', and end past the last page.
		offset := script{name: "offset tiles", past: []span{{1, 333}}, batches: [][]span{{{1, 150}, {0, 7}}}}
		for i, p := range []device.Pages{pages(1, 128, 128), pages(1, 96, 192), pages(1, 256, 256), pages(1, 192, 128)} {
			s.checkParts("causal", attend{Heads: 1, Group: 1, Window: []int{0, 300}[i%2], Pages: p}, offset, false)
		}

		// A back end is likely to have its own kernel for the usual widths.
		for _, d := range []int{24, 64} {
			one := pages(1, d, d)
			for _, c := range []struct {
				name   string
				op     attend
				script script
			}{
				{"no heads", attend{Group: 1, Pages: pages(0, d, d)}, mixed},
				{"unused KV heads", attend{Heads: 3, Group: 2, Phase: 3, Pages: pages(4, d, d)}, mixed},
				{"soft cap and window", attend{Heads: 2, Group: 2, SoftCap: 1.5, Window: 7, Pages: one}, chunks},
				{"scores past exp's range", attend{Heads: 2, Group: 2, Scale: 10, Pages: one}, mixed},
				{"causal", attend{Heads: 2, Group: 2, Pages: one}, long},
				{"causal", attend{Heads: 2, Group: 2, Pages: one}, packed},
				{"not causal", attend{Heads: 2, Group: 2, NonCausal: true, Pages: one}, packed},
				{"not causal", attend{Heads: 3, Group: 2, Phase: 1, NonCausal: true, Pages: pages(2, d, d)}, mixed},
				{"not causal", attend{Heads: 1, Group: 1, NonCausal: true, Pages: one}, tiles},
				{"a window both ways", attend{Heads: 1, Group: 1, NonCausal: true, Window: 37, Pages: one}, tiles},
				{"a window both ways", attend{Heads: 2, Group: 2, NonCausal: true, Window: 2, Pages: one}, chunks},
				{"the largest window", attend{Heads: 1, Group: 1, NonCausal: true, Window: math.MaxInt, Pages: one}, packed},
			} {
				s.checkParts(c.name, c.op, c.script, c.script.name == packed.name)
			}
		}
	}
}
