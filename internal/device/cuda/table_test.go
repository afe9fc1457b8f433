package cuda_test

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/need"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/internal/speed"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/norm"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

// The benchmarks here are weft's side of bench/gpu_table.py. Ranks that share a
// card exercise the protocol, and say nothing about NVLink.

var turns = flag.Bool("turns", false, "take turns on the card, as bench/gpu_turns.py describes")

func announce(b *testing.B, state string) {
	if *turns {
		fmt.Println(state)
		_, err := bufio.NewReader(os.Stdin).ReadString('\n')
		require.NoError(b, err)
	}
}

// measure reports the median of what run returns, after one call to warm up.
func measure(b *testing.B, unit string, run func() float64) {
	run()
	announce(b, "ready")
	var figures []float64
	for b.Loop() {
		figures = append(figures, run())
	}
	announce(b, "done")
	slices.Sort(figures)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(figures[len(figures)/2], unit)
}

// BenchmarkGenerate loads each model once, and times it as weft bench generate does.
func BenchmarkGenerate(b *testing.B) {
	need.GPU(b)
	for _, shape := range []string{"llama-3.2-1b", "llama-3.1-8b"} {
		for _, c := range []generation{
			{"none", "none", 1}, {"none", "none", 2}, {"none", "none", 4}, {"fp8", "none", 1}, {"fp8", "fp8", 1},
			{"int8", "none", 1}, {"int8", "int8", 1}, {"mxfp4", "none", 1}, {"mxfp4", "mxfp4", 1}, {"int4", "none", 1},
		} {
			c.benchmark(b, shape, 2048)
		}
	}
	generation{"none", "none", 1}.benchmark(b, "qwen3-30b-a3b", 8192)
}

type generation struct {
	weights, activations string
	ranks                int
}

func (c generation) benchmark(b *testing.B, shape string, prompt int) {
	const batch = 32
	b.Run(fmt.Sprintf("%s,%s,%s,%d", shape, c.weights, c.activations, c.ranks), func(b *testing.B) {
		p := layers.Precision{QuantWeights: ranktest.Must(quant.ParseFormat(c.weights)), QuantActivations: ranktest.Must(quant.ParseFormat(c.activations))}
		if c.weights != "none" {
			p.QuantVocabulary = quant.Format{Type: dtype.I8, Group: p.QuantWeights.Group}
		}
		m, err := models.Load(b.Context(), "../../../bench/shapes/"+shape, models.Options{
			Mesh: mesh.Config{Shape: mesh.Shape{c.ranks}, Device: mesh.CUDA}, Precision: p, RandomWeights: true,
			Context: prompt, MaxBatch: batch, CacheTokens: 256 * batch, NoPrefixCache: true,
		})
		require.NoError(b, err)
		defer m.Close()
		rng := rand.New(rand.NewPCG(1, 0))
		run := func(name string, work speed.Batch) {
			b.Run(name, func(b *testing.B) {
				measure(b, "tokens/s", func() float64 {
					rates, err := work.Measure(b.Context(), m, rng)
					require.NoError(b, err)
					if work.MaxTokens == 1 {
						return rates.Prefill
					}
					return rates.Decode
				})
			})
		}
		for _, s := range []struct {
			suffix string
			models.Request
		}{
			{"", models.Request{}}, {",temperature", models.Request{Temperature: 0.8}},
			{",top-k", models.Request{Temperature: 0.8, TopK: 50}}, {",top-p", models.Request{Temperature: 0.8, TopP: 0.9}},
		} {
			run("decode"+s.suffix, speed.Batch{Requests: 1, PromptTokens: 16, MaxTokens: 64, Sampling: s.Request})
			run("batch"+s.suffix, speed.Batch{Requests: batch, PromptTokens: 128, MaxTokens: 32, Sampling: s.Request})
		}
		run("prefill", speed.Batch{Requests: 1, PromptTokens: prompt, MaxTokens: 1})
	})
}

