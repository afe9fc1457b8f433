package models_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// BenchmarkTraining times a forward and backward pass over random weights, and then a whole step
// with clipping and AdamW. The environment sets it up:
//
//	WEFT_BENCH_MODEL      a folder in bench/shapes, as a path
//	WEFT_BENCH_DEVICE     cpu, in f32, or cuda, in bf16
//	WEFT_BENCH_SEQUENCES  and WEFT_BENCH_TOKENS in each: 2 of 256 by default
//	WEFT_BENCH_MESH       such as 2 or 2x2
//	WEFT_BENCH_EAGER      if set, nothing is captured
func BenchmarkTraining(b *testing.B) {
	setting := func(name, usual string) string { return cmp.Or(os.Getenv("WEFT_BENCH_"+name), usual) }
	sequences, err := strconv.Atoi(setting("SEQUENCES", "2"))
	require.NoError(b, err)
	length, err := strconv.Atoi(setting("TOKENS", "256"))
	require.NoError(b, err)
	shape, err := mesh.ParseShape(setting("MESH", "1"))
	require.NoError(b, err)
	ckpt, err := checkpoint.Open(setting("MODEL", "../bench/shapes/smollm2-135m"), checkpoint.Options{RandomWeights: true})
	require.NoError(b, err)
	defer ckpt.Close()
	config, precision := mesh.Config{Shape: shape, Device: mesh.Device(setting("DEVICE", "cpu"))}, layers.Precision{}
	if config.Device != mesh.CPU {
		precision.Activations = dtype.BF16
	}
	for _, name := range []string{"gradients", "step"} {
		b.Run(name, func(b *testing.B) {
			require.NoError(b, mesh.Run(b.Context(), config, func(r *mesh.Rank) error {
				free := core.Inside(r).Device.Available()
				step, loss := trainingStep(r, ranktest.Must(models.NewNetwork(r, ckpt, precision)), sequences, length, name == "step")
				if setting("EAGER", "") == "" {
					step = tensor.Capture(r, step).Replay
				}
				step()
				ranktest.Must(0, r.Sync())
				start := time.Now()
				for range b.N {
					step()
				}
				last, err := tensor.Read[float32](loss)
				if took := time.Since(start); err == nil && r.Index(mesh.All) == 0 {
					ranktest.Check(!math.IsNaN(float64(last[0])), "the loss is NaN")
					b.ReportMetric(float64(took)/float64(b.N), "ns/op")
					b.ReportMetric(float64(b.N*sequences*length)/took.Seconds(), "tokens/s")
					b.ReportMetric(float64(free-core.Inside(r).Device.Available())/1e9, "GB")
					b.ReportMetric(float64(last[0]), "loss")
				}
				return err
			}))
		})
	}
}

// trainingStep returns a step on one batch of random ids, and where it leaves its loss.
func trainingStep(r *mesh.Rank, network models.Network, sequences, length int, updates bool) (step func(), loss *tensor.Tensor) {
	random, entries, next := rand.New(rand.NewPCG(1, 2)), make([]layers.Entry, sequences), []int32(nil)
	for i := range entries {
		entries[i].Outputs = length
		for range length {
			entries[i].IDs, next = append(entries[i].IDs, random.IntN(network.Vocabulary())), append(next, random.Int32N(int32(network.Vocabulary())))
		}
	}
	batch, targets := layers.NewBatch(r, entries...), tensor.FromSlice(r, next, tensor.Shape{len(next)})
	leaves, loss := layers.Train(layers.Parameters(r)...), tensor.Zeros(r, dtype.F32, tensor.Shape{})
	var adam *optim.Optimizer
	if updates {
		adam = optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(1e-5, 0), WeightDecay: 0.01, MaxNorm: 1})
	}
	return func() {
		defer tensor.Enter(r).Exit()
		own, grads := autograd.Grad(leaves, func() *tensor.Tensor { return layers.CrossEntropy(network.Forward(batch), targets) })
		if tensor.Assign(loss, own); updates {
			adam.Step(grads)
		}
	}, loss
}
