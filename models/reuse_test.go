package models_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

// A turn is a request, and what each of its samples gets when it is alone and nothing is reused.
type turn struct {
	models.Request
	plain []models.Result
}

// converse makes up requests that repeat, continue and part from the earlier ones and their replies.
func converse(t *testing.T, plain *models.Model, rng *rand.Rand, count int) (turns []turn) {
	texts := [][]int{nil}
	for i := range count {
		text := texts[rng.IntN(len(texts))]
		r := models.Request{IDs: slices.Clone(text[:len(text)-rng.IntN(1+rng.IntN(1+len(text)))]), IgnoreEOS: true, LogProbs: true}
		// Its own words are few, so that a lookup finds drafts, both right and wrong.
		for more := rng.IntN(2) * rng.IntN(90); more > 0 || len(r.IDs) == 0; more-- {
			r.IDs = append(r.IDs, 10+rng.IntN(3))
		}
		r.IDs = r.IDs[:min(len(r.IDs), plain.Context()-20)]
		r.MaxTokens, r.Seed, r.Temperature = 1+rng.IntN(70), rng.Uint64(), []float64{0, 0, 0.3, 1}[rng.IntN(4)]
		r.TopK, r.FrequencyPenalty, r.CacheSalt = 2*rng.IntN(2), 0.1*float64(rng.IntN(4)/3), "ab"[:rng.IntN(6)/5]
		if rng.IntN(4) == 0 {
			r.Bias = map[int]float64{10: 20, 11: 20, 12: 20}
		}
		next, samples := turn{Request: r}, 1+rng.IntN(2)*rng.IntN(3)
		if i%9 == 4 { // These start together, and cannot all end without pre-emption.
			next.IDs, next.MaxTokens, next.Temperature, samples = r.IDs[:min(len(r.IDs), 40)], 100, 1, 4
			r = next.Request
		}
		for _, stream := range ranktest.Must(plain.Samples(t.Context(), r, samples)) {
			next.plain = append(next.plain, ranktest.Must(stream.Result()))
		}
		turns, texts = append(turns, next), append(texts, slices.Concat(r.IDs, next.plain[0].IDs))
	}
	return turns
}

// crowdIn sends the turns in bursts, among requests that leave at once, and returns how many
// samples left the plain tokens. Up to there, their log-probabilities are the plain ones.
func crowdIn(t *testing.T, m *models.Model, turns []turn, rng *rand.Rand) (diverged int) {
	for burst := range slices.Chunk(turns, 6) {
		var streams, leavers []*models.Stream
		var want []models.Result
		ctx, cancel := context.WithCancel(t.Context())
		for _, turn := range burst {
			if rng.IntN(4) == 0 {
				leavers = append(leavers, start(ctx, t, m, turn.Request))
			}
			streams, want = append(streams, ranktest.Must(m.Samples(t.Context(), turn.Request, len(turn.plain)))...), append(want, turn.plain...)
		}
		for i, stream := range streams {
			got := ranktest.Must(stream.Result())
			cancel()
			require.Len(t, got.IDs, len(want[i].IDs))
			for at, id := range got.IDs {
				if id != want[i].IDs[at] {
					diverged++
					break
				}
				require.InDelta(t, want[i].LogProbs[at].LogProb, got.LogProbs[at].LogProb, exact)
			}
		}
		cancel()
		for _, stream := range leavers {
			_, _ = stream.Result() // which may have ended before it left
		}
		require.Zero(t, m.Stats().CacheUsed, "pages were not returned")
	}
	return diverged
}

func TestCachedPreemptedForkedAndSpeculativeRequestsGivePlainTokens(t *testing.T) {
	const tokens, longer = 192, `"max_position_embeddings": 192`
	for i, c := range []struct {
		name, fixture, set string
		shape              mesh.Shape
		draft              string // or none, or "itself"
		rounds             bool   // by the shape of a batch, even on a CPU
	}{
		{"dense", "llama", longer, mesh.Shape{1}, "itself", false},
		{"two columns", "llama", longer, mesh.Shape{2, 2}, "", true},
		{"sliding", "mistral", longer + `, "sliding_window": 40`, mesh.Shape{3}, "llama-f16", false},
		{"sliding and full", "gemma3-text", longer, mesh.Shape{2}, "itself", false},
		{"latent", "deepseek-v3", longer, mesh.Shape{1}, "gpt-oss", true},
		{"longrope", "phi3", longer, mesh.Shape{1}, "itself", false},
		{"dynamic rope", "llama-f16", `"max_position_embeddings": 64, "rope_parameters": {"rope_type": "dynamic", "factor": 3}`, mesh.Shape{1}, "itself", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := edited(t, c.fixture, config(c.set))
			ranktest.Configs(t, []mesh.Shape{c.shape}, func(t *testing.T, ranks mesh.Config) {
				rng, opt := rand.New(rand.NewPCG(uint64(i), 0)), inFloat32(ranks)
				opt.Context, opt.MaxBatch, opt.NoPrefixCache = tokens, 1, true
				turns := converse(t, load(t, dir, opt), rng, 15)

				opt.MaxBatch, opt.NoPrefixCache, opt.CacheTokens, opt.PromptChunk, opt.PromptLookup = 6, false, 256, 41*(i%2), true
				if c.draft == "itself" {
					opt.DraftModel = dir
				} else if c.draft != "" {
					opt.DraftModel = folder(c.draft)
				}
				m, tolerated := load(t, dir, opt), 0
				if c.rounds || ranks.Device == mesh.CUDA {
					tolerated = 1 // of some thousand draws, one may be so close that rounding decides
				}
				require.LessOrEqual(t, crowdIn(t, m, turns, rng), tolerated)
				stats := m.Stats()
				require.Positive(t, min(stats.CachedTokens, stats.Preemptions, stats.Accepted, stats.Drafted-stats.Accepted), "%+v", stats)
			})
		})
	}
}

