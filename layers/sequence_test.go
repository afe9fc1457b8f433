package layers_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// A lineage is sequences that fork, shrink and grow at random, in layers of every kind. Each query
// is zero, so its result is the mean of the values that it sees, which the host can work out.
type lineage struct {
	r      *mesh.Rank
	rng    *rand.Rand
	cache  *layers.Cache
	slots  []*layers.Slot
	values map[*layers.Sequence][]float64 // of each token's first column
	all    []*layers.Sequence
}

const lineageWidth, lineageContext = 4, 300

var lineageSlots = []layers.SlotConfig{{}, {Latent: true}, {Window: 1}, {Window: 34}, {Window: 70}}

func (l *lineage) add(s *layers.Sequence, values []float64) {
	l.all, l.values[s] = append(l.all, s), slices.Clone(values)
}

// extend checks what each of so many more tokens sees.
func (l *lineage) extend(s *layers.Sequence, tokens int) {
	scope := tensor.Enter(l.r)
	defer scope.Exit()
	past, rows := s.Len(), make([]float32, tokens*lineageWidth)
	for i := range tokens {
		rows[i*lineageWidth] = float32(l.rng.IntN(1000))
		l.values[s] = append(l.values[s], float64(rows[i*lineageWidth]))
	}
	batch, shape := extend(l.cache, s, tokens), tensor.Shape{tokens, 1, lineageWidth}
	x, q := tensor.FromSlice(l.r, rows, shape), tensor.Zeros(l.r, dtype.F32, shape)
	for i, c := range lineageSlots {
		v := x
		if c.Latent {
			v = nil
		}
		got := ranktest.Whole(layers.Attend(q, l.slots[i].Store(x, v, batch), layers.AttendOptions{Window: c.Window}))
		want := make([]float64, len(got))
		for token := range tokens {
			seen := l.values[s][:past+token+1]
			if c.Window > 0 {
				seen = seen[max(len(seen)-c.Window, 0):]
			}
			for _, value := range seen {
				want[token*lineageWidth] += value / float64(len(seen))
			}
		}
		ranktest.Near("the mean of the values seen", got, want, 1e-5)
	}
}

func TestForksAndTruncationsKeepEverySequenceItsOwnPast(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{1}}, func(r *mesh.Rank) {
		forks, refusals := 0, 0
		for seed := range uint64(4) {
			config := layers.CacheConfig{Context: lineageContext, Sequences: 5, Tokens: 1200, Initial: 40, Rewind: 9 * int(seed)}
			l := &lineage{r: r, rng: rand.New(rand.NewPCG(seed, 0)), cache: layers.NewCache(r, config), values: map[*layers.Sequence][]float64{}}
			for _, c := range lineageSlots {
				c.KeyWidth = lineageWidth
				l.slots = append(l.slots, layers.NewSlot(c))
			}
			l.add(l.cache.Add(1), nil)
			for size, round := config.Initial, 0; round < 250; round++ {
				at := l.rng.IntN(len(l.all))
				s := l.all[at]
				back, ahead := l.rng.IntN(1+l.rng.IntN(1+min(s.Len(), 60))), min(1+l.rng.IntN(1+l.rng.IntN(150)), lineageContext-s.Len())
				// Some have room set aside when they are forked, for which the fork needs free pages.
				room := min(s.Len()+ahead+20*l.rng.IntN(2), lineageContext)
				switch action := l.rng.IntN(6); {
				case action < 2 && !s.Reaches(s.Len()-back):
					refusals++
				case action == 0 && l.cache.Fits(64):
					l.add(s.Fork(s.Len()-back), l.values[s][:s.Len()-back])
					forks++
				case action == 1:
					s.Truncate(s.Len() - back)
					l.values[s] = l.values[s][:s.Len()]
				case ahead > 0 && s.CanGrow(room):
					s.Grow(room)
					l.extend(s, ahead)
					ranktest.Check(s.Reaches(s.Len()-min(ahead, config.Rewind+1)), "a sequence cannot rewind")
				case size < config.Tokens:
					size = min(2*size, config.Tokens)
					l.cache.Expand(size)
				case len(l.all) > 1:
					s.Free()
					l.all = slices.Delete(l.all, at, at+1)
				}
			}
			for _, s := range l.all {
				s.Free()
			}
			ranktest.Check(l.cache.Used() == 0 && l.cache.Fits(slices.Repeat([]int{224}, 5)...), "pages were lost")
		}
		ranktest.Check(forks > 50 && refusals > 10, "only %d forks, and %d past a window", forks, refusals)
	})
}

func TestAForkTakesAPageOnlyToWriteIt(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{1}}, func(r *mesh.Rank) {
		c := layers.NewCache(r, layers.CacheConfig{Context: 128, Sequences: 2, Tokens: 128})
		used := func(pages int) {
			ranktest.Check(c.Used() == 32*pages, "%d tokens are used, not %d pages", c.Used(), pages)
		}
		s := c.Add(70)
		storeIn(r, windowed(0), extend(c, s, 70))
		a, b, short := s.Fork(70), s.Fork(70), s.Fork(33)
		used(3)
		a.Grow(71)
		used(4)
		ranktest.Check(!s.CanGrow(71) && !b.CanGrow(71), "a shared page can be written")
		b.Free()
		s.Grow(96)
		a.Truncate(64)
		used(3)
		ranktest.Check(!short.CanGrow(34), "there are more sequences than rows")
		s.Free()
		a.Free()
		used(2)
		short.Free()
		used(0)
	})
}

func TestSequenceMisuse(t *testing.T) {
	for want, misuse := range map[string]func(*mesh.Rank, *layers.Cache, *layers.Sequence){
		"cannot be cut at 101":             func(_ *mesh.Rank, _ *layers.Cache, s *layers.Sequence) { s.Fork(101) },
		"a layer keeps only its window":    func(_ *mesh.Rank, _ *layers.Cache, s *layers.Sequence) { s.Truncate(40) },
		"cannot be forked once it is free": func(_ *mesh.Rank, _ *layers.Cache, s *layers.Sequence) { s.Free(); s.Fork(1) },
		"do not fit a sequence":            func(_ *mesh.Rank, c *layers.Cache, s *layers.Sequence) { extend(c, s.Fork(100), 1) },
		"cannot expand to 401":             func(_ *mesh.Rank, c *layers.Cache, _ *layers.Sequence) { c.Expand(401) },
		"has expanded since this was captured": func(r *mesh.Rank, c *layers.Cache, _ *layers.Sequence) {
			batch := c.DecodeBatch(1)
			graph := tensor.Capture(r, func() { storeIn(r, windowed(0), batch) })
			graph.Replay()
			c.Expand(400)
			graph.Replay()
		},
	} {
		ranktest.Refused(t, func(r *mesh.Rank) {
			c := layers.NewCache(r, layers.CacheConfig{Context: 200, Sequences: 2, Tokens: 400, Initial: 200})
			s := c.Add(100)
			storeIn(r, windowed(8), extend(c, s, 100))
			misuse(r, c, s)
		}, want)
	}
}
