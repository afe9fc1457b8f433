// Package need lets a test say what it requires beyond Go itself.
//
// A test whose requirement is not switched on skips with the reason. Once it
// is switched on the test runs, so a missing model or library is a failure
// and never a silent skip.
package need

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// variable lists what is switched on, separated by commas.
const variable = "WEFT_TEST"

// Enabled reports whether the named requirement is switched on.
func Enabled(name string) bool {
	return slices.Contains(strings.Split(os.Getenv(variable), ","), name)
}

func require(t testing.TB, name, what string) {
	t.Helper()
	if !Enabled(name) {
		t.Skipf("needs %s: set %s=%s", what, variable, name)
	}
}

// Hub skips a test that downloads models from Hugging Face.
func Hub(t testing.TB) { t.Helper(); require(t, "hub", "the Hugging Face hub") }

// GPU skips a test that runs on an NVIDIA card.
func GPU(t testing.TB) { t.Helper(); require(t, "gpu", "an NVIDIA GPU") }

// MPI skips a test that runs across test hosts, under both of Debian's MPIs.
func MPI(t testing.TB) { t.Helper(); require(t, "mpi", "Open MPI, MPICH, iproute2 and root") }

// Slurm skips a test that starts a cluster of its own.
func Slurm(t testing.TB) { t.Helper(); require(t, "slurm", "Slurm, both MPIs, iproute2 and root") }

// Cgroup skips a test that makes a cgroup of its own.
func Cgroup(t testing.TB) { t.Helper(); require(t, "cgroup", "root, and the cgroups' cpu controller") }

// NCCL skips a test that runs through NCCL.
func NCCL(t testing.TB) { t.Helper(); require(t, "nccl", "an NVIDIA GPU, NCCL and Open MPI") }

// Large skips a test that needs some 20 GB of memory.
func Large(t testing.TB) { t.Helper(); require(t, "large", "20 GB of memory") }

// NVRTC skips a test that compiles CUDA kernels, which takes no card.
func NVRTC(t testing.TB) {
	t.Helper()
	if !Enabled("gpu") {
		require(t, "nvrtc", "the NVRTC library")
	}
}

// Spin skips a test that runs the Spin model checker, and gcc on its output.
func Spin(t testing.TB) { t.Helper(); require(t, "spin", "the Spin model checker and gcc") }

// StandIn skips a test that builds the stand-in for the CUDA driver.
func StandIn(t testing.TB) { t.Helper(); require(t, "standin", "gcc, for the stand-in CUDA driver") }

// Binutils skips a test that runs the GNU assembler for arm64.
func Binutils(t testing.TB) { t.Helper(); require(t, "binutils", "binutils-aarch64-linux-gnu") }

// OpenAI skips a test that runs OpenAI's clients against a published model.
func OpenAI(t testing.TB) {
	t.Helper()
	require(t, "openai", "the hub, the Go module proxy, and a python3 with the openai package")
}
