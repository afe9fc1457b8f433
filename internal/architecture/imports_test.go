// Package architecture tests the order in which weft's packages import each other.
package architecture

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/weft/weft/"

// rows lists the packages from the top down. One imports only from rows below
// its own. A name covers its sub-packages, which may import each other, and
// "/*" makes each folder in it a name of its own. The longest match counts.
var rows = [][]string{
	{"docs", "internal/architecture", "internal/ranktest", "internal/device/devicetest"}, // on top, so that only tests import them
	{"cmd/weft", "examples/*"},
	{"serve", "train", "plan", "internal/speed", "internal/traffic", "internal/selftest", "internal/export"},
	{"models"},
	{"models/*", "internal/engine"},
	{"models/decoder"},
	{"layers", "meshtest", "internal/embedding", "internal/dataset"},
	{"internal/reply"},
	{"checkpoint", "tokenizer", "internal/grammar"},
	{"internal/packed"},
	{"norm", "autograd", "optim"},
	{"internal/quantize"},
	{"ccl"},
	{"quant"},
	{"tensor"},
	{"mesh"},
	{"internal/trace"},
	{"internal/schedule"},
	{"internal/core", "internal/paging"},
	{"internal/mpi", "internal/nccl"},
	{"internal/device/cpu", "internal/device/cuda", "internal/device/meta"},
	{"internal/device"},
	{"dtype"},
	{"internal/folder"},
	{"internal/element", "internal/hub"},
	{"internal/gguf", "internal/peft"},
	{"internal/safetensors"},
	{"internal/mapped"},
	{"internal/dl", "internal/npy", "internal/textfile", "internal/process", "internal/need"},
}

// place finds a package's row, and the name there that covers it.
func place(pkg string) (row int, name string) {
	for name = pkg; name != "."; name = path.Dir(name) {
		for _, listed := range []string{name, path.Dir(name) + "/*"} {
			if row := slices.IndexFunc(rows, func(names []string) bool { return slices.Contains(names, listed) }); row >= 0 {
				return row, name
			}
		}
	}
	return 0, ""
}

// violations checks one package's imports, all named from the module's root.
func violations(pkg string, imports ...string) (found []string) {
	row, name := place(pkg)
	if name == "" {
		return []string{pkg + " is in no row: add it to the table"}
	}
	// These show that a user could write them.
	exportedOnly := pkg == "serve" || strings.HasPrefix(pkg, "examples/") || strings.HasPrefix(pkg, "models/")
	for _, imported := range imports {
		switch below, other := place(imported); {
		case exportedOnly && slices.Contains(strings.Split(imported, "/"), "internal"):
			found = append(found, fmt.Sprintf("%s must use the exported API alone, but imports %s", pkg, imported))
		case other != "" && other != name && below <= row:
			found = append(found, fmt.Sprintf("%s imports %s, which is not in a row below it", pkg, imported))
		}
	}
	return found
}

func TestPackagesImportOnlyFromRowsBelow(t *testing.T) {
	// Go caches a result until something that the test itself looked at changes.
	require.NoError(t, filepath.WalkDir("../..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	}))

	for _, system := range []string{"linux", "windows"} {
		list := exec.CommandContext(t.Context(), "go", "list", "-e", "-json=ImportPath,Imports", "./...")
		list.Dir, list.Env, list.Stderr = "../..", append(os.Environ(), "GOOS="+system), os.Stderr
		out, err := list.Output()
		require.NoError(t, err)
		require.Contains(t, string(out), module+"layers")

		var found []string
		for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); {
			var p struct {
				ImportPath string
				Imports    []string
			}
			require.NoError(t, packages.Decode(&p))
			var ours []string
			for _, imported := range p.Imports {
				if name, ok := strings.CutPrefix(imported, module); ok {
					ours = append(ours, name)
				}
			}
			found = append(found, violations(strings.TrimPrefix(p.ImportPath, module), ours...)...)
		}
		require.Empty(t, found, system)
	}
}

func TestTheRules(t *testing.T) {
	for _, c := range []struct {
		pkg, imported string
		allowed       bool
	}{
		{"layers", "internal/core", true},
		{"models", "models/llama", true},
		{"models/qwen3", "models/decoder", true},
		{"tensor/interop", "tensor", true},
		{"internal/device/cpu", "internal/device/cpu/simd", true},
		{"ccl", "norm", false},
		{"checkpoint", "tokenizer", false},
		{"models/llama", "models", false},
		{"models/llama", "models/gpt2", false},
		{"models/llama", "internal/core", false},
		{"models/decoder", "models/llama", false},
		{"models/decoder", "internal/core", false},
		{"examples/rmsnorm", "internal/npy", false},
		{"internal/device", "internal/device/cpu", false},
		{"internal/device/cuda/kernels", "internal/device/cpu/simd", false},
		{"cmd/weft", "internal/ranktest", false},
		{"internal/device/cpu", "internal/device/devicetest", false},
		{"internal/unlisted", "dtype", false},
	} {
		require.Equal(t, c.allowed, violations(c.pkg, c.imported) == nil, "%s importing %s", c.pkg, c.imported)
	}
}
