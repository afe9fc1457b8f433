package process

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhichLauncherTheEnvironmentNames(t *testing.T) {
	const step = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=2 "
	for environment, want := range map[string]*Job{
		"": nil,
		"OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=8": {Rank: 3, Size: 8, Launcher: OpenMPI},
		"PMI_RANK=0 PMI_SIZE=4":                         {Size: 4, Launcher: PMI},
		step:                                            {Rank: 1, Size: 2, Launcher: Slurm},
		step + "PMI_RANK=5 PMI_SIZE=16":                 {Rank: 5, Size: 16, Launcher: PMI},
		step + "WEFT_MPI=none":                          nil,
		step + "WEFT_MPI_TAKEN=1":                       nil,
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1":         nil,
		"PMI_RANK=0 PMI_SIZE=1":                         {Size: 1, Launcher: PMI},
		"SLURM_PROCID=0 SLURM_NTASKS=8":                 nil, // a batch script
	} {
		job, err := underMPI(lookUpIn(environment))
		require.NoError(t, err, environment)
		require.Equal(t, want, job, environment)
	}
	for _, environment := range []string{"PMI_SIZE=4", "PMI_RANK=4 PMI_SIZE=4", "PMI_RANK=-1 PMI_SIZE=4", "PMI_RANK=0 PMI_SIZE=many"} {
		_, err := underMPI(lookUpIn(environment))
		require.ErrorContains(t, err, "set WEFT_MPI=none", environment)
	}
}

func lookUpIn(environment string) func(string) string {
	return func(name string) string {
		_, rest, _ := strings.Cut(" "+environment, " "+name+"=")
		value, _, _ := strings.Cut(rest, " ")
		return value
	}
}
