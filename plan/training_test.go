package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/mesh"
	"github.com/weft/weft/plan"
)

func TestTrainingMemoryFollowsFromTheParameters(t *testing.T) {
	profile, err := plan.LoadProfile("H100")
	require.NoError(t, err)
	memory := func(opt plan.TrainingOptions) plan.Memory {
		opt.Profile, opt.Batch, opt.PromptTokens = profile, 4, 512
		report, err := plan.Training(t.Context(), "../bench/shapes/smollm2-135m", opt)
		require.NoError(t, err)
		return report.Memory
	}
	const parameters = 134_515_008
	whole := memory(plan.TrainingOptions{})
	require.InEpsilon(t, (2+4+8)*parameters, whole.Weights, 0.02, "bf16, a master and two moments")
	require.Greater(t, whole.Activations, 4*parameters, "the gradients")
	require.InEpsilon(t, whole.Weights/3, memory(plan.TrainingOptions{Options: plan.Options{Mesh: mesh.Shape{3}}}).Weights, 0.05)

	adapted := memory(plan.TrainingOptions{LoRARank: 1})
	require.InEpsilon(t, 2*parameters, adapted.Weights, 0.05)
	require.Less(t, memory(plan.TrainingOptions{LoRARank: 1, MicroBatch: 1}).Activations, adapted.Activations/2)
}
