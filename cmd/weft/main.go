// Command weft runs, times and checks tensor-parallel models.
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/hub"
	"github.com/weft/weft/internal/process"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills at once
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

var readBuildInfo = debug.ReadBuildInfo

func rootCommand() *cobra.Command {
	build, _ := readBuildInfo() // which every module's build has
	root := &cobra.Command{
		Use:           "weft",
		Short:         "Tensor-parallel models on CPU cores and NVIDIA GPUs",
		Version:       cmp.Or(build.Main.Version, "(devel)"),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(runCommand(), chatCommand(), serveCommand(), embedCommand(), scoreCommand(), trainCommand(), quantizeCommand(), benchCommand(), planCommand(), launchCommand(), doctorCommand())
	root.InitDefaultVersionFlag()
	return root
}

// execute runs a command line, and returns the exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// A wait can last minutes, so it is said away from a terminal too.
	ctx = hub.OnWait(ctx, func(w hub.Wait) { say(stderr, w) })
	if err := root.ExecuteContext(ctx); err != nil {
		if failure, ok := errors.AsType[*process.Failure](err); ok {
			say(stderr, failure)
			return failure.Status
		}
		say(stderr, cmp.Or(context.Cause(ctx), err))
		return 1
	}
	return 0
}
