package train_test

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/train"
)

const llama, gpt2, rows = "../models/testdata/llama", "../models/testdata/gpt2", "testdata/rows.jsonl"

// asTorch is the run of testdata/generate.py.
func asTorch(t *testing.T) train.Config {
	return train.Config{
		Data: rows, EvalData: rows, Output: filepath.Join(t.TempDir(), "tuned"), Mesh: mesh.Config{Threads: 1},
		Steps: 7, Batch: 4, InOrder: true, Rate: 1e-3, Warmup: 2, Cosine: true, WeightDecay: 0.1, Clip: 1,
	}
}

func read(t *testing.T, path ...string) []byte {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return data
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func torchSteps(t *testing.T) (steps []train.Step) {
	require.NoError(t, json.Unmarshal(read(t, "testdata/torch.json"), &steps))
	return steps
}

// run is interrupted after a step, unless that is 0.
func run(t *testing.T, model string, c train.Config, interrupt int) (steps []train.Step) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.OnStep = func(s train.Step) error {
		if steps = append(steps, s); s.Step == interrupt {
			cancel()
		}
		return nil
	}
	if _, err := train.Run(ctx, model, c); interrupt == 0 {
		require.NoError(t, err)
	} else {
		require.ErrorIs(t, err, context.Canceled)
	}
	return steps
}

func sameSteps(t *testing.T, want, got []train.Step) {
	t.Helper()
	require.Len(t, got, len(want))
	for i, w := range want {
		require.Equal(t, w.Step, got[i].Step)
		require.InEpsilon(t, w.Loss, got[i].Loss, 1e-4, "step %d", w.Step)
		require.InEpsilon(t, w.GradNorm, got[i].GradNorm, 1e-4, "step %d", w.Step)
		require.InDelta(t, w.Rate, got[i].Rate, 1e-9, "step %d", w.Step)
		if require.Equal(t, w.EvalLoss == nil, got[i].EvalLoss == nil); w.EvalLoss != nil {
			require.InEpsilon(t, *w.EvalLoss, *got[i].EvalLoss, 1e-4)
		}
	}
}

// score is a saved model's mean loss, by way of inference.
func score(t *testing.T, model string, inputs ...models.Input) float64 {
	m, err := models.Load(t.Context(), model, models.Options{})
	require.NoError(t, err)
	defer m.Close()
	total, count := 0.0, 0
	for _, in := range inputs {
		scores, err := m.Score(t.Context(), in)
		require.NoError(t, err)
		sum, tokens := scores.Loss()
		total, count = total+sum, count+tokens
	}
	return total / float64(count)
}

func inputs(t *testing.T) (all []models.Input) {
	for line := range strings.Lines(string(read(t, rows))) {
		var row map[string][]int
		require.NoError(t, json.Unmarshal([]byte(line), &row))
		all = append(all, models.Input{IDs: row["input_ids"]})
	}
	return all
}

func TestStepsAreTorchsHoweverTheyAreCut(t *testing.T) {
	want := torchSteps(t)
	for i, cut := range []struct {
		shape           mesh.Shape
		replicas, micro int
	}{{nil, 1, 0}, {mesh.Shape{3}, 1, 0}, {mesh.Shape{2, 2}, 1, 3}, {nil, 1, 1}, {nil, 3, 0}, {mesh.Shape{2}, 2, 1}} {
		if testing.Short() && i > 0 && i < 5 {
			continue
		}
		t.Run(fmt.Sprint(cut), func(t *testing.T) {
			c := asTorch(t)
			c.Mesh.Shape, c.Replicas, c.MicroBatch = cut.shape, cut.replicas, cut.micro
			sameSteps(t, want, run(t, llama, c, 0))
			require.InEpsilon(t, *want[6].EvalLoss, score(t, c.Output, inputs(t)...), 1e-4)
			var curve struct {
				Lines []struct {
					Points string `xml:"points,attr"`
				} `xml:"polyline"`
			}
			require.NoError(t, xml.Unmarshal(read(t, c.Output, "loss.svg"), &curve))
			require.Len(t, curve.Lines, 2)
			require.Len(t, strings.Fields(curve.Lines[0].Points), 7)
		})
	}
}

