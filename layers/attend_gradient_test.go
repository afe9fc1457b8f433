package layers_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/tensor"
)

// packedBatch has a sequence of each length.
func packedBatch(r *mesh.Rank, lengths ...int) *layers.Batch {
	var entries []layers.Entry
	for _, n := range lengths {
		entries = append(entries, layers.Entry{IDs: make([]int, n)})
	}
	return layers.NewBatch(r, entries...)
}

// weightedSum is a loss whose gradient by y is the weights.
func weightedSum(y *tensor.Tensor, weights []float64) *tensor.Tensor {
	loss := tensor.Mul(tensor.Cast(y, dtype.F32), upload(y.Rank(), dtype.F32, weights, y.Shape()))
	for range y.Shape() {
		loss = tensor.Sum(loss, 0)
	}
	return loss
}

// slopes is how a float64 loss changes along a few random directions of some values that it reads.
type slopes struct {
	directions [3][]float64
	want       [3]float64
}

func slopesOf(values []float64, loss func() float64) (s slopes) {
	const step = 1e-6
	origin := slices.Clone(values)
	defer copy(values, origin)
	for i := range s.directions {
		s.directions[i] = ranktest.Random(100+i, len(values), dtype.F32)
		for _, sign := range []float64{1, -1} {
			for j, d := range s.directions[i] {
				values[j] = origin[j] + sign*step*d
			}
			s.want[i] += sign * loss() / (2 * step)
		}
	}
	return s
}

// check relies on this: an error in a gradient moves a random slope by about its length.
func (s slopes) check(what string, grad []float64, tolerance float64) {
	allowed := 3 * tolerance * math.Sqrt(dot(grad, grad))
	for i, direction := range s.directions {
		got := dot(grad, direction)
		ranktest.Check(math.Abs(got-s.want[i]) <= allowed, "%s: a slope is %g, want %g ± %g", what, got, s.want[i], allowed)
	}
}

var turned = layers.RotaryConfig{Rope: rope(4, 1.1), Start: 3, Interleaved: true}

func TestGradientsOfAttentionInParts(t *testing.T) {
	for name, c := range map[string]variant{
		"a partial rope and a value width":   {heads: 6, kvHeads: 3, width: 11, value: 7, rotary: turned, options: layers.AttendOptions{NonCausal: true, Window: 5}},
		"replicated keys, and a log-sum-exp": {heads: 6, kvHeads: 2, width: 32, value: 32, replicated: true, sinks: true, options: layers.AttendOptions{SoftCap: 2, Scale: 0.3}},
	} {
		t.Run(name, func(t *testing.T) {
			inEachType(t, func(t *testing.T, typ dtype.Type) { c.design(typ).checkGradients(t, typ) })
		})
	}
}

func TestGradientsOfHeadsAsTheyLie(t *testing.T) {
	const tokens, heads, kvHeads, width = 9, 6, 2, 8
	type placements = []tensor.Placement
	placement := func(axis mesh.Axis, unit int) placements { return placements{tensor.Shard(axis, 1).Unit(unit)} }
	for name, c := range map[string]struct {
		q, kv            placements
		latent, repeated bool
	}{
		"replicated":         {},
		"along axis 1":       {q: placement(mesh.Axis1, 3), kv: placement(mesh.Axis1, 1)},
		"along all":          {q: placement(mesh.All, 1)},
		"only the keys":      {kv: placement(mesh.All, 1)},
		"a latent":           {q: placement(mesh.Axis0, 1), latent: true},
		"a repeated KV head": {q: placement(mesh.Axis0, 1), repeated: true},
	} {
		t.Run(name, func(t *testing.T) {
			meshtest.Gradients(t, func(r *mesh.Rank) ([]*tensor.Tensor, func() *tensor.Tensor) {
				kv := c.kv
				if c.repeated && r.Size(mesh.Axis0) == 3 {
					kv = placements{tensor.Shard(mesh.Axis0, 1).Ranges(tensor.Range{End: 1}, tensor.Range{End: 2}, tensor.Range{Start: 1, End: 2})}
				}
				put := func(seed, heads int, p placements) *tensor.Tensor {
					return upload(r, dtype.F32, drawn(seed, tokens*heads*width), tensor.Shape{tokens, heads, width}, p...)
				}
				q, k, v := put(1, heads, c.q), put(2, kvHeads, kv), put(3, kvHeads, kv)
				leaves, config := []*tensor.Tensor{q, k, v}, layers.SlotConfig{KeyWidth: width}
				if c.latent {
					leaves, v, config.Latent, config.ValueWidth = leaves[:2], nil, true, 5
				}
				slot, rotary, batch := layers.NewSlot(config), layers.NewRotary(r, turned), packedBatch(r, 6, 3)
				return leaves, func() *tensor.Tensor {
					stored := slot.Store(rotary.Forward(k, batch), v, batch)
					_, onlySum := layers.AttendLogSumExp(q, stored, layers.AttendOptions{Window: 2})
					return tensor.Concat(2, layers.Attend(rotary.Forward(q, batch), stored, layers.AttendOptions{}), onlySum)
				}
			}, meshtest.Options{Shapes: []mesh.Shape{{3}, {3, 2}}})
		})
	}
}

