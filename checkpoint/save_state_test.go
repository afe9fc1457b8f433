package checkpoint_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

type place struct{ Row int }

// fineTune goes on from any state in dir until a row, and saves there.
func fineTune(t *testing.T, ckpt *checkpoint.Checkpoint, shape mesh.Shape, dir string, end int) {
	var at place
	fresh := checkpoint.ReadRecord(dir, &at)
	if fresh != nil {
		require.ErrorIs(t, fresh, fs.ErrNotExist)
	}
	require.NoError(t, mesh.Run(t.Context(), mesh.Config{Shape: shape}, func(r *mesh.Rank) error {
		replica := r.Sub(mesh.Axis0, mesh.Axis1)
		network := ranktest.Must(models.NewNetwork(replica, ckpt, layers.Precision{}))
		leaves := layers.Train(layers.Parameters(r)...)
		adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(1e-2, 3), Eps: 1e-3, MaxNorm: 1, Replicas: optim.NewReplicas(r, mesh.Axis2)})
		if fresh == nil {
			if err := checkpoint.Resume(dir, adam); err != nil {
				return err
			}
		}
		for row := at.Row; row < end; row++ {
			batch := layers.NewBatch(replica, layers.Entry{IDs: []int{row, 7, 9}, Outputs: 3})
			targets := tensor.FromSlice(replica, []int32{7, 9, int32(row)}, tensor.Shape{3})
			_, grads := autograd.Grad(leaves, func() *tensor.Tensor { return layers.CrossEntropy(network.Forward(batch), targets) })
			adam.Step(grads)
		}
		return checkpoint.Save(r, dir, checkpoint.SaveOptions{From: ckpt, Type: dtype.F32, Optimizer: adam, Record: place{Row: end}})
	}))
}

func TestAResumedRunEndsWhereAnUnbrokenOneDoes(t *testing.T) {
	names := []string{"gpt-oss", "llama"}
	if testing.Short() {
		names = names[:1]
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			ckpt, unbroken, same, moved := family(t, name), t.TempDir(), t.TempDir(), t.TempDir()
			fineTune(t, ckpt, mesh.Shape{1, 1, 1}, unbroken, 4)
			fineTune(t, ckpt, mesh.Shape{1, 1, 1}, same, 2)
			half := contents(t, same)
			fineTune(t, ckpt, mesh.Shape{3, 1, 2}, same, 2)
			require.Equal(t, half, contents(t, same), "state that passed through another mesh")
			fineTune(t, ckpt, mesh.Shape{1, 1, 1}, same, 4)
			require.Equal(t, contents(t, unbroken), contents(t, same))

			fineTune(t, ckpt, mesh.Shape{3, 1, 1}, moved, 2)
			fineTune(t, ckpt, mesh.Shape{2, 1, 2}, moved, 4)
			want, got := openAt(t, unbroken), openAt(t, moved)
			for _, name := range want.Names() {
				values := func(c *checkpoint.Checkpoint) []float32 {
					return tensor.Values[float32](c.Weight(name, c.Shape(name)...))
				}
				if len(want.Shape(name)) > 1 {
					require.NotEqual(t, values(ckpt), values(want), name)
					require.Less(t, ranktest.Distance(values(got), values(want)), 1e-4, name)
				}
			}
		})
	}
}

func onePair(r *mesh.Rank, name string, shape ...int) []*tensor.Tensor {
	return []*tensor.Tensor{tensor.FromHost(r, ranktest.Host(dtype.BF16, []float64{0, 0}, shape...).Named(name), tensor.Shard(mesh.Axis0, 0))}
}

// Every release must open this folder, so it is never made again.
const stateV1 = "testdata/state-v1"

func TestTheFirstFormatOfStateOpens(t *testing.T) {
	var at place
	require.NoError(t, checkpoint.ReadRecord(stateV1, &at))
	require.Equal(t, place{Row: 12}, at)
	ranktest.Each(t, []mesh.Shape{{1}, {3}}, func(r *mesh.Rank) {
		leaves := onePair(r, "w", 2)
		adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(1, 0)})
		ranktest.Must(0, checkpoint.Resume(stateV1, adam))
		ranktest.Same("the steps", ranktest.Whole(adam.Steps()), []float64{7})
		ranktest.Holds("the leaf", leaves[0], []float64{1, -2})
		for kind, want := range map[optim.Kind][]float64{optim.Weight: {1 + 0x1p-12, -2}, optim.FirstMoment: {0.5, -0.25}, optim.SecondMoment: {3, 4}} {
			ranktest.Holds(string(kind), adam.State(kind, 0), want)
		}
	})
}

func TestResumeRefusals(t *testing.T) {
	adamOf := func(leaves []*tensor.Tensor) *optim.Optimizer {
		return optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(1, 0)})
	}
	for want, start := range map[string]func(r *mesh.Rank) *optim.Optimizer{
		"lacks weight/v":       func(r *mesh.Rank) *optim.Optimizer { return adamOf(onePair(r, "v", 2)) },
		"and not as F32 [2 1]": func(r *mesh.Rank) *optim.Optimizer { return adamOf(onePair(r, "w", 2, 1)) },
		"no named parameter":   func(r *mesh.Rank) *optim.Optimizer { return adamOf([]*tensor.Tensor{tensor.Zeros(r, dtype.F32, nil)}) },
		"has first_moment/w": func(r *mesh.Rank) *optim.Optimizer {
			return optim.NewSGD(onePair(r, "w", 2), optim.SGDConfig{Rate: optim.Constant(1, 0)})
		},
	} {
		require.ErrorContains(t, mesh.Run(t.Context(), mesh.Config{}, func(r *mesh.Rank) error { return checkpoint.Resume(stateV1, start(r)) }), want)
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(stateV1)))
	for header, want := range map[string]string{`{"format": 2, "steps": []}`: "upgrade it", `{"format": 1, "st`: "damaged", `{}`: "damaged"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "training_state", "state.json"), []byte(header), 0o666))
		require.ErrorContains(t, checkpoint.ReadRecord(dir, new(place)), want)
	}
}
