package layers_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/tensor"
)

const lossVocabulary = 70

var lossTargets = []int32{0, 69, layers.Ignored, 31, 32, 64, layers.Ignored}

func targetsOf(r *mesh.Rank, ids []int32) *tensor.Tensor {
	return tensor.FromSlice(r, ids, tensor.Shape{len(ids)})
}

func crossEntropy(logits []float64, targets []int32) (loss float64, gradient []float64) {
	gradient = make([]float64, len(logits))
	tokens := float64(len(slices.DeleteFunc(slices.Clone(targets), func(id int32) bool { return id == layers.Ignored })))
	for i, target := range targets {
		if target == layers.Ignored {
			continue
		}
		row, sum := logits[i*lossVocabulary:][:lossVocabulary], 0.0
		for _, v := range row {
			sum += math.Exp(v)
		}
		for j, v := range row {
			gradient[i*lossVocabulary+j] = math.Exp(v) / sum / tokens
		}
		gradient[i*lossVocabulary+int(target)] -= 1 / tokens
		loss += (math.Log(sum) - row[target]) / tokens
	}
	return loss, gradient
}

func TestCrossEntropyHoweverTheLogitsLie(t *testing.T) {
	values := ranktest.Random(1, len(lossTargets)*lossVocabulary, dtype.F32)
	values[2*lossVocabulary], values[5] = math.NaN(), math.Inf(-1) // in an ignored row, and masked
	want, wantGradient := crossEntropy(values, lossTargets)
	ranktest.Each(t, trainedShapes, func(r *mesh.Rank) {
		for _, placements := range ranktest.Layouts(2, 32) {
			logits := activations(r, dtype.F32, values, lossVocabulary, placements...)
			loss, grads := autograd.Grad([]*tensor.Tensor{logits}, func() *tensor.Tensor { return layers.CrossEntropy(logits, targetsOf(r, lossTargets)) })
			ranktest.Near(fmt.Sprint("the loss of ", logits), ranktest.Whole(loss), []float64{want}, 1e-6)
			ranktest.Near(fmt.Sprint("the gradient of ", logits), ranktest.Whole(grads[0]), wantGradient, 2e-6)
			ranktest.Same("off the tape", ranktest.Whole(layers.CrossEntropy(logits, targetsOf(r, lossTargets))), ranktest.Whole(loss))
		}
	})
}

// tiedModel is a table that is its own head, with one of several endings.
func tiedModel(r *mesh.Rank, ending func(*tensor.Tensor) *tensor.Tensor) (leaves []*tensor.Tensor, logits func(ids ...int32) *tensor.Tensor) {
	before := len(layers.Parameters(r))
	table := layers.NewEmbedding(r, layers.EmbeddingConfig{Table: meshtest.Random(1, lossVocabulary, 40)})
	return layers.Train(layers.Parameters(r)[before:]...), func(ids ...int32) *tensor.Tensor {
		return ending(table.LMHead().Forward(tensor.MulScalar(ccl.AllReduce(table.Forward(targetsOf(r, ids)), mesh.Axis0), 3)))
	}
}

var (
	lossIDs = []int32{5, 69, 5, 0, 33, 64, 5}
	endings = map[string]func(*tensor.Tensor) *tensor.Tensor{
		"plain":    func(z *tensor.Tensor) *tensor.Tensor { return z },
		"scaled":   func(z *tensor.Tensor) *tensor.Tensor { return tensor.MulScalar(z, 0.5) },
		"gathered": func(z *tensor.Tensor) *tensor.Tensor { return ccl.AllGather(z, mesh.Axis0) },
		"capped": func(z *tensor.Tensor) *tensor.Tensor {
			return tensor.MulScalar(tensor.Tanh(tensor.MulScalar(ccl.AllReduce(z, mesh.Axis1), 0.5)), 2)
		},
	}
)

