package main

import (
	"errors"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/process"
)

func launchCommand() *cobra.Command {
	var ranks int
	var bind bool
	c := &cobra.Command{
		Use:                   "launch -n N -- PROGRAM [ARGS...]",
		DisableFlagsInUseLine: true, // those after the program are its own
		Short:                 "Start N processes on this host as one mesh",
		Long: "Start N processes on this host as one mesh. The program needs no change: each mesh that it opens has one rank in each process.\n" +
			"Signals are passed on, standard input goes to rank 0, and the exit status is that of the first rank to fail.",
		RunE: func(c *cobra.Command, args []string) error {
			if len(args) == 0 || !c.Flags().Changed("ranks") {
				return errors.New("launch needs a number of ranks and a program, as in: weft launch -n 2 -- weft run")
			}
			signals := make(chan os.Signal, 16)
			signal.Notify(signals, process.Forwarded...)
			defer signal.Stop(signals)
			return process.Launch(process.Options{
				Ranks: ranks, Command: args, Bind: bind, Signals: signals,
				Stdin: c.InOrStdin(), Stdout: c.OutOrStdout(), Stderr: c.ErrOrStderr(),
			})
		},
	}
	c.Flags().IntVarP(&ranks, "ranks", "n", 0, "the number of processes, from 1 to 64")
	c.Flags().BoolVar(&bind, "bind", true, "give each process its own share of the cores, if there are enough")
	c.Flags().SetInterspersed(false)
	return c
}
