package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
	"github.com/weft/weft/plan"
)

type planFlags struct {
	sharedFlags
	workloadFlags
	profile, collective, bytes, axis  string
	trace, plot, output, name, memory string
	devices, microBatch, loraRank     int
	list, calibrate, train            bool
}

func planCommand() *cobra.Command {
	var f planFlags
	c := &cobra.Command{
		Use:   "plan [MODEL]",
		Short: "Predict whether a model fits, how fast it runs, and on which mesh",
		Long:  "Predict a model's memory and speed on a device profile. Only its config.json is read.",
		Example: "  weft plan MODEL --profile H100 --mesh 8 --prompt-tokens 2048\n" +
			"  weft plan MODEL --profile H100 --devices 16 --plot meshes.svg\n" +
			"  weft plan --profile H100 --mesh 8 --collective allreduce --bytes 16MiB\n" +
			"  weft plan --calibrate --device cuda --output mine.json\n" +
			"  weft plan --list",
		RunE: f.run,
	}
	f.sharedFlags.register(c)
	f.workloadFlags.register(c)
	f.quant.register(c)
	flags := c.Flags()
	flags.Lookup("device").Usage = "what --calibrate measures: cpu or cuda"
	flags.StringVar(&f.profile, "profile", "", "a built-in profile's name, or a JSON file")
	flags.IntVar(&f.devices, "devices", 0, "rank the meshes of this many devices and the usual smaller ones, and recommend one")
	flags.StringVar(&f.trace, "trace", "", "write a timeline for Perfetto to this `FILE`")
	flags.StringVar(&f.plot, "plot", "", "draw speed and memory against the number of devices in this `FILE`, as SVG")
	flags.StringVar(&f.collective, "collective", "", "price one call: allreduce, allgather, reducescatter or alltoall")
	flags.StringVar(&f.bytes, "bytes", "", "one rank's input to --collective, such as 16MiB")
	flags.StringVar(&f.axis, "axis", "all", "what --collective runs along: 0 to 3, or all")
	flags.BoolVar(&f.train, "train", false, "say whether weft train fits, on --batch rows of --prompt-tokens")
	flags.IntVar(&f.microBatch, "micro-batch", 0, "for --train, as in weft train")
	flags.IntVar(&f.loraRank, "lora-rank", 0, "for --train, as in weft train")
	flags.BoolVar(&f.list, "list", false, "list the built-in profiles")
	flags.BoolVar(&f.calibrate, "calibrate", false, "measure this machine, and write its profile")
	flags.StringVarP(&f.output, "output", "o", "", "the `FILE` that --calibrate writes (default: standard output)")
	flags.StringVar(&f.name, "name", "", "the name that --calibrate gives the profile")
	flags.StringVar(&f.memory, "memory", "", "one device's memory for --calibrate, such as 16GiB (default: found on Linux)")
	return c
}

// The things that plan does, as its messages name them.
const listing, calibrating, pricing, fitting, predicting = "--list", "--calibrate", "--collective", "--train", "a model's plan"

// modeFlags is what each takes besides the shared flags.
var modeFlags = map[string][]string{
	listing:     {"list"},
	calibrating: {"calibrate", "output", "name", "memory"},
	pricing:     {"collective", "profile", "bytes", "axis"},
	fitting:     {"train", "profile", "batch", "prompt-tokens", "micro-batch", "lora-rank", "quant-weights", "quant-vocabulary"},
	predicting: {
		"profile", "batch", "prompt-tokens", "max-tokens", "devices", "trace", "plot", "quant-weights", "quant-activations", "quant-vocabulary",
	},
}

// refuseOthers keeps a flag or an argument of another mode from being silently ignored.
func refuseOthers(c *cobra.Command, args []string, mode string) error {
	if mode != predicting && mode != fitting && len(args) > 0 {
		return fmt.Errorf("%s takes no model or other argument, but got %q: see weft plan --help", mode, args[0])
	}
	for _, other := range slices.Sorted(maps.Keys(modeFlags)) {
		for _, name := range modeFlags[other] {
			if c.Flags().Changed(name) && !slices.Contains(modeFlags[mode], name) {
				return fmt.Errorf("--%s does not apply to %s", name, mode)
			}
		}
	}
	return nil
}