// The loss is linear in x, so its gradient times x is the loss, whatever the rope.
func TestRopeGradientsAreTransposes(t *testing.T) {
	const heads, width, tokens = 3, 14, 30
	var ropes []layers.Rope
	for _, config := range []string{
		`"rope_theta": 100`,
		`"max_position_embeddings": 10, "rope_scaling": {"rope_type": "dynamic", "factor": 4}`,
		`"max_position_embeddings": 40, "rope_scaling": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 10}`,
		`"max_position_embeddings": 40, "original_max_position_embeddings": 10,
			"rope_scaling": {"rope_type": "longrope", "short_factor": [1, 1, 2, 2], "long_factor": [2, 3, 4, 5]}`,
	} {
		ropes = append(ropes, ropeFor(t, config, 8))
	}
	x, weights := drawn(1, tokens*heads*width), drawn(2, tokens*heads*width)
	ranktest.Each(t, []mesh.Shape{{1}, {4}}, func(r *mesh.Rank) {
		for i := range 2 * len(ropes) {
			rotary := layers.NewRotary(r, layers.RotaryConfig{Rope: ropes[i/2], Start: 5, Interleaved: i%2 == 1})
			leaf := upload(r, dtype.F32, x, tensor.Shape{tokens, heads, width}, tensor.Shard(mesh.Axis0, 1))
			var y *tensor.Tensor
			_, grads := autograd.Grad([]*tensor.Tensor{leaf}, func() *tensor.Tensor {
				scope := tensor.Enter(r) // which the batch does not outlast
				y = scope.Return(rotary.Forward(leaf, packedBatch(r, 23, 7)))
				return weightedSum(y, weights)
			})
			rotated, grad := ranktest.Whole(y), ranktest.Whole(grads[0])
			var got, want []float64
			for at := 0; at < len(x); at += width {
				got, want = append(got, dot(grad[at:at+width], x[at:])), append(want, dot(rotated[at:at+width], weights[at:]))
			}
			ranktest.Near(fmt.Sprint("rope ", i), got, want, 1e-6)
		}
	})
}

func TestAttendRefusesGradientsThatItCannotGive(t *testing.T) {
	slot := layers.NewSlot(layers.SlotConfig{KeyWidth: 4})
	differentiate := func(r *mesh.Rank, batch *layers.Batch, f func(leaf, constant *tensor.Tensor, before *layers.KV) *tensor.Tensor) {
		leaf, constant := tensor.Zeros(r, dtype.F32, tensor.Shape{1, 1, 4}), tensor.Zeros(r, dtype.F32, tensor.Shape{1, 1, 4})
		before := slot.Store(constant, constant, batch)
		autograd.Grad([]*tensor.Tensor{leaf}, func() *tensor.Tensor { return weightedSum(f(leaf, constant, before), drawn(1, 4)) })
	}
	query := func(leaf, _ *tensor.Tensor, before *layers.KV) *tensor.Tensor {
		return layers.Attend(leaf, before, layers.AttendOptions{})
	}
	ranktest.Refused(t, func(r *mesh.Rank) { differentiate(r, packedBatch(r, 1), query) }, "layers.Attend", "Slot.Store inside autograd.Grad")
	ranktest.Refused(t, func(r *mesh.Rank) { differentiate(r, cachedToken(r), query) }, "layers.Attend", "KV cache", "NewBatch")
	ranktest.Refused(t, func(r *mesh.Rank) {
		batch := cachedToken(r)
		differentiate(r, batch, func(leaf, constant *tensor.Tensor, _ *layers.KV) *tensor.Tensor {
			return layers.Attend(constant, slot.Store(constant, leaf, batch), layers.AttendOptions{})
		})
	}, "layers.Slot.Store", "KV cache", "NewBatch")
}

// cachedToken is a batch of one token, with a cache.
func cachedToken(r *mesh.Rank) *layers.Batch {
	cache := layers.NewCache(r, layers.CacheConfig{Context: 1})
	return cache.Batch(layers.Entry{Sequence: cache.Add(1), IDs: []int{0}})
}
