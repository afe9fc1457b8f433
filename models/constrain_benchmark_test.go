package models_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

// benchmarkPieces is n tokens of the tokenizer that WEFT_BENCH_TOKENIZER names, or else made-up ones,
// of which about as many as in Llama 3 can leave a string.
func benchmarkPieces(b *testing.B, n int) (pieces []string) {
	seen := map[string]bool{}
	add := func(piece string) {
		if len(piece) > 1 && !seen[piece] && len(pieces) < n {
			seen[piece], pieces = true, append(pieces, piece)
		}
	}
	if path := os.Getenv("WEFT_BENCH_TOKENIZER"); path != "" {
		t, err := tokenizer.Load(path)
		require.NoError(b, err)
		for id := range n + 256 {
			if !t.IsControl(id) {
				add(string(t.Bytes(id)))
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for len(pieces) < n {
		letters, length := []rune("etaoinshrdlucmfwypET"), 2+random.IntN(7)
		if share := random.IntN(100); share < 10 {
			letters, length = []rune("\"\\\n  {}[],:.-0123"), 2+random.IntN(3)
		} else if share < 30 {
			letters, length = []rune("абвгдежзик日本語中文字éü"), 1+random.IntN(4)
		}
		piece := []rune{' '}[:random.IntN(2)]
		for range length {
			piece = append(piece, letters[random.IntN(len(letters))])
		}
		add(string(piece))
	}
	return pieces
}

// BenchmarkSchema times a decoding step of 32 requests on random weights: free, under a schema that
// has been used before, and each under one that is new. WEFT_BENCH_MODEL is a folder with another
// config.json, and WEFT_BENCH_DEVICE=cuda runs it on a GPU.
func BenchmarkSchema(b *testing.B) {
	const batch, steps = 32, 128
	shape := os.Getenv("WEFT_BENCH_MODEL")
	if shape == "" {
		shape = "../bench/shapes/llama-3.2-1b"
	}
	var config map[string]any
	require.NoError(b, json.Unmarshal(ranktest.Must(os.ReadFile(filepath.Join(shape, "config.json"))), &config))
	dir, last := b.TempDir(), int(config["vocab_size"].(float64))-1
	config["eos_token_id"] = last
	require.NoError(b, os.WriteFile(filepath.Join(dir, "config.json"), ranktest.Must(json.Marshal(config)), 0o600))
	require.NoError(b, os.WriteFile(filepath.Join(dir, "tokenizer.json"), []byte(byteLevelTokenizer(benchmarkPieces(b, last-256), []string{"<|eos|>"})), 0o600))
	opt := models.Options{RandomWeights: true, MaxBatch: batch}
	if os.Getenv("WEFT_BENCH_DEVICE") == "cuda" {
		opt.Mesh.Device = mesh.CUDA
	}
	m, err := models.Load(b.Context(), dir, opt)
	require.NoError(b, err)
	defer m.Close()

	// Random weights would never leave a free string, which is the cheapest place to be. Nor may a reply end early.
	schema := func(title int) []byte {
		return fmt.Appendf(nil, `{"title":"%d","type":"array","items":%s,"minItems":%d}`, title, personSchema, steps)
	}
	seed := 0
	for _, c := range []struct {
		name   string
		schema func() []byte
	}{
		{"free", func() []byte { return nil }},
		{"known", func() []byte { return schema(-1) }},
		{"new", func() []byte { return schema(seed) }},
	} {
		round := func(b *testing.B) (seconds float64) {
			var streams []*models.Stream
			for range batch {
				seed++
				r := models.Request{IDs: []int{'a' + seed%26}, MaxTokens: steps + 1, Temperature: 1, Seed: uint64(seed), Schema: c.schema()}
				r.IgnoreEOS = r.Schema == nil
				streams = append(streams, ranktest.Must(m.Generate(b.Context(), r)))
			}
			for _, stream := range streams {
				result := ranktest.Must(stream.Result())
				require.Len(b, result.IDs, steps+1)
				seconds += result.Decode.Seconds() / batch
			}
			return seconds
		}
		b.Run(c.name, func(b *testing.B) {
			round(b)
			seconds := 0.0
			for b.Loop() {
				seconds += round(b)
			}
			b.ReportMetric(1000*seconds/float64(b.N*steps), "ms/step")
		})
	}
}
