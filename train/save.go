package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/models"
)

const (
	curveFile     = "loss.svg"
	recordVersion = 1
)

// A record is saved beside the optimiser's state. Its step is also the place in the data.
type record struct {
	Version int `json:"version"`
	Step    int `json:"step"`
	// Data and Model are checksums, of the rows' tokens and of config.json.
	Data     uint32            `json:"data"`
	Model    uint32            `json:"model"`
	Settings map[string]string `json:"settings"`
	Losses   []point           `json:"losses"`
	HeldOut  []point           `json:"held_out"`
}

// openOutput reads the last save's record, if there is one to resume from.
func (j *job) openOutput(writes bool) error {
	if writes {
		if err := checkpoint.CheckFolder(j.Output); err != nil {
			return err
		}
	}
	switch err := checkpoint.ReadRecord(j.Output, &j.start); {
	case errors.Is(err, fs.ErrNotExist):
		for _, name := range []string{"config.json", "adapter_config.json"} {
			if _, err := os.Stat(filepath.Join(j.Output, name)); err == nil {
				return fmt.Errorf("%s holds a model with no state to resume from, which is never overwritten: name a new folder", j.Output)
			}
		}
	case err != nil:
		return err
	case !j.Resume:
		return fmt.Errorf("%s holds an earlier run: continue it with --resume, or name a new folder", j.Output)
	case j.start.Version != recordVersion || j.start.Step < 1 || len(j.start.Losses) == 0:
		return fmt.Errorf("%s holds a state that this version of weft did not write: its format is %d, and not %d", j.Output, j.start.Version, recordVersion)
	}
	return nil
}

// matchSave refuses to resume as another run, and notes what the next resumption must match.
func (j *job) matchSave() error {
	var keys map[string]json.RawMessage // which leaves out their order and the spacing
	if err := j.ckpt.Config(&keys); err != nil {
		return err
	}
	config, err := json.Marshal(keys)
	if err != nil {
		return err
	}
	saved, now := j.start, &j.start
	now.Version, now.Data, now.Model, now.Settings = recordVersion, j.data.checksum(), crc32.ChecksumIEEE(config), j.settings()
	switch {
	case saved.Step == 0:
		return nil
	case saved.Model != now.Model:
		return fmt.Errorf("the run in %s began from a model with another config.json: name that model to resume it", j.Output)
	case saved.Data != now.Data:
		return fmt.Errorf("the run in %s had other data than %s, so it has no place there to resume from", j.Output, j.Data)
	}
	var changed []string
	for _, flag := range slices.Sorted(maps.Keys(now.Settings)) {
		if was, is := saved.Settings[flag], now.Settings[flag]; was != is && (flag != "lr" || j.Rate == 0) {
			changed = append(changed, fmt.Sprintf("--%s %.60s (not %.60s)", flag, was, is))
		}
	}
	if changed != nil {
		return fmt.Errorf("the run in %s resumes only with its own settings: %s", j.Output, strings.Join(changed, ", "))
	}
	if saved.Step > j.steps {
		return fmt.Errorf("the run in %s has taken %d steps, which is more than the %d in all that were asked for", j.Output, saved.Step, j.steps)
	}
	return nil
}

// settings are those that change the result, under the names of their flags.
func (c *Config) settings() map[string]string {
	schedule, targets := "constant", "all-linear"
	if c.Cosine {
		schedule = "cosine"
	}
	if len(c.LoRATargets) > 0 {
		targets = strings.Join(slices.Sorted(slices.Values(c.LoRATargets)), ",")
	}
	all := map[string]string{"schedule": schedule, "lora-targets": targets}
	for flag, v := range map[string]any{
		"batch": c.Batch, "shuffle": !c.InOrder, "seed": c.Seed, "lr": c.rate(), "warmup": c.Warmup, "weight-decay": c.WeightDecay, "clip": c.Clip,
		"lora-rank": c.LoRARank, "lora-alpha": c.LoRAAlpha, "random-weights": c.RandomWeights,
		"quant-weights": c.Precision.QuantWeights, "quant-vocabulary": c.Precision.QuantVocabulary,
	} {
		all[flag] = fmt.Sprint(v)
	}
	return all
}

// save writes the model or adapter, the curve and the state, all or none.
func (t *trainer) save() error {
	opt := checkpoint.SaveOptions{Optimizer: t.adam, Record: t.record, Files: map[string][]byte{curveFile: drawCurve(t.record.Losses, t.record.HeldOut)}}
	if t.adapter == nil {
		opt.From, opt.Type = t.ckpt, t.Precision.Activations
		return checkpoint.Save(t.whole, t.Output, opt)
	}
	base := t.model
	if _, err := os.Stat(base); err == nil { // a folder must be found from wherever the adapter is loaded
		if base, err = filepath.Abs(base); err != nil {
			return err
		}
	}
	return models.SaveAdapter(t.whole, t.Output, t.adapter, base, opt)
}
