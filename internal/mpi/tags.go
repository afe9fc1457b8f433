//go:build linux && !static

package mpi

// The tags of a room, counted from its first.
const (
	letterTag = iota
	annexTag
	parcelTag
	greetingTag // and one more for each further axis
	roomTags    = 8
	// Tags come round after so many rooms, well within what Open MPI and MPICH allow.
	maxRooms = 1 << 14
)

// axes is how many have a greeting tag.
const axes = roomTags - greetingTag
