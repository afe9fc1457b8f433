package checkpoint

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	folders "github.com/weft/weft/internal/folder"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/internal/textfile"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// The state is a folder of float32 tensors named "kind/parameter", and a header.
const (
	stateFolder   = "training_state"
	stateFile     = "state.json"
	stateFormat   = 1
	maxStateBytes = 64 << 20
	resumeOp      = "checkpoint.Resume"
)

type stateHeader struct {
	Format int             `json:"format"`
	Steps  int32           `json:"steps"`
	Record json.RawMessage `json:"record"`
}

// trained is the parameters that an optimiser changes, and the index of each of its leaves.
func trained(op string, o *optim.Optimizer) (parameters []*core.Parameter, index map[*core.Tensor]int) {
	leaves, index := core.Insides(o.Leaves()), map[*core.Tensor]int{}
	for i, leaf := range leaves {
		index[leaf] = i
	}
	found, names := make([]bool, len(leaves)), map[string]*core.Parameter{}
	for _, p := range leaves[0].Rank.Parameters() {
		for _, use := range p.Uses {
			i, ok := index[use.Leaf()]
			if !ok || p.Name == "" {
				continue
			}
			if found[i] = true; names[p.Name] == nil {
				names[p.Name], parameters = p, append(parameters, p)
			} else if names[p.Name] != p {
				core.PanicMisuse("%s: two of the optimiser's parameters are named %q", op, p.Name)
			}
		}
	}
	if i := slices.Index(found, false); i >= 0 {
		core.PanicMisuse("%s: leaf %d (%v) belongs to no named parameter, and state is saved by name", op, i, leaves[i])
	}
	return parameters, index
}

func (s *saving) listState() (arrays []array) {
	if s.Optimizer == nil {
		if s.Record != nil {
			core.PanicMisuse("%s: a Record is saved with the state of an Optimizer, and there is none", saveOp)
		}
		return nil
	}
	parameters, index := trained(saveOp, s.Optimizer)
	for _, kind := range s.Optimizer.Kinds() {
		values := func(use core.Use) core.Holder {
			if i, ok := index[use.Leaf()]; ok {
				return core.Dense{Tensor: core.Inside(s.Optimizer.State(kind, i))}
			}
			return nil
		}
		for _, p := range parameters {
			arrays = append(arrays, array{name: string(kind) + "/" + p.Name, typ: dtype.F32, parameter: p, values: values})
		}
	}
	return arrays
}

func (s *saving) writeState(arrays []array) error {
	if s.Optimizer == nil {
		return nil
	}
	steps, err := tensor.Read[int32](s.Optimizer.Steps())
	if err != nil {
		return err
	}
	s.do(func() error {
		record, err := json.Marshal(s.Record)
		if err != nil {
			return fmt.Errorf("the Record: %w", err)
		}
		header, _ := json.Marshal(stateHeader{stateFormat, steps[0], record})
		if len(header) > maxStateBytes {
			return fmt.Errorf("the Record is over the limit of %d bytes", maxStateBytes)
		}
		return folders.Write(filepath.Join(s.draft.Dir, stateFolder, stateFile), header)
	})
	return s.writeArrays(stateFolder, "", arrays, nil)
}

func readState(dir string) (header stateHeader, stateDir string, _ error) {
	stateDir = filepath.Join(folders.Last(dir), stateFolder)
	path := filepath.Join(stateDir, stateFile)
	text, err := textfile.Read(path, maxStateBytes)
	if err != nil {
		return header, "", fmt.Errorf("%s has no state to resume from: %w", dir, err)
	}
	switch err = json.Unmarshal([]byte(text), &header); {
	case header.Format > stateFormat:
		err = fmt.Errorf("%s has format %d, and this weft reads up to %d: upgrade it", path, header.Format, stateFormat)
	case err != nil:
		err = fmt.Errorf("%s is damaged: %w", path, err)
	case header.Format < 1 || header.Steps < 0:
		err = fmt.Errorf("%s is damaged: it has format %d and %d steps", path, header.Format, header.Steps)
	}
	return header, stateDir, err
}

// ReadRecord decodes the Record of a folder's last [Save] into v, as [encoding/json.Unmarshal] does.
// If the folder has no state, the error is [io/fs.ErrNotExist].
func ReadRecord(dir string, v any) error {
	header, _, err := readState(dir)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(header.Record, v); err != nil {
		return fmt.Errorf("the record in %s: %w", dir, err)
	}
	return nil
}

// Resume gives an optimiser, its leaves and so their layers the state that [Save] wrote, on any mesh and any
// number of replicas. It must be the same kind of optimiser, of the same parameters, or nothing changes.
// All ranks call it, and each reads its own shards from the folder.
func Resume(dir string, o *optim.Optimizer) error {
	r := o.Steps().Rank()
	core.Inside(r).RequireEager("resuming")
	parameters, index := trained(resumeOp, o)
	header, stateDir, err := readState(dir)
	if err != nil {
		return err
	}
	set, err := safetensors.Open(stateDir)
	if err != nil {
		return err
	}
	defer set.Close()
	stored, err := matchState(set, o.Kinds(), parameters)
	if err != nil {
		return fmt.Errorf("the state in %s %w: resume with the model, the trained parameters and the optimiser that it was saved with", dir, err)
	}
	scope := tensor.Enter(r)
	defer scope.Exit()
	for _, kind := range o.Kinds() {
		for _, p := range parameters {
			for _, use := range p.Uses {
				if i, ok := index[use.Leaf()]; ok {
					values := core.Inside(r).New(use.Leaf().As(dtype.F32))
					values.Fill(use.Of(stored[string(kind)+"/"+p.Name]))
					o.SetState(kind, i, handle(values))
					scope.Sweep()
				}
			}
		}
	}
	tensor.Write(o.Steps(), []int32{header.Steps})
	return r.Sync()
}

func matchState(set *safetensors.Set, kinds []optim.Kind, parameters []*core.Parameter) (map[string]*core.Host, error) {
	stored := map[string]*core.Host{}
	for _, kind := range kinds {
		for _, p := range parameters {
			name := string(kind) + "/" + p.Name
			t, ok := set.Lookup(name)
			if !ok {
				return nil, fmt.Errorf("lacks %s", name)
			} else if t.DType != "F32" || !slices.Equal(t.Shape, p.Shape) {
				return nil, fmt.Errorf("has %s as %s %v, and not as F32 %v", name, t.DType, t.Shape, p.Shape)
			}
			stored[name] = core.NewHost(dtype.F32, t.Shape, t.Data)
			stored[name].File = t.Mapping
		}
	}
	for _, name := range set.Names() {
		if stored[name] == nil {
			return nil, fmt.Errorf("has %.200s, which the optimiser has not", name)
		}
	}
	return stored, nil
}
