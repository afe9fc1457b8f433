//go:build !linux || race

package cpu

// pages come from Go's heap, the only memory that the race detector watches.
type pages struct{}

func (*pages) take(bytes int, _ bool) ([]byte, error) { return make([]byte, bytes), nil }

func (*pages) give([]byte) error { return nil }

func (*pages) close() error { return nil }