func TestAHeadsLogitsExistOnlyInChunks(t *testing.T) {
	ranktest.Each(t, trainedShapes, func(r *mesh.Rank) {
		for _, name := range []string{"plain", "scaled", "gathered", "capped"} {
			leaves, logits := tiedModel(r, endings[name])
			targets, most := targetsOf(r, lossTargets), 0
			core.Inside(r).Observer = func(_ core.Primitive, _, results []*core.Tensor) {
				if len(results) > 0 && len(results[0].Shape) == 2 && results[0].Shape[1] == lossVocabulary {
					most = max(most, results[0].Shape[0])
				}
			}
			loss, grads := autograd.Grad(leaves, func() *tensor.Tensor {
				return layers.CrossEntropy(logits(lossIDs...), targets, layers.LossOptions{ChunkRows: 3})
			})
			core.Inside(r).Observer = nil
			ranktest.Check(most == 3, "%s: %d rows of logits existed at once", name, most)

			want, _ := crossEntropy(ranktest.Whole(logits(lossIDs...)), lossTargets)
			ranktest.Near(name, ranktest.Whole(loss), []float64{want}, 1e-6)
			_, whole := autograd.Grad(leaves, func() *tensor.Tensor {
				z := logits(lossIDs...)
				return layers.CrossEntropy(tensor.Slice(z, 0, 0, len(lossIDs)), targets)
			})
			ranktest.Near(name+"'s gradient", ranktest.Whole(grads[0]), ranktest.Whole(whole[0]), 2e-6)
		}
	})
}

// The second term needs the logits whole, after the first has taken them in chunks.
func TestGradientsOfATiedHead(t *testing.T) {
	meshtest.Gradients(t, func(r *mesh.Rank) ([]*tensor.Tensor, func() *tensor.Tensor) {
		leaves, logits := tiedModel(r, endings["capped"])
		return leaves, func() *tensor.Tensor {
			z := logits(lossIDs...)
			loss := layers.CrossEntropy(z, targetsOf(r, lossTargets), layers.LossOptions{ChunkRows: 4})
			return tensor.Add(tensor.MulScalar(loss, 30), total(z))
		}
	}, meshtest.Options{Shapes: trainedShapes})
}

func TestUnequalMicroBatchesAddUpToOneBatch(t *testing.T) {
	ranktest.Each(t, trainedShapes, func(r *mesh.Rank) {
		leaves, logits := tiedModel(r, endings["plain"])
		part := func(from, to int, o layers.LossOptions) (loss, gradient []float64) {
			l, grads := autograd.Grad(leaves, func() *tensor.Tensor {
				return layers.CrossEntropy(logits(lossIDs[from:to]...), targetsOf(r, lossTargets[from:to]), o)
			})
			return ranktest.Whole(l), ranktest.Whole(grads[0])
		}
		var losses, gradients [][]float64
		for _, rows := range [][2]int{{0, 2}, {2, 3}, {3, 3}, {3, 7}} { // of which one is all ignored, and one empty
			loss, gradient := part(rows[0], rows[1], layers.LossOptions{Tokens: targetsOf(r, []int32{5})})
			losses, gradients = append(losses, loss), append(gradients, gradient)
		}
		loss, gradient := part(0, 7, layers.LossOptions{})
		ranktest.Near("the loss", ranktest.Sum(losses), loss, 1e-6)
		ranktest.Near("the gradient", ranktest.Sum(gradients), gradient, 2e-6)

		loss, gradient = part(2, 3, layers.LossOptions{})
		ranktest.Check(!slices.ContainsFunc(append(loss, gradient...), func(v float64) bool { return v != 0 }), "no tokens have a loss of %v", loss)
	})
}

func TestCrossEntropyMisuse(t *testing.T) {
	logits := func(r *mesh.Rank) *tensor.Tensor { return tensor.Zeros(r, dtype.F32, tensor.Shape{2, lossVocabulary}) }
	ranktest.Refused(t, func(r *mesh.Rank) { layers.CrossEntropy(logits(r), targetsOf(r, lossTargets)) }, "an i32 for each row")
	ranktest.Refused(t, func(r *mesh.Rank) {
		layers.CrossEntropy(logits(r), targetsOf(r, lossTargets[:2]), layers.LossOptions{Tokens: logits(r)})
	}, "one replicated number")
	ranktest.Refused(t, func(r *mesh.Rank) {
		leaves, logits := tiedModel(r, endings["plain"])
		var z *tensor.Tensor
		autograd.Grad(leaves, func() *tensor.Tensor {
			z = logits(lossIDs...)
			return layers.CrossEntropy(z, targetsOf(r, lossTargets))
		})
		ranktest.Whole(z)
	}, "never computed whole", "autograd.Detach")
	ranktest.Configs(t, []mesh.Shape{{1}}, func(t *testing.T, config mesh.Config) {
		for _, bad := range []int32{-1, lossVocabulary} {
			require.ErrorContains(t, mesh.Run(t.Context(), config, func(r *mesh.Rank) error {
				_, err := tensor.Read[float32](layers.CrossEntropy(logits(r), targetsOf(r, []int32{0, bad})))
				return err
			}), fmt.Sprintf("index %d is outside a dimension of %d", bad, lossVocabulary))
		}
	})
}
