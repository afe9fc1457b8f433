package train

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/process"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/optim"
)

// Config describes a run. It needs Data and Output.
type Config struct {
	// Data is a file of JSON Lines, each with text, messages, prompt and completion, or input_ids.
	// The loss on EvalData, if that is set, is taken after the last step and after each EvalEvery.
	Data, EvalData string
	EvalEvery      int
	// Context is the most tokens in a row. The default is the model's limit, or 32,768 if that is less.
	Context int

	// Output is a folder that is new or empty. It is written after the last step and after each SaveEvery.
	Output    string
	SaveEvery int
	// Resume continues from the last save in Output, or from the start if the run made none. The mesh, the micro-batches,
	// the length and a Rate that is set may differ from the save's. Other settings that change the result may not.
	Resume bool

	// Steps or Epochs is the length of the whole run, with what came before a resumption. The default is one epoch.
	Steps, Epochs int
	// Batch is the number of rows in a step, over all replicas: 8 by default. An epoch's last step takes what is left.
	Batch int
	// MicroBatch is the most rows that a replica reads at once. By default it reads as many as fit
	// 2,048 tokens on a CPU, or 8,192 on a GPU.
	MicroBatch int
	// InOrder takes the rows as the file has them. Otherwise Seed shuffles them anew for each epoch.
	InOrder bool
	Seed    uint64

	// Rate is AdamW's learning rate: by default 2e-5, or 2e-4 with LoRA. It rises from 0 over Warmup
	// steps. With Cosine it then falls to 0 at the end of the run.
	Rate   float64
	Warmup int
	Cosine bool
	// WeightDecay applies to every trained weight. Clip, unless it is 0, bounds the gradients' global norm.
	WeightDecay, Clip float64
	// NoDropout trains without the dropout that a model's config asks for. Such a model is otherwise refused.
	NoDropout bool

	// LoRARank, unless it is 0, freezes the model and trains an adapter. LoRAAlpha is twice the rank by
	// default, and LoRATargets every linear layer but the head.
	LoRARank    int
	LoRAAlpha   float64
	LoRATargets []string

	// Mesh is that of one replica. Under a launcher it is by default a replica's share of the processes.
	Mesh     mesh.Config
	Replicas int
	// Precision's activations default to float32 on a CPU, and on a GPU to the checkpoint's type.
	Precision   layers.Precision
	Collectives ccl.Defaults
	// RandomWeights needs only config.json. It is for measuring speed.
	RandomWeights bool

	// OnStep, if set, is told of each step, in the process with rank 0. An error stops the run, which saves first.
	OnStep func(Step) error
	// Progress, if set, follows each download. A total of −1 is not yet known.
	Progress func(file string, done, total int64)
}

// maxCount keeps a count of steps exact in the float32 that a schedule is given.
const maxCount = 1 << 24

// complete checks a config, and fills in the defaults that need no model.
func (c *Config) complete() error {
	for _, n := range []struct {
		name  string
		value int
	}{
		{"the number of steps", c.Steps}, {"the number of epochs", c.Epochs}, {"the batch", c.Batch}, {"the micro-batch", c.MicroBatch},
		{"the warm-up", c.Warmup}, {"the context", c.Context}, {"the steps between saves", c.SaveEvery},
		{"the steps between evaluations", c.EvalEvery}, {"the LoRA rank", c.LoRARank}, {"the number of replicas", c.Replicas},
	} {
		if n.value < 0 || n.value > maxCount {
			return fmt.Errorf("%s must be from 0 to 2^24, not %d", n.name, n.value)
		}
	}
	for i, v := range []float64{c.Rate, c.WeightDecay, c.Clip, c.LoRAAlpha} {
		if math.IsNaN(v) || v < 0 || v > math.MaxFloat32 {
			return fmt.Errorf("the %s must be finite and not negative, but is %g", [...]string{"learning rate", "weight decay", "clipping norm", "LoRA alpha"}[i], v)
		}
	}
	switch {
	case c.Data == "" || c.Output == "":
		return errors.New("training needs a file of data and an output folder")
	case c.Steps > 0 && c.Epochs > 0:
		return errors.New("give a number of steps or of epochs, not both")
	case c.EvalEvery > 0 && c.EvalData == "":
		return errors.New("a number of steps between evaluations needs held-out data (--eval-data)")
	case c.LoRARank == 0 && (c.LoRAAlpha != 0 || len(c.LoRATargets) > 0):
		return errors.New("LoRA's alpha and targets need its rank (--lora-rank)")
	case c.Mesh.Exact:
		return errors.New("exact mode (--exact) is not supported in training")
	case c.Precision.QuantActivations.Type != 0:
		return errors.New("quantised activations (--quant-activations) have no gradient")
	case c.LoRARank == 0 && c.Precision != layers.Precision{Activations: c.Precision.Activations}:
		return errors.New("quantised weights cannot be trained: train an adapter over them (--lora-rank)")
	}
	c.Batch, c.Replicas = cmp.Or(c.Batch, 8), cmp.Or(c.Replicas, 1)
	c.LoRAAlpha = cmp.Or(c.LoRAAlpha, 2*float64(c.LoRARank))
	return nil
}

