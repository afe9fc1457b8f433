package autograd_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/norm"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

func total(x T) T {
	for range x.Shape() {
		x = tensor.Sum(x, 0)
	}
	return x
}

func vector(r *mesh.Rank, values ...float32) T {
	return tensor.FromSlice(r, values, tensor.Shape{len(values)})
}

// gradient is that of the sum of f's result.
func gradient(x T, f func(T) T) T {
	_, grads := autograd.Grad([]T{x}, func() T { return total(f(x)) })
	return grads[0]
}

func TestLossAndUnusedLeaves(t *testing.T) {
	ranktest.Everywhere(t, []mesh.Shape{{3}}, func(r *mesh.Rank) {
		x := ccl.Redistribute(tensor.Cast(vector(r, 1, 2), dtype.BF16), rows)
		loss, grads := autograd.Grad([]T{x, vector(r, 5)}, func() T { return total(tensor.Mul(x, x)) })
		ranktest.Check(len(loss.Placements()) == 0 && grads[0].Type() == dtype.F32, "the loss is %v, and a gradient %v", loss, grads[0])
		ranktest.Holds("the loss", loss, []float64{5})
		ranktest.Holds("the gradient", grads[0], []float64{2, 4})
		ranktest.Holds("that of an unused leaf", grads[1], []float64{0})
	})
}

// Differences cannot judge these. The slopes at kinks are torch's, with amax for Max.
func TestKinksAndExtremes(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{1}}, func(r *mesh.Rank) {
		for name, c := range map[string]struct {
			f    func(T) T
			want []float64
		}{
			"ReLU":     {tensor.ReLU, []float64{0, 0, 1, 1}},
			"Abs":      {tensor.Abs, []float64{-1, 0, 1, 1}},
			"GELU":     {tensor.GELU, []float64{0, 0.5, 1, 1}},
			"GELUTanh": {tensor.GELUTanh, []float64{0, 0.5, 1, 1}},
			"SiLU":     {tensor.SiLU, []float64{0, 0.5, 1, 1}},
			"Max":      {func(x T) T { return tensor.Max(x, 0) }, []float64{0, 0, 0.5, 0.5}},
			"Maximum":  {func(x T) T { return tensor.Maximum(x, vector(r, 0)) }, []float64{0, 0.5, 1, 1}},
			"Clamp":    {func(x T) T { return tensor.Clamp(x, 0, 1) }, []float64{0, 1, 0, 0}},
			"x^0":      {func(x T) T { return tensor.Add(tensor.PowScalar(x, 0), tensor.Pow(x, vector(r, 0))) }, []float64{0, 0, 0, 0}},
			"Detach":   {func(x T) T { return tensor.Add(x, autograd.Detach(x)) }, []float64{1, 1, 1, 1}},
		} {
			ranktest.Near(name, ranktest.Whole(gradient(vector(r, -1e6, 0, 1e6, 1e6), c.f)), c.want, 1e-6)
		}
	})
}

func TestNarrowTypes(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{2, 2}}, func(r *mesh.Rank) {
		w := tensor.FromHost(r, meshtest.Random(1, 24, 24), rows)
		through := func(as dtype.Type) []float64 {
			return ranktest.Whole(gradient(w, func(w T) T {
				x := tensor.Cast(tensor.Normal(r, dtype.F32, tensor.Shape{7, 24}, 2), as)
				w = tensor.Cast(w, as)
				y, sum := norm.RMS{Eps: 1e-5}.AddForward(tensor.MatMul(tensor.GELU(tensor.MatMulNT(x, w)), w), x)
				return tensor.Mul(tensor.LogSoftmax(y, -1), tensor.Tanh(sum))
			}))
		}
		for _, as := range []dtype.Type{dtype.F16, dtype.BF16} {
			ranktest.Near(as.String(), through(as), through(dtype.F32), 10*ranktest.Epsilon(as))
		}
	})
}