func TestAnInterruptedRunResumesOnAnotherMesh(t *testing.T) {
	for _, rank := range []int{0, 4} {
		c := asTorch(t)
		c.InOrder, c.Seed, c.LoRARank = false, 5, rank
		want := run(t, llama, c, 0)
		require.InEpsilon(t, *want[6].EvalLoss, score(t, c.Output, inputs(t)...), 1e-4)

		c.Output, c.Resume, c.Mesh.Shape = t.TempDir(), true, mesh.Shape{3}
		got := run(t, llama, c, 2)
		c.Mesh.Shape, c.Replicas = mesh.Shape{2}, 2
		got = append(got, run(t, llama, c, 4)...)
		c.Mesh.Shape, c.Replicas = nil, 1
		sameSteps(t, want, append(got, run(t, llama, c, 0)...))

		require.Empty(t, run(t, llama, c, 0))
		c.Steps = 8
		require.Equal(t, 8, run(t, llama, c, 0)[0].Step)
		for cause, change := range map[string]func(*train.Config){
			"batch":      func(c *train.Config) { c.Batch++ },
			"seed":       func(c *train.Config) { c.Seed++ },
			"data":       func(c *train.Config) { c.Data = write(t, "other", `{"input_ids": [1, 2]}`) },
			"--resume":   func(c *train.Config) { c.Resume = false },
			"8 steps":    func(c *train.Config) { c.Steps = 3 },
			"lora-rank":  func(c *train.Config) { c.LoRARank++ },
			"--lr 0.001": func(c *train.Config) { c.Rate = 0 },
		} {
			other := c
			change(&other)
			_, err := train.Run(t.Context(), llama, other)
			require.ErrorContains(t, err, cause)
		}
	}
}

func TestOnlyWhatScoringCountsIsTrainedOn(t *testing.T) {
	const chat = `[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}, {"role": "user", "content": "So?"},` +
		`{"role": "assistant", "content": "No"}, {"role": "user", "content": "Oh"}]`
	in := []models.Input{{Text: "warp and weft"}, {Prompt: "one, two,", Completion: " three"}, {}}
	require.NoError(t, json.Unmarshal([]byte(chat), &in[2].Messages))
	data := write(t, "rows", "\uFEFF"+`{"text": "warp and weft"}`+"\r\n\r\n"+`{"prompt": "one, two,", "completion": " three"}`+"\n"+`{"messages": `+chat+"}")
	c := train.Config{Data: data, EvalData: data, Output: t.TempDir()}
	steps := run(t, llama, c, 0)
	require.Len(t, steps, 1)
	require.InEpsilon(t, score(t, llama, in...), steps[0].Loss, 1e-5)
	require.InEpsilon(t, score(t, c.Output, in...), *steps[0].EvalLoss, 1e-5)
}

func TestEachEpochTakesEveryRowOnceInAnOrderOfItsOwn(t *testing.T) {
	losses := func(seed uint64) (all []float64) {
		for _, s := range run(t, llama, train.Config{Data: rows, Output: t.TempDir(), Epochs: 2, Batch: 1, Rate: 1e-30, Seed: seed}, 0) {
			all = append(all, s.Loss)
		}
		return all
	}
	first := losses(1)
	require.NotEqual(t, first, losses(2))
	require.NotEqual(t, first[:10], first[10:])
	slices.Sort(first[:10])
	slices.Sort(first[10:])
	require.Equal(t, first[:10], first[10:])
	require.Len(t, slices.Compact(first[:10]), 10)
}

func TestWhatIsNotFiniteLeavesTheLastSave(t *testing.T) {
	c := train.Config{Data: rows, Output: t.TempDir(), Steps: 1, Rate: 1e30}
	run(t, llama, c, 0)
	saved := read(t, c.Output, "model.safetensors")
	c.Steps, c.Resume, c.SaveEvery = 3, true, 1
	_, err := train.Run(t.Context(), llama, c)
	require.ErrorIs(t, err, train.ErrNotFinite)
	require.ErrorContains(t, err, "step 2")
	require.Equal(t, saved, read(t, c.Output, "model.safetensors"))
}

