package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/element"
	folders "github.com/weft/weft/internal/folder"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/optim"
)

const saveOp = "checkpoint.Save"

// SaveOptions adjusts [Save].
type SaveOptions struct {
	// From is the checkpoint that the model was loaded from, still open. Its config, tokenizer and
	// templates are saved too, as are any tensors that no layer took. It is not quantised, and not GGUF.
	From *Checkpoint
	// Type is f32, f16 or bf16. By default each parameter has the type that it was loaded from.
	Type dtype.Type
	// Rename gives the name to save a parameter under, or "" to leave it out.
	Rename func(name string) string
	// FileBytes is about the most in one file. The default is 5 GB.
	FileBytes int
	// File names one file for all the weights, in place of model.safetensors and its shards.
	File string
	// Files are further files, by their paths in the folder. Those of rank 0 count.
	Files map[string][]byte
	// Optimizer, if set, adds the state that [Resume] reads.
	Optimizer *optim.Optimizer
	// Record is saved with that state, as JSON, for [ReadRecord]. That of rank 0 counts.
	Record any
}

// Save writes a rank's named parameters to a folder as safetensors, each in the shape that it was loaded
// from. The bytes do not depend on the mesh. All of r's ranks call it, and get the same error. The first
// writes, and holds one parameter at a time.
//
// The folder is new, empty or an earlier save, and is replaced in one step: until then it stays as it was,
// whatever fails. Files in it that no save wrote are kept.
func Save(r *mesh.Rank, dir string, opt SaveOptions) error {
	core.Inside(r).RequireEager("saving")
	s := &saving{SaveOptions: opt, rank: r}
	weights, state := s.listWeights(), s.listState()
	if err := requireSame(r, weights); err != nil {
		return err
	}
	s.do(func() error { return s.begin(dir) })
	if s.draft != nil {
		defer s.draft.Discard() //nolint:errcheck // The next save clears away what is left.
	}
	if err := share(r, s.err); err != nil {
		return err
	}
	var copied []safetensors.Tensor
	s.do(func() (err error) {
		copied, err = s.writeCompanions(weights)
		return err
	})
	if err := s.writeArrays("", s.File, weights, copied); err != nil {
		return err
	}
	if err := s.writeState(state); err != nil {
		return err
	}
	ccl.Barrier(r, mesh.All) // so that a save which fails on any rank replaces nothing
	if err := r.Sync(); err != nil {
		return err
	}
	s.do(func() error { return s.draft.Commit() })
	if s.err != nil {
		s.err = fmt.Errorf("saving to %s: %w", dir, s.err)
	}
	return share(r, s.err)
}

// CheckFolder returns the error with which [Save] would refuse a folder, so that a long run can fail at its start.
// One process calls it, while nothing saves there.
func CheckFolder(dir string) error {
	draft, err := folders.Begin(dir)
	if err != nil {
		return err
	}
	return draft.Discard()
}

type saving struct {
	SaveOptions
	rank *mesh.Rank
	// These are the first rank's. After an error it still joins every collective.
	draft *folders.Draft
	err   error
}

func (s *saving) writes() bool { return s.rank.Index(mesh.All) == 0 && s.err == nil }

func (s *saving) do(write func() error) {
	if s.writes() {
		s.err = write()
	}
}

func (s *saving) begin(dir string) (err error) {
	for name := range s.Files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("%s: file %q is outside the folder", saveOp, name)
		}
	}
	if s.From != nil {
		if err := s.From.checkSource(dir); err != nil {
			return err
		}
	}
	s.draft, err = folders.Begin(dir)
	return err
}

func (s *saving) listWeights() []array {
	switch {
	case s.Type != 0 && !s.Type.IsFloat():
		core.PanicMisuse("%s: the Type must be f32, f16 or bf16, not %v", saveOp, s.Type)
	case s.FileBytes < 0 || s.File != "" && (s.FileBytes != 0 || s.File != filepath.Base(s.File)):
		core.PanicMisuse("%s: give either a positive FileBytes or a File's plain name, not %d and %q", saveOp, s.FileBytes, s.File)
	}
	byName := map[string]array{}
	for _, p := range core.Inside(s.rank).Parameters() {
		name := p.Name
		if name != "" && s.Rename != nil {
			name = s.Rename(name)
		}
		if name == "" {
			continue
		}
		if _, taken := byName[name]; taken {
			core.PanicMisuse("%s: two parameters are named %q: free the model that is not to be saved", saveOp, name)
		} else if !p.Type.IsFloat() {
			core.PanicMisuse("%s: parameter %q is of %v, not of f32, f16 or bf16: leave it out with Rename", saveOp, p.Name, p.Type)
		}
		byName[name] = array{name: name, typ: cmp.Or(s.Type, p.Type), parameter: p, values: weightOf}
	}
	if len(byName) == 0 {
		core.PanicMisuse("%s: the rank has no named parameter to save", saveOp)
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b array) int { return cmp.Compare(a.name, b.name) })
}

// writeArrays returns only a failure of the mesh.
func (s *saving) writeArrays(subfolder, file string, arrays []array, copied []safetensors.Tensor) error {
	var out *safetensors.Writer
	s.do(func() (err error) {
		var headers []safetensors.Tensor
		for _, a := range arrays {
			headers = append(headers, safetensors.Tensor{Name: a.name, DType: element.Of(a.typ).Safetensors, Shape: a.parameter.Shape})
		}
		if dir := filepath.Join(s.draft.Dir, subfolder); file == "" {
			out, err = safetensors.Create(dir, append(headers, copied...), cmp.Or(s.FileBytes, 5e9))
		} else {
			out, err = safetensors.CreateFile(filepath.Join(dir, file), append(headers, copied...))
		}
		return err
	})
	if out != nil {
		defer func() { s.err = errors.Join(s.err, out.Close()) }()
	}
	var buffer []byte
	for _, a := range arrays {
		var whole *core.Host
		s.do(func() (err error) {
			size := a.typ.Bytes(core.Product(a.parameter.Shape))
			buffer = slices.Grow(buffer[:0], size)[:size]
			clear(buffer)
			if whole = core.NewHost(a.typ, a.parameter.Shape, buffer); subfolder == "" {
				s.From.fillUntaken(whole, a.parameter)
			}
			return nil
		})
		if err := a.gather(whole); err != nil {
			return err
		}
		s.do(func() error { return out.Append(a.name, buffer) })
	}
	for _, t := range copied {
		s.do(func() error { return out.Copy(context.Background(), t) })
	}
	return nil
}
