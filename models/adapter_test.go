package models_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/meshtest"
	"github.com/weft/weft/models"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

var adaptedFixtures = []string{"llama", "gpt2", "phi3", "qwen3", "deepseek-v3", "gemma3"}

// peftAnswers is what PEFT computed; see testdata/adapters.py.
type peftAnswers struct {
	torchGradients
	Logits []float32 // of the first sequence's last token
}

func adapterOf(fixture string) string { return folder("adapters/" + fixture) }

func readPEFT(t *testing.T, fixture string) (want peftAnswers) {
	data, err := os.ReadFile(filepath.Join(adapterOf(fixture), "expected.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &want))
	return want
}

func (want peftAnswers) last(t *testing.T, m *models.Model) []float32 {
	logits := logitsOf(t, m, want.Sequences[0])
	return logits[len(logits)-len(want.Logits):]
}

func openFixture(t *testing.T, path string) *checkpoint.Checkpoint {
	ckpt, err := checkpoint.Open(path, checkpoint.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, ckpt.Close()) })
	return ckpt
}

func TestAnAdaptersGradientsArePEFTs(t *testing.T) {
	for _, fixture := range adaptedFixtures {
		t.Run(fixture, func(t *testing.T) {
			ckpt, want := openFixture(t, folder(fixture)), readPEFT(t, fixture)
			ranktest.Each(t, []mesh.Shape{{1}, {3}, {2, 3}}, func(r *mesh.Rank) {
				network := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
				parameters := ranktest.Must(models.LoadAdapter(r, adapterOf(fixture))).Parameters()
				leaves := layers.Train(parameters...)
				loss, grads := autograd.Grad(leaves, want.loss(r, network))
				want.checkSome(parameters, loss, leaves, grads, exact)
			})
		})
	}
}

func TestAnAdaptersLogitsArePEFTs(t *testing.T) {
	for _, fixture := range adaptedFixtures {
		t.Run(fixture, func(t *testing.T) {
			want, opt := readPEFT(t, fixture), inFloat32(mesh.Config{Shape: mesh.Shape{3}})
			require.InDeltaSlice(t, want.Logits, want.last(t, load(t, adapterOf(fixture), opt)), exact, "as the model")

			saved, ckpt := filepath.Join(t.TempDir(), "saved"), openFixture(t, folder(fixture))
			require.NoError(t, mesh.Run(t.Context(), opt.Mesh, func(r *mesh.Rank) error {
				ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
				return models.SaveAdapter(r, saved, ranktest.Must(models.LoadAdapter(r, adapterOf(fixture))), folder(fixture), checkpoint.SaveOptions{})
			}))
			opt.Adapter, opt.Mesh.Shape = saved, mesh.Shape{2, 2}
			m := load(t, folder(fixture), opt)
			require.InDeltaSlice(t, want.Logits, want.last(t, m), exact, "saved again")
			decodesAboutTheBest(t, m, models.Request{IDs: want.Sequences[1], MaxTokens: 4, IgnoreEOS: true}, exact)
		})
	}
}

func TestAMergedAdapterGivesTheSameLoss(t *testing.T) {
	for _, fixture := range []string{"llama", "gpt2"} {
		ckpt, want := openFixture(t, folder(fixture)), readPEFT(t, fixture)
		ranktest.Each(t, []mesh.Shape{{1}, {3, 2}}, func(r *mesh.Rank) {
			network, before := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{})), layers.Parameters(r)
			layers.Train(before...) // which holds the weights as float32
			err := ranktest.Must(models.LoadAdapter(r, adapterOf(fixture))).Merge()
			ranktest.Check(err == nil && len(layers.Parameters(r)) == len(before), "the adapter remains: %v", err)
			ranktest.Near("the loss", ranktest.Whole(want.loss(r, network)()), []float64{want.Loss}, exact/10)
		})
	}
	want, opt := readPEFT(t, "llama"), inFloat32(mesh.Config{Shape: mesh.Shape{3}})
	opt.Adapter, opt.MergeAdapter, opt.DraftModel = adapterOf("llama"), true, folder("llama")
	require.InDeltaSlice(t, want.Logits, want.last(t, load(t, folder("llama"), opt)), 0.1, "rounded to the weights' type")
}

