package meshtest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

// A reference is the right answer.
type reference struct {
	values    []float64
	given     bool         // by the test, and otherwise by one rank,
	shape     tensor.Shape // which also gives this
	tolerance float64
	floor     float64 // under the size of a typical value
}

// Each is about ten roundings in the narrow types.
var tolerances = map[dtype.Type]float64{dtype.F32: 1e-4, dtype.F64: 1e-4, dtype.F16: 1e-2, dtype.BF16: 8e-2}

// gather returns a tensor's global values, and the type that they were computed in.
func gather(x *tensor.Tensor) ([]float64, dtype.Type, error) {
	core.Check("meshtest: the result of a pass", core.Inside(x))
	defer tensor.Enter(x.Rank()).Exit()
	t := cmp.Or(core.Inside(x).Quant.Values, x.Type())
	switch {
	case t != x.Type():
		x = quant.Dequantize(x, dtype.F32)
	case t.IsFloat():
		x = tensor.Cast(x, dtype.F32) // so that summing it rounds no further
	case t == dtype.I64:
		integers, err := tensor.Read[int64](ccl.Redistribute(x))
		values := make([]float64, len(integers))
		for i, v := range integers {
			values[i] = float64(v)
		}
		return values, t, err
	}
	values, err := tensor.Read[float64](ccl.Redistribute(x))
	return values, t, err
}

func (ref *reference) take(x *tensor.Tensor) (err error) {
	if ref.values, _, err = gather(x); err != nil {
		return err
	}
	ref.shape = x.Shape()
	if i := slices.IndexFunc(ref.values, math.IsNaN); i >= 0 {
		return fmt.Errorf("element %v is NaN, so there is nothing to compare with; if it should be, give Options.Want", position(i, ref.shape))
	}
	return nil
}

// check is made on every rank, as their copies of a replicated result may differ.
func (ref *reference) check(x *tensor.Tensor) error {
	got, t, err := gather(x)
	switch {
	case err != nil:
		return err
	case ref.given && len(got) != len(ref.values):
		return fmt.Errorf("the result (%v) has %d elements, and Options.Want has %d", x, len(got), len(ref.values))
	case !ref.given && !slices.Equal(x.Shape(), ref.shape):
		return fmt.Errorf("the result has shape %v, and on one rank %v", x.Shape(), ref.shape)
	}
	typical, tolerance := max(rootMeanSquare(ref.values), ref.floor), cmp.Or(ref.tolerance, tolerances[t])
	for i, want := range ref.values {
		allowed := tolerance * max(math.Abs(want), typical)
		if cmp.Compare(got[i], want) == 0 || !math.IsInf(want, 0) && math.Abs(got[i]-want) <= allowed {
			continue
		}
		whose := "one rank gives"
		if ref.given {
			whose = "Options.Want has"
		}
		return fmt.Errorf("element %v is %.7g, but %s %.7g; they may differ by %.2g", position(i, x.Shape()), got[i], whose, want, allowed)
	}
	return nil
}

// rootMeanSquare counts a value that is not finite as 0.
func rootMeanSquare(values []float64) float64 {
	squares := 0.0
	for _, v := range values {
		if !math.IsInf(v, 0) && !math.IsNaN(v) {
			squares += v * v
		}
	}
	return math.Sqrt(squares / float64(max(len(values), 1)))
}

func position(i int, shape tensor.Shape) []int {
	at := make([]int, len(shape))
	for dim, size := range slices.Backward(shape) {
		at[dim], i = i%size, i/size
	}
	return at
}
