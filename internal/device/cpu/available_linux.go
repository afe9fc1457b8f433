package cpu

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// available is the memory that the process could yet take, without swapping or reaching a limit.
func available() int {
	bytes := availableIn(os.DirFS("/"))
	for bytes > 0 && withRoom(bytes, func() {}) != nil {
		bytes /= 2
	}
	return bytes
}

// A cgroupFiles names what one version of cgroups calls things.
type cgroupFiles struct{ mount, limit, usage, statPrefix string }

// availableIn is the least of what the host and each cgroup above the process have left.
func availableIn(root fs.FS) int {
	words := func(name string) []string {
		text, _ := fs.ReadFile(root, name) // a file that is missing sets no limit
		return strings.Fields(string(text))
	}
	// number is the word after a key, or with none the first.
	number := func(name, key string, otherwise int) int {
		all := words(name)
		if at := slices.Index(all, key); (at >= 0 || key == "") && at+1 < len(all) {
			if n, err := strconv.Atoi(all[at+1]); err == nil {
				return n
			}
		}
		return otherwise
	}
	bytes := number("proc/meminfo", "MemAvailable:", unknownBytes>>10) << 10
	for _, line := range words("proc/self/cgroup") {
		fields, files := strings.SplitN(line, ":", 3), cgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", ""}
		if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), "memory") {
			files = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}
		} else if len(fields) < 3 || fields[1] != "" {
			continue
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			dir := path.Join(files.mount, group) + "/"
			// The kernel drops cached files, such as a checkpoint that was just read, before it refuses.
			cached := number(dir+"memory.stat", files.statPrefix+"active_file", 0) + number(dir+"memory.stat", files.statPrefix+"inactive_file", 0)
			if bytes = min(bytes, number(dir+files.limit, "", math.MaxInt)-max(number(dir+files.usage, "", 0)-cached, 0)); group == "/" {
				break
			}
		}
	}
	return max(bytes, 0)
}
