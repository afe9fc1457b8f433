//go:build !amd64 || purego || race

package handover

// The race detector must see the writes, and cannot in assembly.
const available = false

func throughCaches(dst, src []byte) { copy(dst, src) }

func pastCaches(dst, src []byte) { copy(dst, src) }
