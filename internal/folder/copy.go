package folder

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/hub"
)

// CopyCompanions takes a model's tokenizer, settings and notes, but not config.json, from its folder and
// from those that transformers reads within it.
func CopyCompanions(from, to string) error {
	modules, _ := hub.ReadModules(from)
	dirs := []string{".", "additional_chat_templates"}
	for _, m := range modules {
		dirs = append(dirs, filepath.Clean(m.Path))
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		entries, _ := os.ReadDir(filepath.Join(from, dir))
		for _, e := range entries {
			name := filepath.Join(dir, e.Name())
			wanted := slices.Contains([]string{".json", ".txt", ".jinja", ".model", ".md", ".py", ""}, filepath.Ext(name)) && !strings.HasSuffix(name, ".index.json")
			if info, err := os.Stat(filepath.Join(from, name)); err != nil || !info.Mode().IsRegular() || name == "config.json" || name == manifestName || !wanted && dir == "." {
				continue
			}
			if err := copyFile(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return Write(to, data)
}

// Write makes a file, and the folders that lead to it.
func Write(path string, data []byte) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666))
}
