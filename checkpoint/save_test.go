package checkpoint_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/internal/safetensors"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tensor"
)

func openAt(t *testing.T, dir string) *checkpoint.Checkpoint {
	ckpt, err := checkpoint.Open(dir, checkpoint.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { ckpt.Close() })
	return ckpt
}

func family(t *testing.T, name string) *checkpoint.Checkpoint {
	return openAt(t, "../models/testdata/"+name)
}

// contents is every file under a folder.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files[name] = string(ranktest.Must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

func saveModel(t *testing.T, config mesh.Config, dir string, opt checkpoint.SaveOptions) {
	require.NoError(t, ranktest.Run(t, config, func(r *mesh.Rank) {
		ranktest.Must(models.NewNetwork(r.Sub(mesh.Axis0, mesh.Axis1), opt.From, layers.Precision{}))
		ranktest.Must(0, checkpoint.Save(r, dir, opt))
	}))
}

// These have transposed, fused, interleaved, stacked, latent and tied weights, and a vision tower that no layer takes.
func TestSaveGivesBackTheSourcesTensorsOnAnyMesh(t *testing.T) {
	names := []string{"gpt-oss", "gemma3", "llama", "gpt2", "phi3", "deepseek-v3", "qwen2-moe"}
	if testing.Short() {
		names = names[:2]
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			opt, dir := checkpoint.SaveOptions{From: family(t, name)}, t.TempDir()
			saveModel(t, mesh.Config{}, dir, opt)
			source, saved := ranktest.Must(safetensors.Open("../models/testdata/"+name)), ranktest.Must(safetensors.Open(dir))
			require.Equal(t, source.Names(), saved.Names())
			for _, name := range source.Names() {
				want, _ := source.Lookup(name)
				got, _ := saved.Lookup(name)
				require.Equal(t, []any{want.DType, want.Shape, want.Data}, []any{got.DType, got.Shape, got.Data}, name)
			}
			require.NoError(t, errors.Join(source.Close(), saved.Close()))
			first := contents(t, dir)
			for _, shape := range []mesh.Shape{{5}, {2, 2, 2}} {
				saveModel(t, mesh.Config{Shape: shape}, dir, opt)
				require.Equal(t, first, contents(t, dir), shape)
			}
		})
	}
}

func TestSaveUnderProcesses(t *testing.T) {
	ranktest.Processes(t, []mesh.Shape{{3}}, func(t *testing.T, config mesh.Config) {
		opt, want, got := checkpoint.SaveOptions{From: family(t, "llama")}, t.TempDir(), t.TempDir()
		saveModel(t, mesh.Config{Private: true}, want, opt)
		require.NoError(t, ranktest.Run(t, config, func(r *mesh.Rank) {
			ranktest.Must(models.NewNetwork(r, opt.From, layers.Precision{}))
			ranktest.Must(0, checkpoint.Save(r, got, opt))
			if r.Index(mesh.All) == 0 {
				ranktest.Check(maps.Equal(contents(t, want), contents(t, got)), "the files differ")
			}
		}))
	})
}

func TestSaveInAnotherTypeAndInShards(t *testing.T) {
	source, dir := family(t, "llama"), t.TempDir()
	saveModel(t, mesh.Config{}, dir, checkpoint.SaveOptions{From: source})
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.log"), []byte("mine"), 0o666))
	saveModel(t, mesh.Config{Shape: mesh.Shape{3}}, dir, checkpoint.SaveOptions{From: source, Type: dtype.F32, FileBytes: 200_000})
	files, original := contents(t, dir), contents(t, "../models/testdata/llama")
	require.NotContains(t, files, "model.safetensors", "the last save's file would hide the shards")
	require.Contains(t, files, "model.safetensors.index.json")
	require.Equal(t, "mine", files["notes.log"])
	for _, name := range []string{"tokenizer.json", "chat_template.jinja", "generation_config.json"} {
		require.Equal(t, original[name], files[name], name)
	}
	saved := openAt(t, dir)
	require.NotEqual(t, dtype.F32, source.Type())
	require.Equal(t, dtype.F32, saved.Type())
	for _, name := range source.Names() {
		got := saved.Weight(name, source.Shape(name)...)
		require.Equal(t, dtype.F32, got.Type())
		require.Equal(t, tensor.Values[float32](source.Weight(name, source.Shape(name)...)), tensor.Values[float32](got), name)
	}
}

func TestSaveKeepsWhatNoLayerTookAndDropsATwin(t *testing.T) {
	from, dir := t.TempDir(), t.TempDir()
	values := []float32{1, 2, 3, 4}
	require.NoError(t, ranktest.Run(t, mesh.Config{}, func(r *mesh.Rank) {
		for _, name := range []string{"table", "head", "tower", "types"} {
			tensor.FromHost(r, tensor.NewHost(values, tensor.Shape{4}).Named(name))
		}
		ranktest.Must(0, checkpoint.Save(r, from, checkpoint.SaveOptions{Files: map[string][]byte{"config.json": []byte(`{"a": 0.0}`)}}))
	}))
	source := openAt(t, from)
	require.NoError(t, ranktest.Run(t, mesh.Config{}, func(r *mesh.Rank) {
		table, _ := source.Tied("table", "head")
		tensor.Write(tensor.FromHost(r, source.Weight(table, 4)), []float32{5, 6, 7, 8})
		tensor.Write(tensor.FromHost(r, source.Weight("types", 4).Slice(0, 1, 2)), []float32{9})
		ranktest.Must(0, checkpoint.Save(r, dir, checkpoint.SaveOptions{From: source, Type: dtype.BF16}))
	}))
	saved, got := openAt(t, dir), map[string][]float32{}
	for _, name := range saved.Names() {
		got[name] = tensor.Values[float32](saved.Weight(name, 4))
	}
	require.Equal(t, map[string][]float32{"table": {5, 6, 7, 8}, "tower": values, "types": {1, 9, 3, 4}}, got)
	require.Equal(t, dtype.BF16, saved.Type())
}