func (f *planFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	mode, action := predicting, func() error { return f.predict(c, args[0], opt) }
	switch {
	case err != nil:
		return err
	case f.list:
		mode, action = listing, func() error { return f.listProfiles(c) }
	case f.calibrate:
		mode, action = calibrating, func() error { return f.measure(c, opt) }
	case f.collective != "":
		mode, action = pricing, func() error { return f.priceCollective(c, opt) }
	case len(args) != 1:
		return fmt.Errorf("plan takes one model, a folder or a Hugging Face name, but got %d arguments; or use --list, --collective or --calibrate", len(args))
	case f.train:
		mode, action = fitting, func() error { return f.predictTraining(c, args[0], opt) }
	}
	if err := refuseOthers(c, args, mode); err != nil {
		return err
	}
	return action()
}

func (f *planFlags) loadProfile() (*plan.Profile, error) {
	if f.profile == "" {
		return nil, errors.New("--profile is needed: weft plan --list names them, and weft plan --calibrate makes one of this machine")
	}
	return plan.LoadProfile(f.profile)
}

func (f *planFlags) listProfiles(c *cobra.Command) error {
	if f.json {
		return printJSON(c, plan.Profiles())
	}
	return printProfiles(c.OutOrStdout(), plan.Profiles())
}

func (f *planFlags) measure(c *cobra.Command, opt models.Options) error {
	memory, err := parseBytes("--memory", cmp.Or(f.memory, "0"))
	if err != nil {
		return err
	}
	// A mistyped folder should not cost the minute of measuring.
	if _, err := os.Stat(filepath.Dir(f.output)); err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	p, err := plan.Calibrate(c.Context(), plan.CalibrateOptions{Mesh: opt.Mesh, Name: f.name, MemoryBytes: memory})
	if err != nil {
		return err
	}
	write := func(w io.Writer) error {
		e := json.NewEncoder(w)
		e.SetIndent("", "  ")
		return e.Encode(p)
	}
	if f.output == "" {
		return write(c.OutOrStdout())
	}
	return save("--output", f.output, write)
}

func (f *planFlags) priceCollective(c *cobra.Command, opt models.Options) error {
	profile, err := f.loadProfile()
	if err != nil {
		return err
	}
	axis, ok := map[string]mesh.Axis{"0": mesh.Axis0, "1": mesh.Axis1, "2": mesh.Axis2, "3": mesh.Axis3, "all": mesh.All}[f.axis]
	if !ok {
		return fmt.Errorf("--axis %q: use 0 to 3, or all", f.axis)
	}
	call := plan.CollectiveOptions{
		Profile: profile, Mesh: opt.Mesh.Shape, Axis: axis, Op: plan.CollectiveOp(f.collective),
		Type: cmp.Or(opt.Precision.Activations, dtype.F32), Wire: opt.Collectives.Wire,
	}
	if f.bytes == "" {
		return errors.New("--collective needs --bytes, the size of one rank's input")
	}
	if call.Bytes, err = parseBytes("--bytes", f.bytes); err != nil {
		return err
	}
	seconds, err := plan.Collective(call)
	if err != nil {
		return err
	}
	if f.json {
		return printJSON(c, collectiveResult{seconds})
	}
	_, err = fmt.Fprintf(c.OutOrStdout(), "%.2f µs\n", seconds*1e6)
	return err
}

func (f *planFlags) predict(c *cobra.Command, model string, shared models.Options) error {
	profile, err := f.loadProfile()
	if err = cmp.Or(err, f.check(c)); err != nil {
		return err
	}
	opt := plan.Options{
		Profile: profile, Mesh: shared.Mesh.Shape, Precision: shared.Precision, Collectives: shared.Collectives,
		Batch: f.batch, PromptTokens: f.promptTokens,
	}
	if c.Flags().Changed("max-tokens") { // which an encoder refuses
		opt.MaxTokens = f.maxTokens
	}
	var report *plan.Report
	var compared *plan.Comparison
	if c.Flags().Changed("devices") {
		if f.mesh != "" {
			return errors.New("--mesh does not apply to --devices, which tries every mesh")
		}
		if err := atLeastOne(c, "devices"); err != nil {
			return err
		}
		if compared, err = plan.Compare(c.Context(), model, f.devices, opt); err != nil {
			return err
		}
		report = cmp.Or(compared.Recommended, compared.Meshes[0])
	} else if report, err = plan.Model(c.Context(), model, opt); err != nil {
		return err
	}

	plot := func(w io.Writer) error {
		if compared != nil {
			return compared.WritePlot(w)
		}
		upTo, err := plan.Compare(c.Context(), model, report.Devices(), opt)
		if err != nil {
			return err
		}
		return upTo.WritePlot(w)
	}
	if err := cmp.Or(save("--trace", f.trace, report.WriteTrace), save("--plot", f.plot, plot)); err != nil {
		return err
	}
	if f.json {
		return printJSON(c, planJSON(report, compared))
	}
	return f.printPlan(c.OutOrStdout(), report, compared)
}
