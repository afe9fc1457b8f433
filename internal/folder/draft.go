// Package folder writes a model's folder so that it appears whole or not at all.
package folder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/textfile"
)

// manifestName lists what a save wrote, which is all that a later one may delete.
const manifestName = ".weft_files.json"

// A Draft is a hidden folder that will take the place of the one beside it.
type Draft struct {
	Dir    string
	target string
	old    []string // what the last save wrote there
}

func sibling(dir, suffix string) string {
	return filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+"."+suffix)
}

// resolve follows links, so that it is the folder that is replaced and not a link to it.
func resolve(dir string) string {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		return target
	}
	return dir
}

// Last is where the last whole save lies. That is dir, unless the system cannot
// exchange two folders and a process died between the two renames.
func Last(dir string) string {
	previous := sibling(resolve(dir), "previous")
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(previous); err == nil {
			return previous
		}
	}
	return dir
}

// Same reports whether two paths lead to one folder.
func Same(a, b string) bool { return resolve(a) == resolve(b) }

// Begin refuses a folder that is neither new, nor empty, nor an earlier save. It clears away
// what a killed process left, so only one process may save to a folder at a time.
func Begin(dir string) (*Draft, error) {
	if Same(dir, ".") {
		return nil, fmt.Errorf("%q is the working directory, and a save replaces its folder: name another", dir)
	}
	d := &Draft{target: resolve(dir)}
	if last := Last(d.target); last != d.target {
		if err := os.Rename(last, d.target); err != nil {
			return nil, err
		}
	}
	entries, err := os.ReadDir(d.target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(entries) > 0 {
		text, err := textfile.Read(filepath.Join(d.target, manifestName), 32<<20)
		if err != nil || json.Unmarshal([]byte(text), &d.old) != nil {
			return nil, fmt.Errorf("%s holds %s, and is not a folder that weft saved: name a new or empty one", dir, entries[0].Name())
		}
	}
	d.Dir = sibling(d.target, "partial")
	// Linux compares the mounts before it looks for the file, so this moves nothing.
	if errors.Is(os.Rename(sibling(d.target, "absent"), filepath.Join(d.target, "absent")), syscall.EXDEV) {
		return nil, fmt.Errorf("%s is a mount point, and a save replaces its folder: name a folder inside it", dir)
	}
	return d, cmp.Or(os.RemoveAll(sibling(d.target, "previous")), d.Discard(), os.MkdirAll(d.Dir, 0o777))
}

// Discard removes the draft, or after Commit the save that it replaced.
func (d *Draft) Discard() error { return os.RemoveAll(d.Dir) }

// Commit puts the draft in its place, once it is on the disk. Files that no save wrote stay.
func (d *Draft) Commit() error {
	written, err := files(d.Dir)
	if err != nil {
		return err
	}
	written = append(written, manifestName)
	manifest, _ := json.Marshal(written)
	if err := os.WriteFile(filepath.Join(d.Dir, manifestName), manifest, 0o666); err != nil {
		return err
	}
	if err := syncAll(d.Dir); err != nil {
		return err
	}
	if info, absent := os.Stat(d.target); absent != nil {
		err = os.Rename(d.Dir, d.target)
	} else if err = cmp.Or(d.keepOthers(written), os.Chmod(d.Dir, info.Mode())); err == nil {
		err = d.replace()
	}
	if err == nil {
		syncFolder(filepath.Dir(d.target))
	}
	return err
}

func (d *Draft) replace() error {
	if exchange(d.Dir, d.target) == nil {
		return nil
	}
	previous := sibling(d.target, "previous")
	if err := os.Rename(d.target, previous); err != nil {
		return fmt.Errorf("%w: if it is a mount point, name a folder inside it", err)
	}
	if err := os.Rename(d.Dir, d.target); err != nil {
		return errors.Join(err, os.Rename(previous, d.target))
	}
	return os.Rename(previous, d.Dir)
}

// keepOthers links rather than copies, so that a log that is open goes on growing.
func (d *Draft) keepOthers(written []string) error {
	present, err := files(d.target)
	if err != nil {
		return err
	}
	for _, name := range present {
		if slices.Contains(d.old, name) || slices.Contains(written, name) {
			continue
		}
		from, to := filepath.Join(d.target, name), filepath.Join(d.Dir, name)
		if os.MkdirAll(filepath.Dir(to), 0o777) != nil || os.Link(from, to) != nil {
			if err := copyFile(from, to); err != nil {
				return err
			}
		}
	}
	return nil
}

func files(dir string) (names []string, _ error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

func syncAll(dir string) error {
	return filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if e.IsDir() {
			syncFolder(path)
			return nil
		}
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}

// syncFolder reports nothing, since many file systems cannot do it.
func syncFolder(dir string) {
	if file, err := os.Open(dir); err == nil {
		_, _ = file.Sync(), file.Close()
	}
}