func TestSaveALargeParameterInPieces(t *testing.T) {
	const rows, cols = 5, 1 << 20
	values, dir := make([]float32, rows*cols), t.TempDir()
	for i := range values {
		values[i] = float32(i)
	}
	require.NoError(t, ranktest.Run(t, mesh.Config{Shape: mesh.Shape{2}}, func(r *mesh.Rank) {
		tensor.FromHost(r, tensor.NewHost(values, tensor.Shape{rows, cols}).Named("w"), tensor.Shard(mesh.Axis0, 0))
		tensor.FromHost(r, tensor.NewHost(values[:1], nil).Named("frozen"))
		rename := func(name string) string { return map[string]string{"w": "v"}[name] }
		ranktest.Must(0, checkpoint.Save(r, dir, checkpoint.SaveOptions{Rename: rename, File: "model.safetensors"}))
	}))
	saved := ranktest.Must(safetensors.Open(dir))
	defer saved.Close()
	require.Equal(t, []string{"v"}, saved.Names())
	got, _ := saved.Lookup("v")
	require.True(t, bytes.Equal(core.Bytes(values), got.Data))
}

func TestAFailedSaveLeavesTheLastOne(t *testing.T) {
	root := t.TempDir()
	dir, config := filepath.Join(root, "out"), mesh.Config{Shape: mesh.Shape{3}}
	opt := checkpoint.SaveOptions{From: family(t, "llama")}
	saveModel(t, config, dir, opt)
	before := contents(t, root)
	opt.Type = dtype.F32

	unwritable := opt
	unwritable.Files = map[string][]byte{"config.json/x": nil}
	require.NoError(t, ranktest.Run(t, config, func(r *mesh.Rank) {
		ranktest.Must(models.NewNetwork(r, opt.From, layers.Precision{}))
		err := checkpoint.Save(r, dir, unwritable)
		ranktest.Check(err != nil && strings.Contains(err.Error(), "saving to "+dir), "the error is %v", err)
	}))
	require.Equal(t, before, contents(t, root))

	// One rank dies in the middle, when it comes to a parameter that it has lost.
	require.ErrorIs(t, ranktest.Run(t, config, func(r *mesh.Rank) {
		ranktest.Must(models.NewNetwork(r, opt.From, layers.Precision{}))
		last, dying := tensor.FromHost(r, tensor.NewHost([]float32{1}, nil).Named("z")), opt
		dying.Rename = func(name string) string {
			if r.Index(mesh.All) == 2 {
				last.Free()
			}
			return name
		}
		ranktest.Must(0, checkpoint.Save(r, dir, dying))
	}), mesh.ErrMisuse)
	require.Equal(t, before, contents(t, root))
}

func TestSaveRefusals(t *testing.T) {
	foreign, own := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(foreign, "thesis.tex"), nil, 0o666))
	require.ErrorContains(t, checkpoint.CheckFolder(foreign), "holds thesis.tex")
	saveModel(t, mesh.Config{}, own, checkpoint.SaveOptions{From: family(t, "llama")})
	closed, fresh := family(t, "llama"), filepath.Join(t.TempDir(), "new")
	require.NoError(t, closed.Close())
	for want, c := range map[string]struct {
		dir string
		opt checkpoint.SaveOptions
	}{
		"holds thesis.tex":   {foreign, checkpoint.SaveOptions{}},
		"working directory":  {".", checkpoint.SaveOptions{}},
		"was loaded from":    {own, checkpoint.SaveOptions{From: openAt(t, own)}},
		"has been closed":    {fresh, checkpoint.SaveOptions{From: closed}},
		"is quantised":       {fresh, checkpoint.SaveOptions{From: family(t, "stored/mxfp4")}},
		"outside the folder": {fresh, checkpoint.SaveOptions{Files: map[string][]byte{"../x": nil}}},
		"must be f32":        {fresh, checkpoint.SaveOptions{Type: dtype.I8}},
		"and there is none":  {fresh, checkpoint.SaveOptions{Record: 1}},
		"two parameters":     {fresh, checkpoint.SaveOptions{Rename: func(string) string { return "w" }}},
		"no named parameter": {fresh, checkpoint.SaveOptions{Rename: func(string) string { return "" }}},
	} {
		require.ErrorContains(t, mesh.Run(t.Context(), mesh.Config{Shape: mesh.Shape{2}}, func(r *mesh.Rank) error {
			tensor.FromHost(r, tensor.NewHost([]float32{1}, nil).Named("a"))
			tensor.FromHost(r, tensor.NewHost([]float32{1}, nil).Named("b"))
			return checkpoint.Save(r, c.dir, c.opt)
		}), want)
	}
	require.NoDirExists(t, fresh)
}
