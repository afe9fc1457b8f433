package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/tensor"
)

// With 11 experts and 8 choices, some get no token.
func TestGradients(t *testing.T) {
	w, input := randomWeights(11, 40), meshtest.Random(0, 4, hidden)
	for _, split := range []int{byExpert, byWidth} {
		meshtest.Gradients(t, func(r *mesh.Rank) ([]*tensor.Tensor, func() *tensor.Tensor) {
			m, x := newMixture(r, w, split), tensor.FromHost(r, input, layers.Hidden())
			return append(m.leaves(), x), func() *tensor.Tensor { y, _ := m.forward(x); return y }
		})
	}
}

func TestTrainingIsTheSameOnEveryMesh(t *testing.T) {
	const steps = 20
	losses := func(t *testing.T, config mesh.Config, split int) []float64 {
		var out strings.Builder
		require.NoError(t, train(&out, config, split, steps))
		values, lines := make([]float64, steps), strings.NewReader(out.String())
		for i := range values {
			_, err := fmt.Fscanf(lines, "step %d: loss %f\n", new(int), &values[i])
			require.NoError(t, err)
		}
		return values
	}
	want := losses(t, mesh.Config{Shape: mesh.Shape{1}}, byWidth)
	require.Less(t, want[steps-1], want[0]/10)
	ranktest.Configs(t, []mesh.Shape{{3}, {2, 2}}, func(t *testing.T, config mesh.Config) {
		require.InEpsilonSlice(t, want, losses(t, config, len(config.Shape)-1), 1e-2)
	})
}
