package dtype_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
)

func checkType[T dtype.Element](t *testing.T, want dtype.Type, name string, isFloat, isInteger bool) {
	t.Run(name, func(t *testing.T) {
		assert.Equal(t, want, dtype.Of[T]())
		assert.Equal(t, binary.Size(*new(T)), want.Size())
		assert.Equal(t, isFloat, want.IsFloat())
		assert.Equal(t, isInteger, want.IsInteger())
		assert.Equal(t, name, want.String())
		parsed, err := dtype.Parse(name)
		require.NoError(t, err)
		assert.Equal(t, want, parsed)
	})
}

func TestTypes(t *testing.T) {
	checkType[float32](t, dtype.F32, "f32", true, false)
	checkType[dtype.Float16](t, dtype.F16, "f16", true, false)
	checkType[dtype.BFloat16](t, dtype.BF16, "bf16", true, false)
	checkType[float64](t, dtype.F64, "f64", false, false)
	checkType[int32](t, dtype.I32, "i32", false, true)
	checkType[int64](t, dtype.I64, "i64", false, true)
	checkType[dtype.Float8E4M3](t, dtype.FP8E4M3, "fp8e4m3", false, false)
	checkType[dtype.Float8E5M2](t, dtype.FP8E5M2, "fp8e5m2", false, false)
	checkType[int8](t, dtype.I8, "i8", false, false)
	checkType[dtype.Float8E8M0](t, dtype.E8M0, "e8m0", false, false)
	assert.Equal(t, []int{0, 1, 1, 2, 16}, []int{dtype.FP4E2M1.Bytes(0), dtype.FP4E2M1.Size(), dtype.FP4E2M1.Bytes(2), dtype.FP4E2M1.Bytes(3), dtype.FP4E2M1.Bytes(32)})
}

func TestWhatIsNotAType(t *testing.T) {
	for _, none := range []dtype.Type{0, 255} {
		assert.Zero(t, none.Size())
		assert.False(t, none.IsFloat() || none.IsInteger())
		assert.Equal(t, fmt.Sprintf("dtype(%d)", uint8(none)), none.String())
	}
	for _, name := range []string{"", "f8", "dtype(0)"} {
		_, err := dtype.Parse(name)
		assert.ErrorContains(t, err, fmt.Sprintf("%q", name))
	}
}
