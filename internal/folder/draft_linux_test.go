package folder

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A container's output is often such a folder, and a run must not learn so at its first save.
func TestAMountPointIsRefusedAtOnce(t *testing.T) {
	dir := t.TempDir()
	if err := unix.Mount(t.TempDir(), dir, "", unix.MS_BIND, ""); err != nil {
		t.Skipf("needs the right to mount: %v", err)
	}
	defer func() { require.NoError(t, unix.Unmount(dir, 0)) }()
	_, err := Begin(dir)
	require.ErrorContains(t, err, "is a mount point")
	inside, err := Begin(filepath.Join(dir, "tuned"))
	require.NoError(t, err)
	require.NoError(t, inside.Commit())
}
