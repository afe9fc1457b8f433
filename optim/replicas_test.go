package optim_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// wide is enough columns for the state of two rows to be shared out, and no multiple of the replicas.
const wide = 1<<16 + 1

// mixed is the small arrays of placed, and then large ones: replicated, with empty shards on three ranks, and sharded on all.
func mixed(r *mesh.Rank, t dtype.Type, values [][]float64) []T {
	all := placed(r, t, values)
	for i, p := range [][]tensor.Placement{nil, {tensor.Shard(mesh.Axis0, 0)}, {tensor.Shard(mesh.All, 1)}} {
		all = append(all, tensor.FromHost(r, ranktest.Host(t, values[4+i], 2, wide), p...))
	}
	return all
}

func randomMixed(seed int) [][]float64 {
	values := random(seed, dtype.BF16)
	for i := range 3 {
		values = append(values, ranktest.Random(100+3*seed+i, 2*wide, dtype.BF16))
	}
	return values
}

func TestReplicasStepAsOneBatch(t *testing.T) {
	const rate, momentum, maxNorm = 0.5, 0.75, 50.0
	start, base := randomMixed(0), randomMixed(1)
	check := func(t *testing.T, config mesh.Config) {
		if err := ranktest.Run(t, config, func(whole *mesh.Rank) {
			r, own := whole.Sub(mesh.Axis0, mesh.Axis1), whole.Index(mesh.Axis2)
			// Replica k has k+1 times the base gradient, but the second has no tokens.
			tokens, factors := []float64{3, 0, 5}[:whole.Size(mesh.Axis2)], []float64{1, math.NaN(), 3}
			mean := map[int]float64{2: 1, 3: (3*1 + 5*3) / 8.0}[len(tokens)]
			grads, weight := mixed(r, dtype.F32, base), tensor.Full(r, dtype.I32, nil, tokens[own])
			for i, g := range grads {
				grads[i] = tensor.MulScalar(g, float32(factors[own]))
			}
			squares := 0.0
			for _, g := range slices.Concat(base...) {
				squares += g * g * mean * mean
			}
			replicas := optim.NewReplicas(whole, mesh.Axis2)
			ranktest.Near("the mean", ranktest.Whole(replicas.Mean(tensor.Full(r, dtype.F32, nil, factors[own]), weight)), []float64{mean}, 1e-6)
			ranktest.Same("the mean of nothing", ranktest.Whole(replicas.Mean(weight, tensor.Full(r, dtype.F32, nil, 0))), []float64{0})
			for _, typ := range []dtype.Type{dtype.F32, dtype.BF16} {
				leaves := mixed(r, typ, start)
				o := optim.NewSGD(leaves, optim.SGDConfig{Rate: optim.Constant(rate, 0), Momentum: momentum, MaxNorm: maxNorm, Replicas: replicas})
				o.StepWeighted(grads, weight)
				o.Step(grads) // counts the NaNs, and so changes nothing on any replica
				var norm T
				graph := tensor.Capture(r, func() { norm = o.StepWeighted(grads, weight) })
				graph.Replay()
				graph.Replay()
				ranktest.Near("the norm", ranktest.Whole(norm), []float64{math.Sqrt(squares)}, 1e-6)
				moved := rate * mean * maxNorm / math.Sqrt(squares) * (3 + 2*momentum + momentum*momentum)
				for i, leaf := range leaves {
					want := slices.Clone(start[i])
					for j := range want {
						want[j] -= moved * base[i][j]
					}
					master := o.State(optim.Weight, i)
					ranktest.Near(fmt.Sprint("master ", i), ranktest.Local(master), ranktest.Shard(leaf, want), 1e-6)
					ranktest.Check(slices.Equal(ranktest.Local(leaf), ranktest.Local(tensor.Cast(master, typ))), "leaf %d is not its master, rounded", i)
				}
				graph.Close()
			}
		}); err != nil {
			t.Fatal(err)
		}
	}
	if testing.Short() {
		ranktest.Configs(t, []mesh.Shape{{1, 1, 2}}, check)
		return
	}
	ranktest.Processes(t, []mesh.Shape{{1, 1, 2}}, check)
	ranktest.Configs(t, []mesh.Shape{{3, 1, 3}}, check)
}

func TestABucketMayHaveEmptyShards(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{3, 1, 2}}, func(whole *mesh.Rank) {
		r := whole.Sub(mesh.Axis0, mesh.Axis1)
		full := func(v int) []T {
			return []T{tensor.Full(r, dtype.F32, tensor.Shape{1}, float64(v), tensor.Shard(mesh.Axis0, 0)), tensor.Full(r, dtype.F32, tensor.Shape{2}, float64(v), tensor.Shard(mesh.Axis0, 0))}
		}
		leaves := full(0)
		o := optim.NewSGD(leaves, optim.SGDConfig{Rate: optim.Constant(1, 0), Replicas: optim.NewReplicas(whole, mesh.Axis2)})
		ranktest.Near("the norm", ranktest.Whole(o.Step(full(4*whole.Index(mesh.Axis2)))), []float64{math.Sqrt(12)}, 1e-6)
		ranktest.Holds("the first leaf", leaves[0], []float64{-2})
		ranktest.Holds("the second", leaves[1], []float64{-2, -2})
	})
}

func TestSharedStateIsReadAndWrittenWhole(t *testing.T) {
	start, state := randomMixed(0), randomMixed(1)
	ranktest.Each(t, []mesh.Shape{{1, 1, 3}}, func(whole *mesh.Rank) {
		r := whole.Sub(mesh.Axis0, mesh.Axis1)
		o := optim.NewAdamW(mixed(r, dtype.BF16, start), optim.AdamWConfig{Rate: optim.Constant(1, 0), Replicas: optim.NewReplicas(whole, mesh.Axis2)})
		for i, x := range mixed(r, dtype.F32, state) {
			ranktest.Same("a master before any step", ranktest.Local(o.State(optim.Weight, i)), ranktest.Shard(x, start[i]))
			for k, kind := range o.Kinds() {
				x = tensor.AddScalar(x, 1e-3*float32(k+1))
				o.SetState(kind, i, x)
				ranktest.Same(string(kind), ranktest.Local(o.State(kind, i)), ranktest.Local(x))
			}
		}
		held := core.Inside(optim.HeldMoment(o, 4)).Count()
		ranktest.Check(held <= 2*wide/3+1, "a replica holds %d of a moment's %d values", held, 2*wide)
	})
}

func TestReplicasMustLieOutsideTheModel(t *testing.T) {
	ranktest.Refused(t, func(r *mesh.Rank) {
		optim.NewSGD([]T{tensor.Zeros(r, dtype.F32, shape)}, optim.SGDConfig{Rate: optim.Constant(1, 0), Replicas: optim.NewReplicas(r, mesh.Axis1)})
	}, "without the replicas' axis")
}
