package folder

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func drafted(t *testing.T, dir, text string) *Draft {
	d, err := Begin(dir)
	require.NoError(t, err)
	require.NoError(t, Write(filepath.Join(d.Dir, "state", text), []byte(text)))
	return d
}

func requireSave(t *testing.T, dir, text string) {
	t.Helper()
	names, err := files(dir)
	require.NoError(t, err)
	require.Equal(t, []string{manifestName, "state/" + text}, names)
}

// A process that is killed calls nothing more, so each draft here is abandoned.
func TestAKillAtAnyStageLeavesAWholeSave(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "out")
	require.NoError(t, drafted(t, dir, "1").Commit())
	drafted(t, dir, "2")
	requireSave(t, Last(dir), "1")

	require.NoError(t, drafted(t, dir, "3").Commit())
	requireSave(t, Last(dir), "3")

	drafted(t, dir, "4")
	require.NoError(t, os.Rename(dir, sibling(dir, "previous"))) // the first of two renames
	requireSave(t, Last(dir), "3")
	d := drafted(t, dir, "5")
	requireSave(t, dir, "3")

	require.NoError(t, d.Commit())
	require.NoError(t, d.Discard())
	requireSave(t, dir, "5")
	left, _ := os.ReadDir(root)
	require.Len(t, left, 1)
}

func TestALinkStillLeadsToTheSave(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	if os.Symlink(dir, link) != nil {
		t.Skip("the system makes no links")
	}
	require.NoError(t, drafted(t, link, "1").Commit())
	requireSave(t, dir, "1")
	require.True(t, Same(dir, link))
}
