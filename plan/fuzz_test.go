package plan

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/mesh"
)

// FuzzProfile checks that an accepted profile can be saved and read again, and
// that it prices a collective finitely, and a longer one no lower.
func FuzzProfile(f *testing.F) {
	f.Add(toy, uint8(4))
	f.Add(strings.Replace(toy, "4e12", "4e-320", 1), uint8(1))
	f.Add(`{"version":1,"name":"a","device":"cpu","matrix_ops_per_s":{"fp8":1,"fp8e5m2":1},"vector_ops_per_s":{"f32":1},"attention_ops_per_s":{"f16":1},
"compute_efficiency":1,"memory_bytes":1,"memory_bytes_per_s":1e3,"memory_efficiency":1e-1,"op_overhead_s":{"step":1,"eager":0}}`, uint8(0))
	f.Fuzz(func(t *testing.T, text string, ranks uint8) {
		p, err := parseProfile(text)
		if err != nil {
			return
		}
		saved, err := json.Marshal(p)
		require.NoError(t, err)
		again, err := parseProfile(string(saved))
		require.NoError(t, err)
		resaved, err := json.Marshal(again)
		require.NoError(t, err)
		require.Equal(t, saved, resaved)

		opt, last := CollectiveOptions{Profile: p, Mesh: mesh.Shape{1 + int(ranks)%p.Devices()}, Op: AllReduce}, 0.0
		for _, opt.Bytes = range []int{0, 4, 1 << 40} {
			seconds, err := Collective(opt)
			require.NoError(t, err)
			require.True(t, seconds >= last && !math.IsInf(seconds, 0), "%d bytes take %v s", opt.Bytes, seconds)
			last = seconds
		}
	})
}
