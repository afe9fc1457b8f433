package models

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/internal/peft"
	"github.com/weft/weft/internal/process"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// sources is where [Load] finds a model.
type sources struct {
	weights, tokenizer string // folders
	adapters
	beside bool // the adapter is in the folder of the weights
}

// adapters is what is added to a network once it is built.
type adapters struct {
	always *adapterFiles // or nil
	merge  bool
	named  []*adapterFiles // in the order of their names
}

// fetchSources reads an adapter before it fetches the model, so that a refusal costs no download.
func (m *Model) fetchSources(loading *process.Loading, name string, opt Options) (s sources, err error) {
	if s.merge = opt.MergeAdapter; opt.Adapter != "" {
		if s.always, err = fetchAdapter(loading, opt.Adapter, opt); err != nil {
			return s, err
		}
	}
	m.adapters = slices.Sorted(maps.Keys(opt.Adapters))
	for _, name := range m.adapters {
		if name == "" {
			return s, errors.New("each of several adapters needs a name")
		}
		files, err := fetchAdapter(loading, opt.Adapters[name], opt)
		if err != nil {
			return s, err
		}
		s.named = append(s.named, files)
	}
	how := hub.Options{SkipWeights: opt.RandomWeights, Adapter: true, Accept: hasFamily, Unknown: m.mayLack, Progress: opt.Progress}
	dir, err := fetch(loading, name, how)
	s.weights, s.tokenizer = dir, dir
	switch {
	case err != nil:
		return s, err
	case !holdsAdapter(dir) && s.merge && s.always == nil:
		return s, errors.New("there is no adapter to merge")
	case !holdsAdapter(dir):
		return s, nil
	case s.always != nil:
		return s, fmt.Errorf("%s has an adapter (%s), and takes no second one: give its base model", name, peft.ConfigFile)
	}
	if s.always, err = readAdapter(dir); err != nil {
		return s, err
	}
	if s.beside = dir == name && exists(filepath.Join(dir, "config.json")) && safetensors.Holds(dir); s.beside {
		return s, nil
	}
	base := s.always.config.Base
	if base == "" {
		return s, fmt.Errorf("the %s of %s has no base_model_name_or_path: give the base model, and this as its adapter (--adapter)", peft.ConfigFile, name)
	} else if revision := s.always.config.Revision; revision != "" && !exists(base) {
		base += "@" + revision
	}
	how.Adapter = false
	if s.weights, err = fetch(loading, base, how); err != nil {
		return s, fmt.Errorf("the base model of %s: %w", name, err)
	}
	if !exists(filepath.Join(dir, "tokenizer.json")) {
		s.tokenizer = s.weights
	}
	return s, nil
}

func fetchAdapter(loading *process.Loading, name string, opt Options) (*adapterFiles, error) {
	refuse := func(string) error { return fmt.Errorf("it has no %s", peft.ConfigFile) }
	dir, err := fetch(loading, name, hub.Options{Adapter: true, Accept: refuse, Progress: opt.Progress})
	if err != nil {
		return nil, fmt.Errorf("the adapter: %w", err)
	}
	return readAdapter(dir)
}

// add is for a rank that holds one network, as a draft model's layers have the same names.
func (a adapters) add(r *mesh.Rank, network Network) (Network, error) {
	if a.always != nil {
		adapter, err := a.always.add(r)
		if err == nil && a.merge {
			err = adapter.Merge()
		}
		if err != nil {
			return nil, err
		}
	}
	switch _, headless := network.(engine.Headless); {
	case len(a.named) == 0:
		return network, nil
	case headless:
		return nil, errors.New("an encoder takes one adapter, with no name")
	case a.always != nil && !a.merge:
		return nil, errors.New("an adapter for every request must be merged (--merge-adapter) to go with named ones")
	}
	var each [][]layers.LowRank
	var dirs []string
	for _, files := range a.named {
		each, dirs = append(each, files.changes), append(dirs, files.dir)
	}
	set, err := layers.NewAdapterSet(r, each...)
	if err != nil {
		return nil, fmt.Errorf("of the adapters in %s: %w", strings.Join(dirs, ", "), err)
	}
	return adapted{network, set}, nil
}

// adapted is a network whose batches choose among adapters.
type adapted struct {
	Network
	set *layers.AdapterSet
}

func (a adapted) Forward(b *layers.Batch) *tensor.Tensor { return a.set.Forward(b, a.Network.Forward) }

// Adapters lists the names of [Options.Adapters], in order.
func (m *Model) Adapters() []string { return slices.Clone(m.adapters) }

// adapter is the number that an entry has for a name.
func (m *Model) adapter(name string) (int, error) {
	i := slices.Index(m.adapters, name)
	if i < 0 && name != "" {
		return 0, badField("Adapter", "the model has no adapter named %.200q", name)
	}
	return i + 1, nil
}

// compareHosts fails, on every rank, unless all hosts hold the same adapters.
func (a adapters) compareHosts(ctx context.Context, ranks *mesh.Mesh) error {
	return compareSums(ctx, ranks, "adapters", []string{"their weights or settings"}, func() ([]int64, error) {
		var sum uint32
		for _, files := range append(slices.Clip(a.named), a.always) {
			if files != nil {
				sum = crc32.ChecksumIEEE(fmt.Appendln(nil, sum, files.checksum))
			}
		}
		return []int64{int64(sum)}, nil
	})
}
