package process

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// A processor is one that a thread can run on, and where it lies.
type processor struct{ socket, core, id int }

func locate(id int) processor {
	number := func(name string) (n int) {
		// Without it, processors are dealt in the order of their numbers.
		text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", id, name))
		_, _ = fmt.Sscan(string(text), &n)
		return n
	}
	return processor{number("physical_package_id"), number("core_id"), id}
}

// deal gives each rank as many processors as any other, keeping together those of
// a socket and of a core. It returns nil if there are too few.
func deal(all []processor, ranks int) (shares []unix.CPUSet) {
	slices.SortFunc(all, func(a, b processor) int { return cmp.Or(a.socket-b.socket, a.core-b.core, a.id-b.id) })
	each := len(all) / ranks
	for rank := 0; rank < ranks && each > 0; rank++ {
		var share unix.CPUSet
		for _, p := range all[rank*len(all)/ranks:][:each] {
			share.Set(p.id)
		}
		shares = append(shares, share)
	}
	return shares
}

// shareOut deals the allowed processors. Under a quota it deals none: each rank
// would take the whole quota for its own.
func shareOut(allowed *unix.CPUSet, ranks int) []unix.CPUSet {
	if runtime.GOMAXPROCS(0) != allowed.Count() {
		return nil
	}
	var all []processor
	for id := 0; len(all) < allowed.Count(); id++ {
		if allowed.IsSet(id) {
			all = append(all, locate(id))
		}
	}
	return deal(all, ranks)
}
