package main

import (
	"fmt"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/device/cpu/simd"
	"github.com/weft/weft/internal/device/cuda"
	"github.com/weft/weft/internal/mpi"
	"github.com/weft/weft/internal/nccl"
)

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say which instruction sets, GPUs and libraries were found, and how to get the rest",
		Args:  cobra.NoArgs,
		RunE:  doctor,
	}
}

func doctor(c *cobra.Command, _ []string) error {
	w := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "system\t%s/%s, %s\n", runtime.GOOS, runtime.GOARCH, runtime.Version())
	fmt.Fprintf(w, "CPU\t%d cores usable\n", runtime.GOMAXPROCS(0))
	if err := simd.Err(); err != nil {
		fmt.Fprintf(w, "CPU kernels\tunusable: %v\n", err)
	} else {
		fmt.Fprintf(w, "CPU kernels\t%s (available: %s)\n", simd.Name(), strings.Join(simd.Available(), ", "))
	}

	report := cuda.Probe()
	library := func(name string, l cuda.Library) {
		if l.Err != nil {
			fmt.Fprintf(w, "%s\tmissing: %v\n", name, l.Err)
		} else {
			fmt.Fprintf(w, "%s\t%s (%s)\n", name, l.Version, l.Path)
		}
	}
	library("CUDA driver", report.Driver)
	for i, card := range report.Cards {
		fmt.Fprintf(w, "GPU %d\t%s, sm_%d%d, %d multiprocessors, %.1f GiB\n",
			i, card.Name, card.Major, card.Minor, card.Multiprocessors, float64(card.MemoryBytes)/(1<<30))
	}
	library("NVRTC", report.NVRTC)
	library("cuBLASLt", report.CuBLASLt)
	var found cuda.Library
	found.Path, found.Version, found.Err = mpi.Probe()
	library("MPI", found)
	found.Path, found.Version, found.Err = nccl.Probe()
	library("NCCL", found)
	return w.Flush()
}
