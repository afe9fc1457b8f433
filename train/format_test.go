package train_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/mesh"
	"github.com/weft/weft/train"
)

func storedRun(t *testing.T) train.Config {
	c := asTorch(t)
	c.InOrder, c.Seed, c.LoRARank, c.LoRATargets = false, 5, 2, []string{"v_proj", "down_proj"}
	return c
}

// testdata/run-v1 is that run after two steps. It pins the record, and the order of the shuffled rows: never change it.
func TestARunOfFormat1Resumes(t *testing.T) {
	c := storedRun(t)
	unbroken := run(t, llama, c, 0)
	c.Output, c.Resume, c.Mesh.Shape = t.TempDir(), true, mesh.Shape{3}
	require.NoError(t, os.CopyFS(c.Output, os.DirFS("testdata/run-v1")))
	sameSteps(t, unbroken[2:], run(t, llama, c, 0))
}
