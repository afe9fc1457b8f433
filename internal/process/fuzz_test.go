package process

import (
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzLaunchers reads its input as an environment, a variable to a line.
func FuzzLaunchers(f *testing.F) {
	f.Add("OMPI_COMM_WORLD_RANK=1\nOMPI_COMM_WORLD_SIZE=2\nSLURM_PROCID=0\nSLURM_STEP_NUM_TASKS=1")
	f.Add("PMI_RANK=4\nPMI_SIZE=4\nWEFT_MPI=")
	f.Add("SLURM_PROCID=+03\nSLURM_STEP_NUM_TASKS=9\nWEFT_MPI_TAKEN=")
	f.Add("PMI_RANK=0\nPMI_SIZE=1\nWEFT_MPI=none")
	f.Fuzz(func(t *testing.T, text string) {
		env := map[string]string{}
		for line := range strings.SplitSeq(text, "\n") {
			name, value, _ := strings.Cut(line, "=")
			env[name] = value
		}
		job, err := underMPI(func(name string) string { return env[name] })

		launcher, rankText, sizeText := OpenMPI, env["OMPI_COMM_WORLD_RANK"], env["OMPI_COMM_WORLD_SIZE"]
		if sizeText == "" {
			launcher, rankText, sizeText = PMI, env["PMI_RANK"], env["PMI_SIZE"]
		}
		if sizeText == "" {
			launcher, rankText, sizeText = Slurm, env["SLURM_PROCID"], env["SLURM_STEP_NUM_TASKS"]
		}
		rank, isRank := new(big.Int).SetString(rankText, 10)
		size, isSize := new(big.Int).SetString(sizeText, 10)
		switch {
		case sizeText == "" || env["WEFT_MPI"] == "none" || env["WEFT_MPI_TAKEN"] != "":
			require.NoError(t, err)
			require.Nil(t, job)
		case isRank && isSize && size.IsInt64() && rank.Sign() >= 0 && rank.Cmp(size) < 0:
			require.NoError(t, err)
			require.Equal(t, &Job{Rank: int(rank.Int64()), Size: int(size.Int64()), Launcher: launcher}, job)
		default:
			require.ErrorContains(t, err, "WEFT_MPI=none")
		}
	})
}
