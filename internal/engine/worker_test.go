package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

func TestAReplayedStepAllocatesNothing(t *testing.T) {
	ckpt, err := checkpoint.Open("../../models/testdata/gemma3-text", checkpoint.Options{})
	require.NoError(t, err)
	defer ckpt.Close()
	ranktest.Each(t, []mesh.Shape{{1}}, func(r *mesh.Rank) {
		w := engine.NewWorker(r, ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{})), layers.CacheConfig{Context: 128})
		step := engine.Step{Decode: true, Feeds: []engine.Feed{{Serial: 1, IDs: []int{5}, Outputs: 1}}, Draws: make([]engine.Draw, 1)}
		allocations := testing.AllocsPerRun(100, func() {
			err = w.Run(&step)
			step.Feeds[0].Past++
		})
		ranktest.Check(err == nil && allocations == 0, "a step allocates %v times, and returns %v", allocations, err)
	})
}
