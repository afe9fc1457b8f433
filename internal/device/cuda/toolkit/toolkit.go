//go:build linux && !static

// Package toolkit finds the libraries of the CUDA toolkit.
package toolkit

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/weft/weft/internal/dl"
)

// Remedy says how to get one of the libraries.
const Remedy = "install the CUDA toolkit 12 or 13, no newer than the driver, " +
	"and set CUDA_HOME to it or add the library's folder to LD_LIBRARY_PATH"

// Open returns the latest version of a library, up to the newest that the driver can run.
func Open(name string, newest int) (*dl.Library, error) {
	var paths []string
	for major := min(newest, 13); major >= 12; major-- {
		file := fmt.Sprintf("%s.so.%d", name, major)
		paths = append(paths, file)
		for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda"} {
			for _, folder := range []string{"lib64", "lib"} {
				path := filepath.Join(root, folder, file)
				if _, err := os.Stat(path); root != "" && err == nil {
					paths = append(paths, path)
				}
			}
		}
	}
	return dl.Open(paths...)
}
