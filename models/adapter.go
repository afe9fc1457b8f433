package models

import (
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
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/element"
	"github.com/weft/weft/internal/peft"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/internal/textfile"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// LoadAdapter adds a folder's PEFT adapter to the network that a rank has loaded; see [layers.NewAdapter].
// A setting or a tensor that weft would not obey is refused by name. Its lora_dropout is never applied.
func LoadAdapter(r *mesh.Rank, dir string) (*layers.Adapter, error) {
	files, err := readAdapter(dir)
	if err != nil {
		return nil, err
	}
	return files.add(r)
}

// SaveAdapter is [checkpoint.Save] for an adapter alone, as PEFT writes one for a causal model. Base is what [Load]
// and transformers are to load it over: a folder or a Hugging Face name. The options' From, Rename and File must not be set.
func SaveAdapter(r *mesh.Rank, dir string, adapter *layers.Adapter, base string, opt checkpoint.SaveOptions) error {
	if opt.From != nil || opt.Rename != nil || opt.File != "" {
		return errors.New("models.SaveAdapter takes no From, Rename or File")
	}
	var modules []peft.Module
	for _, m := range adapter.Modules() {
		modules = append(modules, peft.Module(m))
	}
	config, err := peft.Format(base, modules)
	if err != nil {
		return err
	}
	files, names := map[string][]byte{}, map[string]string{}
	maps.Copy(files, opt.Files)
	for _, p := range adapter.Parameters() {
		names[p.Name()] = p.Name()
	}
	files[peft.ConfigFile] = append(config, '\n')
	opt.Files, opt.File, opt.Rename = files, peft.WeightsFile, func(name string) string { return names[name] }
	return checkpoint.Save(r, dir, opt)
}

// adapterFiles is an adapter, read into memory.
type adapterFiles struct {
	dir      string
	config   *peft.Config
	changes  []layers.LowRank
	checksum uint32
}

func holdsAdapter(dir string) bool { return exists(filepath.Join(dir, peft.ConfigFile)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readAdapter(dir string) (*adapterFiles, error) {
	const maxConfigBytes = 4 << 20
	path, a := filepath.Join(dir, peft.ConfigFile), &adapterFiles{dir: dir}
	text, err := textfile.Read(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not an adapter: it has no %s", dir, peft.ConfigFile)
	} else if err != nil {
		return nil, err
	}
	if a.config, err = peft.Parse(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if path = filepath.Join(dir, peft.WeightsFile); !exists(path) {
		return nil, fmt.Errorf("%s has no %s: if it has .bin weights, save them again with PEFT's save_pretrained", dir, peft.WeightsFile)
	}
	set, err := safetensors.OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	for _, name := range set.Names() {
		if err := a.read(set, name); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return a, nil
}

// read takes a module's change when it is given its A.
func (a *adapterFiles) read(set *safetensors.Set, name string) error {
	module, ok := peft.Split(name)
	if !ok {
		return fmt.Errorf("tensor %.200s is not supported: only the lora_A and lora_B of linear layers are", name)
	}
	// No text passes through a multimodal model's other parts.
	unused := strings.Contains(module, "vision_tower.") || strings.Contains(module, "multi_modal_projector.")
	if unused || !a.config.Selects(module) {
		return nil
	}
	var matrices []*tensor.Host
	for _, own := range []string{peft.TensorName(module, peft.A), peft.TensorName(module, peft.B)} {
		t, held := set.Lookup(own)
		typ := element.InHeader[dtype.Type](t.DType, element.Float)
		if !held || typ == 0 || len(t.Shape) != 2 {
			return fmt.Errorf("tensor %.200s is missing, or is not a matrix of F32, F16 or BF16", own)
		} else if name != peft.TensorName(module, peft.A) {
			continue
		}
		var data []byte
		t.Mapping.Guard(func() { data = slices.Clone(t.Data) })
		if err := t.Mapping.Release(t.Data); err != nil {
			return err
		}
		h := core.NewHost(typ, t.Shape, data)
		matrices, a.checksum = append(matrices, core.Handle[tensor.Host](h)), crc32.Update(a.checksum, crc32.IEEETable, data)
	}
	if matrices == nil {
		return nil
	}
	rank, scale := a.config.Of(module)
	if stored := matrices[0].Shape()[0]; float64(stored) != rank {
		return fmt.Errorf("tensor %.200s has a rank of %d, but %s says %v", name, stored, peft.ConfigFile, rank)
	}
	a.changes = append(a.changes, layers.LowRank{Module: module, A: matrices[0], B: matrices[1], Scale: scale})
	a.checksum = crc32.Update(a.checksum, crc32.IEEETable, fmt.Append(nil, module, scale))
	return nil
}

func (a *adapterFiles) add(r *mesh.Rank) (*layers.Adapter, error) {
	adapter, err := layers.NewAdapter(r, a.changes...)
	if err != nil {
		return nil, fmt.Errorf("the adapter in %s: %w", a.dir, err)
	}
	return adapter, nil
}
