// Package textfile reads the text files that people edit: those of a model
// folder, and planner profiles. Its errors say what to mend, and where.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// LFSPointer starts what a clone without Git LFS has in place of a large file.
const LFSPointer = "version https://git-lfs."

// Read returns the text of a file of at most limit bytes, less any byte
// order mark.
func Read(path string, limit int64) (string, error) {
	// Checked before opening, which would block on a named pipe.
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() > limit {
		return "", fmt.Errorf("%s has %d bytes and the limit is %d; check that it is the right file", path, info.Size(), limit)
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var b strings.Builder
	b.Grow(int(info.Size()))
	_, err = io.Copy(&b, transform.NewReader(io.LimitReader(f, limit), transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)))
	switch text := b.String(); {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return "", fmt.Errorf("%s is not UTF-8 at line %d; save it as UTF-8 or download it again", path, LineAt(text, len(text)))
	case err != nil:
		return "", err
	case strings.HasPrefix(text, LFSPointer):
		return "", fmt.Errorf("%s is a Git LFS pointer; run `git lfs pull` in its folder", path)
	default:
		return text, nil
	}
}

// LineAt is the number of the line that holds a byte.
func LineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(offset, len(text))], "\n")
}
