//go:build linux && !static

package mpi

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/process"
)

var (
	openMPIFiles = []string{"libmpi.so.40"}
	mpichFiles   = []string{"libmpich.so.12", "libmpi.so.12"}
)

const remedy = "install the MPI that the launcher belongs to, and add its library's folder to LD_LIBRARY_PATH or set " +
	process.MPIVariable + " to the file"

// candidates lists where the library for a launcher may be, best first.
func candidates(launcher process.Launcher) (paths []string) {
	if named := os.Getenv(process.MPIVariable); named != "" && named != "none" {
		return []string{named}
	}
	files := slices.Concat(openMPIFiles, mpichFiles)
	switch launcher {
	case process.OpenMPI:
		files = openMPIFiles
	case process.PMI:
		files = slices.Concat(mpichFiles, openMPIFiles) // which may have been built for Slurm's PMI
	}
	if prefix := launcherPrefix(); prefix != "" {
		if launcher == process.PMI {
			files = mpichFiles
		}
		for _, file := range files {
			found, _ := filepath.Glob(filepath.Join(prefix, "lib*", file))
			paths = append(paths, found...)
		}
	}
	return append(paths, files...)
}

// daemons are the programs that start ranks on a host.
var daemons = []string{"orterun", "orted", "prte", "prterun", "prted", "hydra_pmi_proxy"}

// launcherPrefix is where the MPI that started this process is installed, if one
// did. Two versions of a library have the same file name, and do not mix.
func launcherPrefix() string {
	for pid := os.Getppid(); pid > 1; {
		if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); slices.Contains(daemons, filepath.Base(program)) {
			return filepath.Dir(filepath.Dir(program))
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, parent, _ := strings.Cut(string(status), "\nPPid:")
		if _, err := fmt.Sscan(parent, &pid); err != nil {
			break
		}
	}
	return ""
}

// Probe looks for a library, and starts nothing.
func Probe() (path, version string, err error) {
	launcher := process.Slurm // which takes either family
	if job, _ := process.Current(); job != nil {
		launcher = job.Launcher
	}
	l, err := load(candidates(launcher))
	if err != nil {
		return "", "", err
	}
	return l.path, l.version, nil
}
