package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

var errRuns = errors.New("--runs must be from 1 to 2^24")

func benchCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "bench",
		Short: "Time a collective, a norm, a model or a server",
		// After a misspelt name, the name is the fault and not the flags that follow it.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(c *cobra.Command, args []string) error {
			var names []string
			for _, benchmark := range c.Commands() {
				names = append(names, benchmark.Name())
			}
			if len(args) == 0 {
				return fmt.Errorf("bench needs one of %s", strings.Join(names, ", "))
			}
			return fmt.Errorf("unknown benchmark %q: use one of %s", args[0], strings.Join(names, ", "))
		},
	}
	c.AddCommand(benchGenerateCommand(), benchServeCommand(), benchNormCommand(false), benchNormCommand(true))
	for _, op := range collectiveBenchmarks {
		c.AddCommand(op.command())
	}
	return c
}
