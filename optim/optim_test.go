package optim_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

type T = *tensor.Tensor

var (
	shapes = []mesh.Shape{{1}, {7}, {2, 2}}
	shape  = tensor.Shape{5, 6}
)

// placed has one array each of: replicated, sharded on two axes, sharded on all ranks, and overlapping.
func placed(r *mesh.Rank, t dtype.Type, values [][]float64) (all []T) {
	ranges := slices.Repeat([]tensor.Range{{Start: 1, End: 5}}, r.Size(mesh.Axis0))
	ranges[0].Start = 0
	for i, p := range [][]tensor.Placement{
		nil, {tensor.Shard(mesh.Axis0, 0), tensor.Shard(mesh.Axis1, 1)}, {tensor.Shard(mesh.All, 1)}, {tensor.Shard(mesh.Axis0, 0).Ranges(ranges...)},
	} {
		all = append(all, tensor.FromHost(r, ranktest.Host(t, values[i], shape...), p...))
	}
	return all
}

func random(seed int, t dtype.Type) (values [][]float64) {
	for i := range 4 {
		values = append(values, ranktest.Random(4*seed+i, 30, t))
	}
	return values
}

func number(x T) float64 { return ranktest.Whole(x)[0] }

// cosine is the schedule in float64.
func cosine(peak, floor float64, warmup, total, step int) float64 {
	if step < warmup {
		return peak * float64(step) / float64(warmup)
	}
	return floor + (peak-floor)*(1+math.Cos(math.Pi*min(float64(step-warmup)/float64(total-warmup), 1)))/2
}

func TestAgainstFloat64(t *testing.T) {
	const decay, maxNorm, steps = 0.1, 3.0, 6
	schedule := optim.Cosine(0.1, 0.01, 2, 5)
	for name, c := range map[string]struct {
		start func(leaves []T) *optim.Optimizer
		step  func(w, m, v *float64, g, rate, decay, taken float64)
	}{
		"AdamW": {func(l []T) *optim.Optimizer {
			return optim.NewAdamW(l, optim.AdamWConfig{Rate: schedule, WeightDecay: decay, NoDecay: l[:1], MaxNorm: maxNorm})
		}, func(w, m, v *float64, g, rate, decay, taken float64) {
			*m, *v = 0.9**m+0.1*g, 0.999**v+0.001*g*g
			*w -= rate * (decay**w + *m/(1-math.Pow(0.9, taken))/(math.Sqrt(*v/(1-math.Pow(0.999, taken)))+1e-8))
		}},
		"SGD": {func(l []T) *optim.Optimizer {
			return optim.NewSGD(l, optim.SGDConfig{Rate: schedule, Momentum: 0.8, WeightDecay: decay, NoDecay: l[:1], MaxNorm: maxNorm})
		}, func(w, m, _ *float64, g, rate, decay, _ float64) {
			*m = 0.8**m + g + decay**w
			*w -= rate * *m
		}},
	} {
		t.Run(name, func(t *testing.T) {
			ranktest.Each(t, shapes, func(r *mesh.Rank) {
				want := random(0, dtype.F32)
				leaves, grads := placed(r, dtype.F32, want), placed(r, dtype.F32, want)
				var m, v [4][30]float64
				var norm T
				o := c.start(leaves)
				graph := tensor.Capture(r, func() { norm = o.Step(grads) })
				for step := range steps {
					g := random(1+step, dtype.F32)
					clear(g[1][:6]) // as of an expert that got no token
					squares := 0.0
					for i := range g {
						for j := range g[i] {
							g[i][j] *= []float64{1, 0x1p-4}[step%2] // clipped, or not
							squares += g[i][j] * g[i][j]
						}
					}
					for i, fresh := range placed(r, dtype.F32, g) {
						tensor.Assign(grads[i], fresh)
						for j := range g[i] {
							c.step(&want[i][j], &m[i][j], &v[i][j], g[i][j]*min(1, maxNorm/(math.Sqrt(squares)+1e-6)),
								cosine(0.1, 0.01, 2, 5, step), decay*float64(min(i, 1)), float64(step+1))
						}
					}
					got := norm
					if step%3 == 0 {
						got = o.Step(grads)
					} else {
						graph.Replay()
					}
					ranktest.Near("the norm", ranktest.Whole(got), []float64{math.Sqrt(squares)}, 1e-6)
				}
				for i, leaf := range leaves {
					ranktest.Near(fmt.Sprint("leaf ", i), ranktest.Local(leaf), ranktest.Shard(leaf, want[i]), 1e-6)
				}
			})
		})
	}
}

