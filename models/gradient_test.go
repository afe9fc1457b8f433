package models_test

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/models"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// torchGradients is what torch computed for a fixture; see testdata/gradients.py.
type torchGradients struct {
	Sequences [][]int
	Targets   []int32
	Balance   float32
	Loss      float64
	Gradients map[string][]float64 // a norm, and then projections
}

func readGradients(t *testing.T) (all map[string]torchGradients) {
	data, err := os.ReadFile("testdata/gradients.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &all))
	return all
}

// distanceFrom estimates the norm of the difference between a gradient and one that was summarised.
func distanceFrom(summary []float64, gradient []float32) float64 {
	norm, projections := 0.0, make([]float64, len(summary)-1)
	for i, v := range gradient {
		bits := uint64(i+1) * 0x9E3779B97F4A7C15
		bits = (bits ^ bits>>30) * 0xBF58476D1CE4E5B9
		bits = (bits ^ bits>>30) * 0x94D049BB133111EB
		for j := range projections {
			projections[j] += float64(v) * (1 - 2*float64(bits>>(63-j)&1))
		}
		norm += float64(v) * float64(v)
	}
	squares := 0.0
	for j, p := range projections {
		squares += (p - summary[1+j]) * (p - summary[1+j])
	}
	return max(math.Sqrt(squares/float64(len(projections))), math.Abs(math.Sqrt(norm)-summary[0]))
}

// loss returns the function for autograd.Grad.
func (want *torchGradients) loss(r *mesh.Rank, network models.Network) func() *tensor.Tensor {
	var entries []layers.Entry
	for _, ids := range want.Sequences {
		entries = append(entries, layers.Entry{IDs: ids, Outputs: len(ids)})
	}
	batch, targets := layers.NewBatch(r, entries...), tensor.FromSlice(r, want.Targets, tensor.Shape{len(want.Targets)})
	return func() (loss *tensor.Tensor) {
		forward := func() { loss = layers.CrossEntropy(network.Forward(batch), targets, layers.LossOptions{ChunkRows: 16}) }
		if want.Balance == 0 {
			forward()
			return loss
		}
		balance := layers.BalancingLoss(r, forward)
		return tensor.Add(loss, tensor.MulScalar(balance, want.Balance))
	}
}

func (want *torchGradients) check(r *mesh.Rank, loss *tensor.Tensor, leaves, grads []*tensor.Tensor, tolerance float64) {
	want.checkSome(layers.Parameters(r), loss, leaves, grads, tolerance)
}

func (want *torchGradients) checkSome(parameters []*layers.Parameter, loss *tensor.Tensor, leaves, grads []*tensor.Tensor, tolerance float64) {
	ranktest.Near("the loss", ranktest.Whole(loss), []float64{want.Loss}, tolerance/10)
	checked, squares := 0, 0.0
	for _, p := range parameters {
		if len(layers.Train(p)) == 0 {
			continue
		}
		summary := want.Gradients[p.Name()]
		ranktest.Check(summary != nil, "torch has no gradient of %s", p.Name())
		distance := distanceFrom(summary, ranktest.Must(p.ReadGradient(leaves, grads)))
		ranktest.Check(distance <= tolerance*summary[0], "the gradient of %s, whose norm is %g, is %g from torch's", p.Name(), summary[0], distance)
		checked, squares = checked+1, squares+summary[0]*summary[0]
	}
	ranktest.Near("the global norm", ranktest.Whole(optim.Norm(grads)), []float64{math.Sqrt(squares)}, tolerance)
	ranktest.Check(checked == len(want.Gradients), "%d parameters have gradients, and in torch %d", checked, len(want.Gradients))
}

func TestEveryFamilysGradientsAreTorchs(t *testing.T) {
	all := readGradients(t)
	for _, fixture := range swept() {
		t.Run(fixture, func(t *testing.T) {
			ckpt, err := checkpoint.Open(folder(fixture), checkpoint.Options{})
			require.NoError(t, err)
			defer ckpt.Close()
			want := all[fixture]
			ranktest.Each(t, []mesh.Shape{{1}, {3}, {5}, {2, 3}}, func(r *mesh.Rank) {
				network := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
				leaves := layers.Train(layers.Parameters(r)...)
				loss, grads := autograd.Grad(leaves, want.loss(r, network))
				want.check(r, loss, leaves, grads, exact)
			})
		})
	}
}

func TestEachReplicaHasTorchsGradients(t *testing.T) {
	want := readGradients(t)["qwen3-moe"]
	ckpt, err := checkpoint.Open(folder("qwen3-moe"), checkpoint.Options{})
	require.NoError(t, err)
	defer ckpt.Close()
	ranktest.Each(t, []mesh.Shape{{3, 1, 2}}, func(whole *mesh.Rank) {
		r := whole.Sub(mesh.Axis0, mesh.Axis1)
		network := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
		leaves := layers.Train(layers.Parameters(r)...)
		loss, grads := autograd.Grad(leaves, want.loss(r, network))
		want.check(r, loss, leaves, grads, exact)
	})
}

func TestACapturedPassHasTheSameGradients(t *testing.T) {
	all := readGradients(t)
	for _, c := range []struct {
		fixture     string
		activations dtype.Type
		tolerance   float64
	}{
		{"llama", dtype.F32, exact}, {"../../examples/gemma2/testdata", dtype.F32, exact}, {"gpt-oss", dtype.F32, exact},
		{"deepseek-v3", dtype.F32, exact}, {"mixtral", dtype.F32, exact}, {"llama", dtype.BF16, 0.15},
	} {
		ckpt, err := checkpoint.Open(folder(c.fixture), checkpoint.Options{})
		require.NoError(t, err)
		defer ckpt.Close()
		want := all[c.fixture]
		ranktest.Each(t, []mesh.Shape{{1}, {3}}, func(r *mesh.Rank) {
			network := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{Activations: c.activations}))
			leaves, f := layers.Train(layers.Parameters(r)...), want.loss(r, network)
			var loss *tensor.Tensor
			var grads []*tensor.Tensor
			graph := tensor.Capture(r, func() { loss, grads = autograd.Grad(leaves, f) })
			defer graph.Close()
			graph.Replay()
			graph.Replay()
			want.check(r, loss, leaves, grads, c.tolerance)
		})
	}
}

// Here Q, K and V have different formats, and experts and a latent's weights are quantised. The
// gradient of the first norm has passed through all of them.
func TestGradientsPassThroughAQuantisedModel(t *testing.T) {
	for _, path := range []string{ggufFile(firstPart), folder("stored/mxfp4"), folder("stored/fp8-latent")} {
		ckpt, err := checkpoint.Open(path, checkpoint.Options{})
		require.NoError(t, err)
		defer ckpt.Close()
		ids := make([]int, 40) // too many for a CPU's integer products, which round their inputs
		for i := range ids {
			ids[i] = i * 7 % 31
		}
		meshtest.Gradients(t, func(r *mesh.Rank) (leaves []*tensor.Tensor, pass func() *tensor.Tensor) {
			network := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
			for _, p := range layers.Parameters(r) {
				if p.Name() == "model.layers.0.input_layernorm.weight" {
					leaves = layers.Train(p)
				}
			}
			batch := layers.NewBatch(r, layers.Entry{IDs: ids, Outputs: 2})
			return leaves, func() *tensor.Tensor { return network.Forward(batch) }
		}, meshtest.Options{Shapes: []mesh.Shape{{5}, {2, 2}}})
	}
}