func TestAFailedReportSavesFirst(t *testing.T) {
	c, closed := asTorch(t), errors.New("the pipe is closed")
	c.OnStep = func(train.Step) error { return closed }
	_, err := train.Run(t.Context(), llama, c)
	require.ErrorIs(t, err, closed)
	c.Resume = true
	sameSteps(t, torchSteps(t)[1:], run(t, llama, c, 0))
}

func TestOtherModelsAndPrecisionsLearn(t *testing.T) {
	for name, change := range map[string]func(*train.Config) string{
		"no dropout": func(c *train.Config) string { c.NoDropout = true; return gpt2 },
		"experts":    func(c *train.Config) string { c.Replicas = 2; return "../models/testdata/qwen3-moe" },
		"bf16":       func(c *train.Config) string { c.Precision.Activations = dtype.BF16; return llama },
		"random":     func(c *train.Config) string { c.RandomWeights = true; return llama },
		"quantised": func(c *train.Config) string {
			c.LoRARank, c.LoRATargets, c.Precision.QuantWeights = 2, []string{"q_proj", "down_proj"}, quant.Format{Type: dtype.I8}
			return llama
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := train.Config{Data: write(t, "rows", `{"input_ids": [3, 1, 4, 1, 5, 9, 2, 6]}`), Output: t.TempDir(), Steps: 2, Rate: 1e-3}
			model := change(&c)
			first := run(t, model, c, 0)[0]
			c.Steps, c.Resume = 3, true
			require.Less(t, run(t, model, c, 0)[0].Loss, first.Loss)
		})
	}
}

func TestBadInput(t *testing.T) {
	data := func(text string) func(*train.Config) {
		return func(c *train.Config) { c.Data = write(t, "bad.jsonl", text) }
	}
	for cause, change := range map[string]func(*train.Config){
		"bad.jsonl: line 3: ":                   data("{\"text\": \"a\"}\n\n{"),
		"line 2: token id 300 is outside":       data("{\"input_ids\": [1, 2]}\n{\"input_ids\": [1, 300]}"),
		"line 1: the row is longer than the":    data(`{"text": "` + strings.Repeat("x ", 200) + `"}`),
		"has no rows":                           data("\n"),
		"no token that counts":                  data(`{"input_ids": [1]}`),
		"line 6: the row is longer":             func(c *train.Config) { c.Context = 39 },
		"the model's is 128":                    func(c *train.Config) { c.Context = 129 },
		"held.jsonl: line 1":                    func(c *train.Config) { c.EvalData = write(t, "held.jsonl", "[]") },
		"holds notes.txt":                       func(c *train.Config) { c.Output = filepath.Dir(write(t, "notes.txt", "mine")) },
		"holds config.json":                     func(c *train.Config) { c.Output, c.Resume = filepath.Dir(write(t, "config.json", "{}")), true },
		"steps or of epochs":                    func(c *train.Config) { c.Epochs = 1 },
		"the learning rate must be finite":      func(c *train.Config) { c.Rate = math.NaN() },
		"the batch must be":                     func(c *train.Config) { c.Batch = -1 },
		"--exact":                               func(c *train.Config) { c.Mesh.Exact = true },
		"need its rank":                         func(c *train.Config) { c.LoRAAlpha = 8 },
		"absent_proj":                           func(c *train.Config) { c.LoRARank, c.LoRATargets = 2, []string{"absent_proj"} },
		"quantised weights cannot be trained: ": func(c *train.Config) { c.Precision.QuantWeights.Type = dtype.I8 },
	} {
		c := asTorch(t)
		change(&c)
		before, _ := os.ReadDir(c.Output)
		_, err := train.Run(t.Context(), llama, c)
		require.ErrorContains(t, err, cause)
		after, _ := os.ReadDir(c.Output)
		require.Len(t, after, len(before), cause)
	}
	for model, cause := range map[string]string{
		gpt2: "(attn_pdrop 0.1, embd_pdrop 0.1, resid_pdrop 0.1)", "../models/testdata/stored/mxfp4": "cannot be trained whole",
	} {
		_, err := train.Run(t.Context(), model, asTorch(t))
		require.ErrorContains(t, err, cause)
	}
}