func TestMasterWeightsAddUpSmallSteps(t *testing.T) {
	ranktest.Each(t, shapes[:1], func(r *mesh.Rank) {
		w, g := tensor.Full(r, dtype.BF16, shape, 1), []T{tensor.Full(r, dtype.F32, shape, 1)}
		o := optim.NewSGD([]T{w}, optim.SGDConfig{Rate: optim.Constant(0x1p-11, 0)})
		for range 16 {
			o.Step(g)
		}
		ranktest.Check(number(w) == 1-0x1p-7, "the weight is %v", number(w))
		tensor.Assign(w, tensor.Full(r, dtype.BF16, shape, 3))
		o.Step(g)
		ranktest.Check(number(w) == 3, "a weight that was written went back to %v", number(w))
	})
}

func TestAGradientThatIsNotFiniteChangesNothing(t *testing.T) {
	ranktest.Each(t, shapes, func(r *mesh.Rank) {
		after := func(bad ...float64) []float64 {
			leaves := placed(r, dtype.BF16, random(0, dtype.BF16))
			o := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(0.1, 0), WeightDecay: 0.5})
			for _, value := range bad {
				g := random(1, dtype.F32)
				g[2][29] = value // on one rank
				norm := number(o.Step(placed(r, dtype.F32, g)))
				ranktest.Check(!(norm < math.Inf(1)), "the norm is %v", norm)
			}
			o.Step(placed(r, dtype.F32, random(2, dtype.F32)))
			return slices.Concat(ranktest.Whole(o.Steps()), ranktest.Whole(leaves[0]), ranktest.Whole(leaves[2]))
		}
		ranktest.Same("the steps and weights", after(math.NaN(), math.Inf(-1)), after())
	})
}

func TestTheNormTakesNoWireFormat(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{2}}, func(r *mesh.Rank) {
		ccl.SetDefaults(r, ccl.Defaults{Wire: ccl.F16})
		norm := optim.Norm([]T{tensor.Full(r, dtype.F32, tensor.Shape{4}, 1000, tensor.Shard(mesh.Axis0, 0))})
		ranktest.Check(number(norm) == 2000, "the norm is %v", number(norm))
	})
}

func TestSchedules(t *testing.T) {
	ranktest.Each(t, shapes[:1], func(r *mesh.Rank) {
		for _, step := range []int{0, 1, 9, 10, 11, 500, 999, 1000, 5000} {
			at := tensor.Full(r, dtype.F32, nil, float64(step))
			for _, c := range []struct {
				schedule optim.Schedule
				want     float64
			}{
				{optim.Constant(0.3, 0), 0.3}, {optim.Constant(0.3, 10), 0.03 * float64(min(step, 10))},
				{optim.Cosine(0.3, 0, 10, 1000), cosine(0.3, 0, 10, 1000, step)}, {optim.Cosine(0.3, 0.1, 0, 1000), cosine(0.3, 0.1, 0, 1000, step)},
			} {
				got := number(c.schedule(at))
				ranktest.Check(math.Abs(got-c.want) <= 1e-6*c.want, "at step %d the rate is %v, not %v", step, got, c.want)
			}
		}
	})
}

func TestMicroBatchesGiveTheGradientOfOneBatch(t *testing.T) {
	ranktest.Each(t, shapes, func(r *mesh.Rank) {
		x, leaves := tensor.Normal(r, dtype.F32, tensor.Shape{9, 5}, 1), placed(r, dtype.F32, random(0, dtype.F32))[:2]
		gradients := func(start, end int) []T {
			_, grads := autograd.Grad(leaves, func() T {
				y := ccl.Redistribute(tensor.MatMul(tensor.Slice(x, 0, start, end), tensor.Mul(leaves[0], leaves[1])))
				return tensor.MulScalar(tensor.Sum(tensor.Sum(tensor.Sin(y), 0), 0), 1/float32(end-start))
			})
			return grads
		}
		sum := optim.NewAccumulator(leaves)
		var means []T
		graph := tensor.Capture(r, func() {
			for _, rows := range [][2]int{{0, 2}, {2, 2}, {2, 9}} {
				grads := gradients(rows[0], rows[1])
				if rows[0] == rows[1] {
					grads[0] = tensor.MulScalar(grads[0], float32(math.NaN()))
				}
				sum.Add(grads, tensor.Full(r, dtype.I32, nil, float64(rows[1]-rows[0])))
			}
			means = sum.Take()
		})
		graph.Replay()
		graph.Replay()
		for i, want := range gradients(0, 9) {
			ranktest.Near("the mean", ranktest.Whole(means[i]), ranktest.Whole(want), 1e-5)
		}
		ranktest.Same("the mean of nothing", ranktest.Whole(sum.Take()[1]), make([]float64, 30))
	})
}