// inGraph reports the microseconds of a call, as one of so many in a graph.
func inGraph(b *testing.B, ranks, calls, heapBytes int, prepare func(*mesh.Rank) func()) {
	need.GPU(b)
	m, err := mesh.Open(b.Context(), mesh.Config{Shape: mesh.Shape{ranks}, Device: mesh.CUDA, HeapBytes: heapBytes})
	require.NoError(b, err)
	defer m.Close()
	graphs := make([]*tensor.Graph, ranks)
	require.NoError(b, m.Do(b.Context(), func(r *mesh.Rank) error {
		call := prepare(r)
		graphs[r.Index(mesh.All)] = tensor.Capture(r, func() {
			for range calls {
				scope := tensor.Enter(r)
				call()
				scope.Exit()
			}
		})
		return nil
	}))
	const replays = 10
	measure(b, "us", func() float64 {
		start := time.Now()
		require.NoError(b, m.Do(b.Context(), func(r *mesh.Rank) error {
			for range replays {
				graphs[r.Index(mesh.All)].Replay()
			}
			return nil
		}))
		return 1e6 * time.Since(start).Seconds() / float64(replays*calls)
	})
}

// noise is a matrix whose rows are all the same random values.
func noise(r *mesh.Rank, t dtype.Type, rows, cols int, where ...tensor.Placement) *tensor.Tensor {
	x, row := tensor.Zeros(r, dtype.F32, tensor.Shape{rows, cols}, where...), make([]float32, cols)
	defer x.Free()
	for i := range row {
		row[i] = float32(rand.NormFloat64())
	}
	tensor.WriteLocal(x, slices.Repeat(row, x.LocalShape()[0]))
	return tensor.Cast(x, t)
}

// BenchmarkAllReduce sums float32s.
func BenchmarkAllReduce(b *testing.B) {
	for _, c := range []struct{ bytes, calls int }{{16 << 10, 200}, {256 << 10, 100}, {1 << 20, 50}, {32 << 20, 20}} {
		for _, ranks := range []int{2, 4, 8} {
			b.Run(fmt.Sprintf("%d,%d", c.bytes, ranks), func(b *testing.B) {
				inGraph(b, ranks, c.calls, 0, func(r *mesh.Rank) func() {
					x := noise(r, dtype.F32, c.bytes/4/1024, 1024, tensor.Partial(mesh.Axis0))
					return func() { ccl.AllReduce(x, mesh.Axis0) }
				})
			})
		}
	}
}

// BenchmarkFusedNorm sums bf16 rows over the ranks, adds a residual that is
// sharded by rows, normalises, quantises to FP8 and gathers.
func BenchmarkFusedNorm(b *testing.B) {
	for _, c := range []struct {
		ranks, rows, cols int
		input             string
	}{{1, 8192, 8192, "ordinary"}, {4, 8192, 7168, "ordinary"}, {4, 8192, 7168, "in-heap"}} {
		for _, how := range []string{"fused", "separate"} {
			b.Run(fmt.Sprintf("%d,%s,%s", c.ranks, c.input, how), func(b *testing.B) {
				inGraph(b, c.ranks, 10, 2*c.rows*c.cols+1<<20, func(r *mesh.Rank) func() {
					byRows, format := tensor.Shard(mesh.Axis0, 0), quant.Format{Type: dtype.FP8E4M3}
					from := tensor.Partial(mesh.Axis0)
					if c.ranks == 1 {
						from = byRows // a capture would copy its input to give it another placement
					}
					x, residual := noise(r, dtype.BF16, c.rows, c.cols, from), noise(r, dtype.BF16, c.rows, c.cols, byRows)
					if c.input == "in-heap" {
						inHeap := tensor.Zeros(r, dtype.BF16, x.Shape(), from, tensor.InHeap())
						tensor.Assign(inHeap, x)
						x = inHeap
					}
					n := norm.RMS{Weight: tensor.Cast(tensor.FromSlice(r, slices.Repeat([]float32{0.75}, c.cols), tensor.Shape{c.cols}), dtype.BF16), Eps: 1e-5}
					if how == "fused" {
						n.Fusion.Quant = format
						return func() { n.AddForward(x, residual) }
					}
					return func() {
						ccl.Redistribute(quant.Quantize(n.Forward(tensor.Add(ccl.Redistribute(x, byRows), residual)), format))
					}
				})
			})
		}
	}
}