// These change the value by the number of ranks, so one rank is no reference.
func TestCollectivesOfTerms(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{3}}, func(r *mesh.Rank) {
		me := r.Index(mesh.Axis0)
		own := [][]float32{{1, 5, 2}, {4, 5, 0}, {3, 1, 9}}[me]
		reduce := func(how ccl.Reduction) func(T) T {
			return func(x T) T { return ccl.AllReduce(x, mesh.Axis0, ccl.Options{Reduce: how}) }
		}
		cases := map[string]struct {
			f    func(T) T
			want [3][]float64 // of each rank's term
		}{
			"Mean": {func(x T) T { return tensor.MulScalar(reduce(ccl.Mean)(x), 3) }, [3][]float64{{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}},
			"Max":  {reduce(ccl.Max), [3][]float64{{0, 0.5, 0}, {1, 0.5, 0}, {0, 0, 1}}},
			"Min": {func(x T) T {
				return ccl.ReduceScatter(x, rows, ccl.Options{Reduce: ccl.Min})
			}, [3][]float64{{1, 0, 0}, {0, 0, 1}, {0, 1, 0}}},
			"Broadcast":     {func(x T) T { return ccl.Broadcast(x, mesh.Axis0, 1) }, [3][]float64{{0, 0, 0}, {1, 1, 1}, {0, 0, 0}}},
			"Broadcast all": {func(x T) T { return ccl.Broadcast(x, mesh.All, 0) }, [3][]float64{{1, 1, 1}, {0, 0, 0}, {0, 0, 0}}},
		}
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			c := cases[name]
			// The sum leaves each rank its own row as a term, and the bias is in the first rank's alone.
			x, bias := tensor.FromLocal(r, own, tensor.Shape{3, 3}, rows), vector(r, 0, 0, 0)
			_, grads := autograd.Grad([]T{x, bias}, func() T { return total(c.f(tensor.Add(tensor.Sum(x, 0), bias))) })
			ranktest.Near(name, ranktest.Local(grads[0]), c.want[me], 1e-6)
			ranktest.Near(name+", for the bias", ranktest.Local(grads[1]), c.want[0], 1e-6)
		}
	})
}

func TestReplicasSumTheirGradients(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{2, 3}}, func(r *mesh.Rank) {
		replica := r.Sub(mesh.Axis0)
		g := gradient(vector(r, 1, 1), func(w T) T {
			own := total(tensor.MulScalar(tensor.ToSub(replica, w), float32(1+r.Index(mesh.Axis1))))
			return tensor.FromSub(r, ccl.Redistribute(own), nil, tensor.Partial(mesh.Axis1))
		})
		ranktest.Holds("the gradient", g, []float64{6, 6})
	})
}

// Megatron's two patterns, which no rule names.
func TestTheBackwardCollectives(t *testing.T) {
	const blocks = 3
	ranktest.Each(t, []mesh.Shape{{2}}, func(r *mesh.Rank) {
		for _, residual := range []placements{nil, {rows}} {
			x, w := tensor.FromHost(r, meshtest.Random(1, 4, 6), residual...), tensor.FromHost(r, meshtest.Random(2, 8, 6), rows)
			calls := map[string]int{}
			gradient(w, func(w T) T {
				for range blocks {
					x = tensor.Add(x, ccl.Redistribute(tensor.MatMul(tensor.Tanh(tensor.MatMulNT(ccl.Redistribute(x), w)), w), residual...))
				}
				core.Inside(r).Observer = func(p core.Primitive, in, out []*core.Tensor) {
					if fmt.Sprintf("%T", p) == "ccl.collective" && len(in[0].Shape) == 2 {
						calls[fmt.Sprint(in[0].Layout[core.Axis0].State, out[0].Layout[core.Axis0].State)]++
					}
				}
				return x
			})
			core.Inside(r).Observer = nil
			// The first block's input has no gradient, and the last one's output has a whole one.
			want := map[string]int{fmt.Sprint(core.Partial, core.Replicated): blocks - 1}
			if residual != nil {
				want = map[string]int{fmt.Sprint(core.Partial, core.Sharded): blocks - 1, fmt.Sprint(core.Sharded, core.Replicated): blocks}
			}
			ranktest.Check(fmt.Sprint(calls) == fmt.Sprint(want), "the collectives are %v, not %v", calls, want)
		}
	})
}

func TestTheTapeLetsGoAsItPasses(t *testing.T) {
	ranktest.Each(t, []mesh.Shape{{1}}, func(r *mesh.Rank) {
		var saved []*core.Tensor
		var held []int
		count := func() (n int) {
			return len(slices.DeleteFunc(slices.Clone(saved), (*core.Tensor).Freed))
		}
		double := func(x ...T) []T {
			scope := tensor.Enter(r)
			y := autograd.Custom(func(save autograd.Save) (T, autograd.Backward) {
				two := save(tensor.Full(r, dtype.F32, nil, 2))
				saved = append(saved, core.Inside(two))
				return tensor.Mul(x[0], two), func(g T) []T { held = append(held, count()); return []T{tensor.Mul(g, two)} }
			}, x[0])
			return []T{scope.Return(y)}
		}
		twice := func(x ...T) []T { return double(double(x...)...) }
		for want, f := range map[string]func(T) T{
			"[4 3 2 1]": func(x T) T { return twice(twice(x)...)[0] },
			"[2 1 2 1]": func(x T) T { return autograd.Recompute(r, twice, autograd.Recompute(r, twice, x)...)[0] },
		} {
			held = nil
			ranktest.Holds("the gradient", gradient(vector(r, 1), f), []float64{16})
			ranktest.Check(fmt.Sprint(held) == want && count() == 0, "the rules found %v tensors held, not %s, and %d are left", held, want, count())
		}
	})
}

