//go:build !purego && !race

package handover

const available = true

// Both take whole lines of dst, at least one, and end with a fence.

//go:noescape
func throughCaches(dst, src []byte)

//go:noescape
func pastCaches(dst, src []byte)
