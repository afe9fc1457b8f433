//go:build !linux || static

package nccl

import "errors"

// Probe fails: this build cannot load a library.
func Probe() (path, version string, err error) {
	return "", "", errors.New("this build has no NCCL support: it needs Linux, and a build without the tag static")
}