func TestRecomputeReachesLeavesThatAreNotInputs(t *testing.T) {
	check(t, "", func(x ...T) T {
		y := autograd.Recompute(x[0].Rank(), func(in ...T) []T {
			h := tensor.Tanh(tensor.MatMulNT(in[0], x[1]))
			return []T{tensor.MatMul(h, x[1]), in[0], nil, h}
		}, tensor.Sin(x[0]), nil)
		return tensor.Add(y[0], y[1])
	}, in([]int{3, 4}), in([]int{5, 4}, rows))
}

// softplus has its slope multiplied by a factor.
func softplus(factor float32) meshtest.BuildLeaves {
	op := &tensor.Op{
		Name: "softplus", Needs: []tensor.Need{tensor.Elements},
		Go: func(a *tensor.Args) {
			for i, x := range a.In[0].Values {
				a.Out.Values[i] = float32(math.Log1p(math.Exp(float64(x))))
			}
		},
		CUDA: `extern "C" __global__ void softplus(Args a) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < a.out.rows * a.out.cols) a.out.values[i] = log1pf(expf(a.in[0].values[i]));
}`,
		Gradient: func(c tensor.Call, _, grad T) []T {
			return []T{tensor.MulScalar(tensor.Mul(grad, tensor.Sigmoid(c.Inputs[0])), factor)}
		},
	}
	return build(func(x ...T) T { return op.Apply(x[0]) }, in([]int{5, 6}, rows, columns))
}

func TestAUsersGradientIsChecked(t *testing.T) {
	meshtest.Gradients(t, softplus(1), few)
	require.ErrorContains(t, meshtest.CompareGradients(t.Context(), softplus(1.05), few), "differences give")
	// This one is right on one rank alone.
	err := meshtest.CompareGradients(t.Context(), build(func(x ...T) T {
		return autograd.Custom(func(autograd.Save) (T, autograd.Backward) {
			return x[0], func(g T) []T { return []T{tensor.MulScalar(g, float32(g.Rank().Size(mesh.All)))} }
		}, x[0])
	}, in([]int{3})), few)
	require.ErrorContains(t, err, "mesh 7 on cpu")
	require.ErrorContains(t, err, "in the gradient of leaf 0")
}

func TestRefusals(t *testing.T) {
	custom := func(x T, grads ...T) T {
		return autograd.Custom(func(autograd.Save) (T, autograd.Backward) { return x, func(T) []T { return grads } }, x)
	}
	for message, f := range map[string]func(x T) T{
		"was saved for a gradient; Write": func(x T) T {
			c := tensor.Zeros(x.Rank(), dtype.F32, x.Shape())
			defer tensor.Write(c, make([]float32, 64))
			return tensor.Mul(x, c)
		},
		"was saved for a gradient; Assign": func(x T) T { y := tensor.Exp(x); tensor.Assign(y, x); return y },
		"cannot be written":                func(x T) T { tensor.Write(x, make([]float32, 64)); return x },
		"not computed from any leaf":       autograd.Detach,
		"inside another":                   func(x T) T { return gradient(x, tensor.Neg) },
		"capture the call of Grad":         func(x T) T { tensor.Capture(x.Rank(), func() {}); return x },
		"quant.Quantize has no gradient":   func(x T) T { return quant.Quantize(x, quant.Format{Type: dtype.I8}) },
		"a quantised result":               norm.RMS{Fusion: norm.Fusion{Quant: quant.Format{Type: dtype.I8}}}.Forward,
		"set its Op.Gradient":              func(x T) T { return (&tensor.Op{Name: "f", Go: func(*tensor.Args) {}}).Apply(x) },
		"0 gradients for its 1 inputs":     func(x T) T { return custom(x) },
		"must have its shape":              func(x T) T { return custom(x, vector(x.Rank(), 1)) },
	} {
		t.Run(message, func(t *testing.T) {
			message, _, _ := strings.Cut(message, ";")
			ranktest.Refused(t, func(r *mesh.Rank) { gradient(tensor.Zeros(r, dtype.F32, tensor.Shape{2, 32}), f) }, message)
		})
	}
	grad := func(x T, leaves ...T) { autograd.Grad(leaves, func() T { return x }) }
	ranktest.Refused(t, func(r *mesh.Rank) { x := vector(r, 1, 2); grad(x, x) }, "must have one element")
	ranktest.Refused(t, func(r *mesh.Rank) { x := vector(r, 1); grad(x, x, x) }, "given twice")
	ranktest.Refused(t, func(r *mesh.Rank) { grad(nil, tensor.Zeros(r, dtype.I32, nil)) }, "for a leaf", "must be f32")
	err := ranktest.Run(t, mesh.Config{Shape: mesh.Shape{1}, Exact: true}, func(r *mesh.Rank) { gradient(vector(r, 1), tensor.Neg) })
	require.ErrorContains(t, err, "in exact mode")
}