// The fixture's own ids, from transformers, are the reference.
func TestWhatIsCachedGivesTheUncachedTokens(t *testing.T) {
	for _, fixture := range swept() {
		t.Run(fixture, func(t *testing.T) {
			m, want := load(t, folder(fixture), inFloat32(mesh.Config{})), expected(t, fixture)
			prompt := len(want.PromptIDs)
			for i, c := range []struct {
				from, cached int
				salt         string
			}{{0, 0, ""}, {0, prompt - 1, ""}, {20, prompt + 19, ""}, {20, 0, "salt"}} {
				r, ids := want.resumed(c.from, len(want.GreedyIDs))
				r.CacheSalt = c.salt
				got := generate(t, m, r)
				require.Equal(t, ids, got.IDs, "request %d", i)
				require.Equal(t, c.cached, got.CachedTokens, "request %d", i)
			}
			matches(t, m, want) // every row of the logits
		})
	}
}

// The prompts begin alike, and end on both sides of the original context.
func TestADynamicRopeReusesPagesOnlyUnderTheSameFrequencies(t *testing.T) {
	dir := edited(t, "llama-f16", config(`"max_position_embeddings": 40, "rope_parameters": {"rope_type": "dynamic", "factor": 3}`))
	m, ids := load(t, dir, inFloat32(mesh.Config{})), sawtooth(80, 7)
	var cached []int
	for _, length := range []int{30, 40, 41, 80, 41} {
		cached = append(cached, generate(t, m, models.Request{IDs: ids[:length], MaxTokens: 1}).CachedTokens)
	}
	require.Equal(t, []int{0, 30, 0, 0, 40}, cached)
}

// A GPU's cache starts with 4,096 tokens and a CPU's with 32,768. Every rank moves its pages while
// a stream is decoding, and captures its steps again.
func TestTheCacheExpandsUnderAStream(t *testing.T) {
	if racing() {
		t.Skip("too slow under the race detector")
	}
	dir, want := long(t), expected(t, "llama")
	ranktest.AllConfigs(t, []mesh.Shape{{2}}, func(t *testing.T, config mesh.Config) {
		opt := inFloat32(config)
		opt.CacheTokens, opt.PromptLookup, opt.DraftModel = 50_000, true, folder("llama")
		m := load(t, dir, opt)
		if !m.Leads() {
			return
		}
		initial := m.Stats().CacheAllocated
		require.Equal(t, want.GreedyIDs, generate(t, m, want.greedy()).IDs)
		for i := 0; m.Stats().CacheAllocated == initial; {
			stream := start(t.Context(), t, m, want.greedy())
			var fillers []*models.Stream
			for ; len(fillers) < initial/32/4; i++ { // each takes a page, so the cache doubles only once
				fillers = append(fillers, start(t.Context(), t, m, models.Request{IDs: []int{i % 250, i / 250}, MaxTokens: 1}))
			}
			for _, filler := range fillers {
				ranktest.Must(filler.Result())
			}
			require.Equal(t, want.GreedyIDs, ranktest.Must(stream.Result()).IDs)
		}
		got := generate(t, m, want.greedy())
		require.Equal(t, want.GreedyIDs, got.IDs)
		require.Equal(t, len(want.PromptIDs)-1, got.CachedTokens)
		require.Equal(t, (min(2*initial, opt.CacheTokens)+31)/32*32, m.Stats().CacheAllocated)
		require.Positive(t, m.Stats().Accepted)
	})
}

func TestADraftModelNeedsTheSameTokenizer(t *testing.T) {
	_, err := models.Load(t.Context(), folder("llama"), models.Options{DraftModel: "../bench/shapes/smollm2-135m", RandomWeights: true})
	require.ErrorContains(t, err, "the draft model: it has 49152 token ids and the model has 300")
}