func TestAReplayedStepAllocatesNothing(t *testing.T) {
	require.NoError(t, mesh.Run(t.Context(), mesh.Config{Shape: mesh.Shape{1}, Device: mesh.CPU}, func(r *mesh.Rank) error {
		w := tensor.Normal(r, dtype.BF16, shape, 1)
		o := optim.NewAdamW([]T{w}, optim.AdamWConfig{Rate: optim.Cosine(0.1, 0, 1, 9), MaxNorm: 1})
		graph := tensor.Capture(r, func() {
			_, grads := autograd.Grad([]T{w}, func() T { return tensor.Sum(tensor.Mean(tensor.GELU(tensor.MatMulNT(w, w)), 0), 0) })
			o.Step(grads)
		})
		if n := testing.AllocsPerRun(5, graph.Replay); n != 0 {
			return fmt.Errorf("%v allocations", n)
		}
		return r.Sync()
	}))
}

func TestRefusals(t *testing.T) {
	rate := optim.Constant(1, 0)
	sgd := func(w ...T) *optim.Optimizer { return optim.NewSGD(w, optim.SGDConfig{Rate: rate}) }
	for message, f := range map[string]func(w T){
		"there is no Rate":        func(w T) { optim.NewAdamW([]T{w}, optim.AdamWConfig{}) },
		"each of Betas":           func(w T) { optim.NewAdamW([]T{w}, optim.AdamWConfig{Rate: rate, Betas: [2]float64{0.9, 1}}) },
		"MaxNorm must be":         func(w T) { optim.NewSGD([]T{w}, optim.SGDConfig{Rate: rate, MaxNorm: -1}) },
		"not among the leaves":    func(w T) { optim.NewSGD([]T{w}, optim.SGDConfig{Rate: rate, NoDecay: []T{tensor.Neg(w)}}) },
		"the floor (2)":           func(w T) { optim.NewSGD([]T{w}, optim.SGDConfig{Rate: optim.Cosine(1, 2, 0, 9)}) },
		"given twice":             func(w T) { sgd(w, w) },
		"0 gradients for 1":       func(w T) { sgd(w).Step(nil) },
		"as autograd.Grad gives":  func(w T) { sgd(w).Step([]T{tensor.Cast(w, dtype.BF16)}) },
		"used after Free":         func(w T) { o := sgd(w); o.Free(); o.Step([]T{w}) },
		"must have one element":   func(w T) { optim.NewAccumulator([]T{w}).Add([]T{w}, w) },
		"not possible inside a c": func(w T) { tensor.Capture(w.Rank(), func() { sgd(w) }) },
	} {
		t.Run(message, func(t *testing.T) {
			ranktest.Refused(t, func(r *mesh.Rank) { f(tensor.Zeros(r, dtype.F32, shape)) }, message)
		})
	}
}

// BenchmarkAdamW reports the bytes that the update itself must move. The norm reads the gradient besides.
func BenchmarkAdamW(b *testing.B) {
	const count = 1 << 24
	for _, device := range []mesh.Device{mesh.CPU, mesh.CUDA} {
		b.Run(string(device), func(b *testing.B) {
			opened := false
			err := mesh.Run(b.Context(), mesh.Config{Shape: mesh.Shape{1}, Device: device}, func(r *mesh.Rank) error {
				w, g := tensor.Normal(r, dtype.F32, tensor.Shape{count / 1024, 1024}, 1), tensor.Normal(r, dtype.F32, tensor.Shape{count / 1024, 1024}, 2)
				o := optim.NewAdamW([]T{w}, optim.AdamWConfig{Rate: optim.Constant(1e-3, 0), MaxNorm: 1})
				graph := tensor.Capture(r, func() { o.Step([]T{g}) })
				graph.Replay()
				if err := r.Sync(); err != nil {
					return err
				}
				opened = true
				b.SetBytes(28 * count)
				b.ResetTimer()
				defer b.StopTimer()
				for range b.N {
					graph.Replay()
				}
				return r.Sync()
			})
			if !opened && device == mesh.CUDA {
				b.Skip(err)
			}
			require.NoError(b, err)
		})
	}
}