func (c *Config) rate() float64 {
	if c.LoRARank > 0 {
		return cmp.Or(c.Rate, 2e-4)
	}
	return cmp.Or(c.Rate, 2e-5)
}

func (c *Config) packing() packing {
	switch {
	case c.MicroBatch > 0:
		return packing{c.Replicas, c.MicroBatch, maxCount}
	case c.Mesh.Device == mesh.CUDA:
		return packing{c.Replicas, maxCount, 8192}
	}
	return packing{c.Replicas, maxCount, 2048}
}

// wholeMesh has the replicas along Axis2.
func (c *Config) wholeMesh() (mesh.Config, error) {
	whole, shape := c.Mesh, mesh.Shape{1, 1, c.Replicas}
	if len(whole.Shape) > 2 {
		return whole, fmt.Errorf("mesh %v: a model is split over one or two axes; for copies of it, set the replicas (--replicas)", whole.Shape)
	}
	if c.Replicas == 1 {
		return whole, nil
	}
	if job, _ := process.Current(); copy(shape, whole.Shape) == 0 && job != nil && !whole.Private {
		shape[0] = max(job.Size/c.Replicas, 1)
	}
	whole.Shape = shape
	return whole, nil
}

func (c *Config) adamW(steps int) optim.AdamWConfig {
	rate := optim.Constant(c.rate(), c.Warmup)
	if c.Cosine {
		rate = optim.Cosine(c.rate(), 0, c.Warmup, max(steps, c.Warmup)) // a run may end in its warm-up
	}
	return optim.AdamWConfig{Rate: rate, WeightDecay: c.WeightDecay, MaxNorm: c.Clip}
}

// checkModel refuses what transformers would do in training, and the layers do not.
func (c *Config) checkModel(ckpt *checkpoint.Checkpoint) error {
	var keys map[string]any
	if err := ckpt.Config(&keys); err != nil {
		return err
	}
	if text, ok := keys["text_config"].(map[string]any); ok {
		keys = text
	}
	if keys["model_type"] == "gpt2" {
		defaults := map[string]any{"attn_pdrop": 0.1, "embd_pdrop": 0.1, "resid_pdrop": 0.1}
		maps.Copy(defaults, keys)
		keys = defaults
	}
	if keys["output_router_logits"] == true && keys["router_aux_loss_coef"] != 0.0 {
		return errors.New("config.json has output_router_logits, which asks for a balancing loss that training does not add: set it to false")
	}
	var asked []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		random := strings.Contains(key, "dropout") || strings.HasSuffix(key, "drop") || strings.HasSuffix(key, "jitter_noise")
		classifier := strings.HasPrefix(key, "summary_") || strings.Contains(key, "classif") || strings.HasPrefix(key, "qa_")
		if p, _ := keys[key].(float64); random && !classifier && p != 0 {
			asked = append(asked, fmt.Sprintf("%.40s %g", key, p))
		}
	}
	if len(asked) > 0 && !c.NoDropout {
		return fmt.Errorf("config.json asks for dropout (%.200s), which is not supported: --no-dropout trains without it", strings.Join(asked, ", "))
	}
	return nil
}
