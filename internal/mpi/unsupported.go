//go:build !linux || static

package mpi

import "errors"

// ErrUnsupported is why this build finds nothing.
var ErrUnsupported = errors.New("this build has no MPI support: it needs Linux, and a build without the tag static")

// Probe fails: this build cannot load a library.
func Probe() (path, version string, err error) { return "", "", ErrUnsupported }