func TestANewAdapterChangesNothingAndLearns(t *testing.T) {
	ckpt, want := openFixture(t, folder("llama")), readGradients(t)["llama"]
	for _, p := range []layers.Precision{{}, {Activations: dtype.BF16}, {QuantWeights: quant.Format{Type: dtype.I8}}} {
		ranktest.Each(t, []mesh.Shape{{1}, {3}}, func(r *mesh.Rank) {
			f := want.loss(r, ranktest.Must(models.NewNetwork(r, ckpt, p)))
			before := ranktest.Whole(f())
			leaves := layers.Train(ranktest.Must(layers.NewLoRA(r, layers.LoRAConfig{Rank: 4})).Parameters()...)
			ranktest.Check(slices.Equal(before, ranktest.Whole(f())), "a new adapter changed the loss")
			adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(1e-2, 0)})
			step := tensor.Capture(r, func() {
				defer tensor.Enter(r).Exit()
				_, grads := autograd.Grad(leaves, f)
				adam.Step(grads)
			})
			defer step.Close()
			for range 10 {
				step.Replay()
			}
			after := ranktest.Whole(f())
			ranktest.Check(after[0] < 0.8*before[0], "the loss went from %v to %v", before, after)
		})
	}
}

// The first has Q, K and V in different formats, and the second a shared expert.
func TestANewAdapterIsTheSameOnEveryMesh(t *testing.T) {
	for path, targets := range map[string][]string{ggufFile(firstPart): {"0.self_attn.v_proj"}, folder("qwen2-moe"): {"shared_expert.down_proj"}} {
		ckpt := openFixture(t, path)
		meshtest.Gradients(t, func(r *mesh.Rank) ([]*tensor.Tensor, func() *tensor.Tensor) {
			network := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
			adapter := ranktest.Must(layers.NewLoRA(r, layers.LoRAConfig{Rank: 2, Targets: targets, Seed: 7}))
			batch := layers.NewBatch(r, layers.Entry{IDs: slices.Repeat([]int{3, 1, 4, 15, 9}, 8), Outputs: 2})
			return layers.Train(adapter.Parameters()...), func() *tensor.Tensor { return network.Forward(batch) }
		}, meshtest.Options{Shapes: []mesh.Shape{{5}}})
	}
}

func TestTargetsAreRefusedByName(t *testing.T) {
	ckpt := openFixture(t, folder("deepseek-v3"))
	for target, want := range map[string]string{
		"embed_tokens": "model.embed_tokens: embeddings", "up_proj": "experts.0.up_proj: routed experts", "gate": "mlp.gate: routers",
		"kv_b_proj": "kv_b_proj: a latent", "norm": "model.norm: it is not a linear", "proj": `"proj" names no layer.*o_proj`,
	} {
		err := mesh.Run(t.Context(), mesh.Config{Device: mesh.Meta}, func(r *mesh.Rank) error {
			ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{}))
			_, err := layers.NewLoRA(r, layers.LoRAConfig{Rank: 2, Targets: []string{"o_proj", target}})
			return err
		})
		require.Regexp(t, want, err)
	}
}

func TestAnAdapterIsRefusedByName(t *testing.T) {
	int8s := quant.Format{Type: dtype.I8}
	set := func(text string) string { return edited(t, "adapters/llama", keys("adapter_config.json", text)) }
	for want, opt := range map[string]models.Options{
		"use_dora":                     {Adapter: set(`"use_dora": true`)},
		"a rank of 2, but.* says 4":    {Adapter: set(`"r": 4`)},
		"changes no layer":             {Adapter: set(`"layers_to_transform": 9, "target_modules": ["q_proj"]`)},
		"c_attn: the model has no":     {Adapter: adapterOf("gpt2")},
		"is not an adapter":            {Adapter: folder("llama")},
		"no adapter to merge":          {MergeAdapter: true},
		"quantised activations":        {Adapter: adapterOf("llama"), Precision: layers.Precision{QuantWeights: int8s, QuantActivations: int8s}},
		"merged into weights that are": {Adapter: adapterOf("llama"), MergeAdapter: true, Precision: layers.Precision{QuantWeights: int8s}},
		"exact mode":                   {Adapter: adapterOf("llama"), Mesh: mesh.Config{Exact: true}},
	} {
		_, err := models.Load(t.Context(), folder("llama"), opt)
		require.Regexp(t, want, err)
	}
}
