// Package export saves a model with its linear layers quantised, as compressed-tensors.
package export

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/folder"
	"github.com/weft/weft/internal/gguf"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/internal/packed"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/internal/textfile"
	"github.com/weft/weft/quant"
)

// Options says how a model is saved.
type Options struct {
	Format quant.Format
	// FileBytes is about the most in one file. The default is 5 GB.
	FileBytes int
	// Progress, if set, is told of downloads, and then of the bytes of the source that have been saved.
	Progress func(file string, done, total int64)
}

// Summary says what was saved.
type Summary struct {
	Quantized     int      // weights
	Skipped       []string // linear layers whose inputs are not whole groups, which stay as floats
	Before, After int      // bytes of tensors
}

// Save writes a new folder. It appears, under its name, only once it is whole.
func Save(ctx context.Context, model, dir string, opt Options) (_ Summary, err error) {
	l, err := layoutOf(opt.Format)
	if err != nil {
		return Summary{}, err
	}
	dir = filepath.Clean(dir)
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return Summary{}, cmp.Or(err, fmt.Errorf("%s exists, and is never overwritten: name a new folder", dir))
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "."+filepath.Base(dir)+".partial-")
	if err != nil {
		return Summary{}, fmt.Errorf("%s cannot be made: %w", dir, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.RemoveAll(draft)) }()
	s := &saving{Options: opt, layout: l, to: filepath.Join(draft, "model")}
	if s.from, err = hub.Fetch(ctx, model, hub.Options{Accept: s.readConfig, Progress: opt.Progress}); err != nil {
		return Summary{}, err
	}
	if err := s.run(ctx); err != nil {
		return Summary{}, err
	}
	return s.Summary, os.Rename(s.to, dir)
}

type saving struct {
	Options
	Summary
	layout   layout
	from, to string
	keys     struct {
		Type string    `json:"model_type"`
		Text *struct{} `json:"text_config"`
	}
}

func (s *saving) readConfig(dir string) error {
	if file, _ := gguf.Find(dir); file != "" {
		return fmt.Errorf("%s is a GGUF file: quantise the safetensors model that it was made from", file)
	}
	ckpt, err := checkpoint.Open(dir, checkpoint.Options{RandomWeights: true})
	if err != nil {
		return err
	}
	defer ckpt.Close()
	if already, _ := packed.Read(ckpt.Config); already != nil {
		return errors.New("the model is quantised already: start from the unquantised one")
	}
	return ckpt.Config(&s.keys)
}

// run writes config.json last, so that what a killed process leaves does not open.
func (s *saving) run(ctx context.Context) error {
	if err := s.readConfig(s.from); err != nil {
		return err
	}
	set, err := safetensors.Open(s.from)
	if err != nil {
		return err
	}
	defer set.Close()
	weights, ignored, err := s.choose(set)
	if err != nil {
		return err
	}
	if err := os.Mkdir(s.to, 0o777); err != nil {
		return err
	}
	if err := cmp.Or(s.writeWeights(ctx, weights), folder.CopyCompanions(s.from, s.to)); err != nil {
		return err
	}
	return s.writeConfig(ignored)
}

// writeConfig adds a last key, and leaves the rest as it is spelled: transformers tells 0 from 0.0.
func (s *saving) writeConfig(ignored []string) error {
	text, err := textfile.Read(filepath.Join(s.from, "config.json"), 4<<20)
	if err != nil {
		return err
	}
	section, _ := json.MarshalIndent(s.layout.config(ignored), "  ", "  ")
	text = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), "}"))
	return os.WriteFile(filepath.Join(s.to, "config.json"), fmt.Appendf(nil, "%s,\n  \"quantization_config\": %s\n}\n", text, section), 0o666)
}

// A weight is a tensor of the source, and those that it becomes.
type weight struct {
	safetensors.Tensor
	parts []safetensors.Tensor // nil if it is copied
}

// choose also lists the modules that might be taken for linear layers, and are not quantised.
func (s *saving) choose(set *safetensors.Set) (weights []weight, ignored []string, _ error) {
	ignored = []string{"re:.*lm_head$"}
	for _, name := range set.Names() {
		w, module := weight{}, strings.TrimSuffix(name, ".weight")
		w.Tensor, _ = set.Lookup(name)
		inText := s.keys.Text == nil || strings.Contains(name, "language_model.")
		switch linear := inText && packed.IsLinear(s.keys.Type, name, len(w.Shape)); {
		case len(w.Shape) == 3 && strings.Contains(name, ".experts."):
			return nil, nil, fmt.Errorf("%s is a stack of experts, which compressed-tensors cannot hold: use a checkpoint with a tensor for each", name)
		case len(w.Shape) != 2 || strings.HasSuffix(module, "lm_head"):
		case linear && floatType(w.Tensor) != 0 && s.layout.fits(w.Shape):
			w.parts = s.layout.parts(name, w.Shape[0], w.Shape[1])
			s.Quantized++
		case linear:
			s.Skipped = append(s.Skipped, module)
			fallthrough
		default:
			ignored = append(ignored, module)
		}
		weights, s.Before = append(weights, w), s.Before+len(w.Data)
	}
	if s.keys.Text != nil { // transformers renames the modules of such a model as it loads
		ignored = append(ignored, "re:.*(vision|visual|audio|multi_modal).*")
	}
	if s.Quantized == 0 {
		return nil, nil, fmt.Errorf("the model has no linear layer that compressed-tensors can hold as %v: use --quant-weights as it loads", s.Format)
	}
	return weights, ignored, nil
}

func (s *saving) writeWeights(ctx context.Context, weights []weight) (err error) {
	var tensors []safetensors.Tensor
	for _, w := range weights {
		if tensors = append(tensors, w.parts...); w.parts == nil {
			tensors = append(tensors, w.Tensor)
		}
	}
	for _, t := range tensors {
		s.After += t.Bytes()
	}
	out, err := safetensors.Create(s.to, tensors, cmp.Or(s.FileBytes, 5e9))
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, out.Close()) }()
	done := 0
	for _, w := range weights {
		if w.parts == nil {
			err = out.Copy(ctx, w.Tensor)
		} else {
			err = s.layout.write(ctx, out, w)
		}
		if err != nil {
			return err
		}
		if done += len(w.Data); s.Progress != nil {
			s.Progress("quantising", int64(done), int64(s.Before))
		}
	}
	return nil
}
