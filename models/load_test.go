package models_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

func TestBadOptions(t *testing.T) {
	for want, opt := range map[string]models.Options{
		"must not be negative":                     {MaxBatch: -1},
		"at most 2^28 tokens":                      {CacheTokens: 1<<28 + 1},
		"a prompt chunk has from 1":                {PromptChunk: -1},
		"a draft has from 1 to 16":                 {PromptLookup: true, DraftTokens: 17},
		"needs prompt lookup or a draft model":     {DraftTokens: 4},
		"the draft model: the model is an encoder": {DraftModel: folder("encoders/bert")},
		"at most 4096 requests":                    {MaxBatch: 4097},
		"the model's is 128":                       {Context: 129},
		"cannot hold a context of 128":             {CacheTokens: 127},
		"at least one rank":                        {Mesh: mesh.Config{Shape: mesh.Shape{0}}},
	} {
		_, err := models.Load(t.Context(), folder("llama"), opt)
		require.ErrorContains(t, err, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := models.Load(ctx, folder("llama"), models.Options{})
	require.ErrorIs(t, err, context.Canceled)
}

// The head counts are those of published models that do not divide by the
// ranks. Random weights depend on their shape alone, so every mesh has the same.
func TestUnevenHeadsGiveTheLogitsOfOneRank(t *testing.T) {
	ids := expected(t, "llama").PromptIDs
	for heads, shapes := range map[string][]mesh.Shape{
		`"num_attention_heads": 28, "num_key_value_heads": 4`: {{3}, {5}, {8}},
		`"num_attention_heads": 4, "num_key_value_heads": 1`:  {{6}},
	} {
		dir := edited(t, "llama", config(heads), remove("model.safetensors"))
		want := logitsOf(t, load(t, dir, models.Options{RandomWeights: true}), ids)
		require.NotZero(t, want[0])
		ranktest.Configs(t, shapes, func(t *testing.T, config mesh.Config) {
			opt := inFloat32(config)
			opt.RandomWeights = true
			require.LessOrEqual(t, ranktest.Distance(logitsOf(t, load(t, dir, opt), ids), want), exact)
		})
	}
}

// serve makes a folder the only model on a hub, and counts requests for its weights.
func serve(t *testing.T, dir string) *atomic.Int32 {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		if strings.Contains(name, ".safetensors") {
			asked.Add(1)
		}
		w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			w.Header().Set("X-Error-Code", "EntryNotFound")
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		http.ServeFile(w, r, filepath.Join(dir, name))
	}))
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HOME", t.TempDir())
	for _, name := range []string{"HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH"} {
		t.Setenv(name, "")
	}
	return &asked
}

func TestLoadByName(t *testing.T) {
	asked, want := serve(t, folder("llama-untied")), expected(t, "llama-untied")
	load(t, "weft/tiny", models.Options{RandomWeights: true})
	require.Zero(t, asked.Load())

	finished := 0
	m := load(t, "weft/tiny", models.Options{Progress: func(file string, done, total int64) {
		if strings.HasSuffix(file, ".safetensors") && done == total {
			finished++
		}
	}})
	require.Equal(t, 3, finished)
	require.Equal(t, want.GreedyIDs, generate(t, m, want.greedy()).IDs)
}

func TestAnUnsupportedModelCostsNoDownload(t *testing.T) {
	for want, set := range map[string]string{"mamba": `"model_type": "mamba"`, "hqq": `"quantization_config": {"quant_method": "hqq"}`} {
		asked := serve(t, edited(t, "llama", config(set)))
		_, err := models.Load(t.Context(), "weft/tiny", models.Options{})
		require.ErrorContains(t, err, want)
		require.Zero(t, asked.Load())
	}
}

func TestImpossibleCollectivesCostNoDownload(t *testing.T) {
	asked := serve(t, folder("llama"))
	_, err := models.Load(t.Context(), "weft/tiny", models.Options{Collectives: ccl.Defaults{Wire: ccl.Q8, Algorithm: ccl.Ring}})
	require.ErrorContains(t, err, "q8 runs as two-shot")
	require.Zero(t, asked.Load())
}
