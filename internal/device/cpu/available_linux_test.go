package cpu

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestAvailableMemoryHeedsEveryCgroupAbove(t *testing.T) {
	const host = "MemTotal: 64 kB\nMemFree: 1 kB\nMemAvailable: 16 kB\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"nothing to read": {nil, unknownBytes},
		"no limit":        {map[string]string{"proc/meminfo": host, "proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"}, 16 << 10},
		"a parent's limit, less what cannot be dropped": {map[string]string{
			"proc/meminfo": host, "proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "9000\n",
			"sys/fs/cgroup/a/memory.max": "8000\n", "sys/fs/cgroup/a/memory.current": "5000\n",
			"sys/fs/cgroup/a/memory.stat": "anon 2000\ninactive_file 1000\nactive_file 2000\n",
		}, 6000},
		"version 1, in a container that sees its own group as the root": {map[string]string{
			"proc/meminfo": host, "proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "1500\n",
			"sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 500\n",
		}, 3000},
		"over the limit": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1", "sys/fs/cgroup/memory.current": "2"}, 0},
	} {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		require.Equal(t, c.want, availableIn(root), name)
	}
}
