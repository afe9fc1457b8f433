package plan

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/mesh"
)

func shapeOf(t *testing.T, config string) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	return dir
}

// The meta device is asked for what a GPU would be. Two of the eight layers are full.
// A window may straddle a page, and the engine keeps one more before it.
func TestASlidingCacheGrowsOnlyByItsFullLayers(t *testing.T) {
	const window, batch, token = 1024, 2, 2 * 2 * 64 * 2
	dir := shapeOf(t, `{"model_type": "qwen2", "torch_dtype": "bfloat16", "hidden_size": 256, "intermediate_size": 512, "vocab_size": 64,
		"num_hidden_layers": 8, "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 32768,
		"use_sliding_window": true, "sliding_window": 1024, "max_window_layers": 2}`)
	var activations []int
	for _, length := range []int{10 * window, 30 * window} {
		r := planModel(t, dir, Options{Profile: builtInProfile(t, "H100"), Batch: batch, PromptTokens: length - 31, MaxTokens: 32})
		tables := 2 * length / 32 * 4
		require.Equal(t, batch*((2*length+6*(window+64))*token+tables), r.Memory.KVCache)
		activations = append(activations, r.Memory.Activations)
		require.Positive(t, totalOf(r.Prefill, "cache copy").Seconds)
		require.Zero(t, totalOf(r.Decode, "cache copy").Calls)
		require.InEpsilon(t, batch*4*(4*64+5)*(2*(length-15)+6*window), totalOf(r.Decode, "attention").Operations, 1e-12)
	}
	require.InEpsilon(t, activations[0], activations[1], 0.001)
}

func TestAnEncoderIsAPrefillWithNoCache(t *testing.T) {
	const blocks, hidden, wide, heads, texts, length = 6, 384, 1536, 12, 50, 100
	dir := shapeOf(t, `{"model_type": "bert", "hidden_size": 384, "intermediate_size": 1536, "vocab_size": 30522,
		"num_hidden_layers": 6, "num_attention_heads": 12, "max_position_embeddings": 512}`)
	opt := Options{Profile: builtInProfile(t, "L4"), Mesh: mesh.Shape{2}, Batch: texts, PromptTokens: length}
	r := planModel(t, dir, opt)
	require.EqualValues(t, 2*texts*length*blocks*hidden*(4*hidden+2*wide)/2, totalOf(r.Prefill, "linear").Operations)
	attention := totalOf(r.Prefill, "attention")
	require.EqualValues(t, texts*length*length*blocks*heads*(4*32+5)/2, attention.Operations)
	require.EqualValues(t, 3*blocks, attention.Calls, "a chunk holds 20 texts")
	require.Equal(t, r.Prefill.Seconds, r.Seconds)
	require.Zero(t, r.Decode.Seconds)
	require.Zero(t, r.Memory.KVCache)

	c, err := Compare(t.Context(), dir, 2, opt)
	require.NoError(t, err)
	var plot bytes.Buffer
	require.NoError(t, c.WritePlot(&plot))
	require.Equal(t, 2, strings.Count(plot.String(), "<polyline"))

	for want, opt := range map[string]Options{"generates nothing": {Profile: opt.Profile, MaxTokens: 5}, "context is 512": {Profile: opt.Profile, PromptTokens: 513}} {
		_, err := Model(t.Context(), dir, opt)
		require.ErrorContains(t, err, want)
	}
}

const deepSeekV3 = "../bench/shapes/deepseek-v3"

// The figures are those of its config, and give the 671 and 37 billion parameters that DeepSeek reports.
func TestDeepSeekAgreesWithItsArithmetic(t *testing.T) {
	const (
		blocks, dense, hidden, vocabulary, heads = 61, 3, 7168, 129280, 128
		up, expert                               = heads * 512 * (128 + 128), 3 * hidden * 2048
		attention                                = hidden*(1536+576) + heads*1536*192 + up + heads*128*hidden
		routers                                  = (blocks - dense) * 256 * hidden
		always                                   = blocks*attention + dense*3*hidden*18432 + (blocks-dense)*expert + vocabulary*hidden
		all                                      = always + vocabulary*hidden + (blocks-dense)*256*expert + routers
		active                                   = always + (blocks-dense)*8*expert + routers
		batch, prompt, output                    = 2, 3000, 9
	)
	require.Equal(t, []float64{671, 37}, []float64{math.Round(all / 1e9), math.Round(active / 1e9)})
	p := builtInProfile(t, "H100")
	one := planModel(t, deepSeekV3, Options{Profile: p})
	require.InEpsilon(t, 2*all, one.Memory.Weights, 1e-5, "all but the norms")
	products := func(p Phase) Op {
		a, b := totalOf(p, "linear"), totalOf(p, "experts")
		return Op{Calls: a.Calls + b.Calls, Operations: a.Operations + b.Operations, Seconds: a.Seconds + b.Seconds}
	}
	decode := products(one.Decode)
	require.EqualValues(t, 2*active, decode.Operations)
	require.InEpsilon(t, 2*active/(3350e9*0.85)+decode.Calls*3e-6, decode.Seconds, 0.005, "a token reads its parameters once")

	// Four hosts. Every rank has all the routers and latents.
	const ranks = 32
	r := planModel(t, deepSeekV3, Options{Profile: p, Mesh: mesh.Shape{ranks}, Batch: batch, PromptTokens: prompt, MaxTokens: output})
	require.True(t, r.Fits())
	require.InEpsilon(t, 2*((all-routers)/ranks+routers), r.Memory.Weights, 0.001)
	require.Equal(t, batch*3008*blocks*576*2+batch*3008/32*4, r.Memory.KVCache)
	const each = batch * blocks * heads / ranks
	require.InEpsilon(t, each*(2*(192+128)+5)*prompt*(prompt+1)/2, totalOf(r.Prefill, "attention").Operations, 1e-12, "a prompt's keys are expanded")
	require.InEpsilon(t, each*(2*(576+512)+5)*(prompt+output/2.0), totalOf(r.Decode, "attention").Operations, 1e-12, "a token's are absorbed")
	routed := totalOf(r.Prefill, "experts")
	require.EqualValues(t, 2*batch*prompt*(blocks-dense)*8*expert/ranks, routed.Operations)
	require.Greater(t, routed.Seconds, 3*2*(blocks-dense)*256*expert/ranks/(3350e9*0.85), "each of 3 chunks reads every expert")
}

func BenchmarkCompareDeepSeek(b *testing.B) {
	for b.Loop() {
		c, err := Compare(b.Context(), deepSeekV3, 32, Options{Profile: builtInProfile(b, "H100"), PromptTokens: 2048})
		require.NoError(b, err)
		require.Equal(b, 32, c.Recommended.Devices())
	}
}
