package main

import (
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/weft/weft/internal/speed"
	"github.com/weft/weft/internal/traffic"
	"github.com/weft/weft/plan"
	"github.com/weft/weft/train"
)

func flagsOf(c *cobra.Command) []string {
	lines := []string{c.CommandPath()}
	c.Flags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s --%s %s %s", c.CommandPath(), f.Name, f.Value.Type(), f.Shorthand)))
	})
	for _, sub := range c.Commands() {
		lines = append(lines, flagsOf(sub)...)
	}
	return lines
}

// keysOf lists the JSON keys of a type, down to where it holds itself.
func keysOf(path string, t reflect.Type, within ...reflect.Type) (lines []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || slices.Contains(within, t) {
		return []string{path + " " + t.Kind().String()}
	}
	for f := range t.Fields() {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); f.Anonymous && key == "" {
			lines = append(lines, keysOf(path, f.Type, append(within, t)...)...)
		} else if f.IsExported() {
			lines = append(lines, keysOf(path+"."+key, f.Type, append(within, t)...)...)
		}
	}
	return lines
}

// Scripts rely on every line of the record, so lines are only ever added to it.
func TestCommandsFlagsAndKeysAreAsRecorded(t *testing.T) {
	have := slices.Concat(flagsOf(rootCommand()),
		keysOf("json run", reflect.TypeFor[runResult]()), keysOf("json bench-generate", reflect.TypeFor[speed.Rates]()),
		keysOf("json bench", reflect.TypeFor[operationResult]()), keysOf("json plan", reflect.TypeFor[planResult]()),
		keysOf("json plan-collective", reflect.TypeFor[collectiveResult]()), keysOf("json profile", reflect.TypeFor[plan.Profile]()),
		keysOf("json chat", reflect.TypeFor[chatResult]()), keysOf("json embed", reflect.TypeFor[embedResult]()), keysOf("json score", reflect.TypeFor[scoreResult]()),
		keysOf("json plan-train", reflect.TypeFor[trainingPlan]()), keysOf("json train", reflect.TypeFor[train.Step]()), keysOf("json serve", reflect.TypeFor[serveResult]()), keysOf("json bench-serve", reflect.TypeFor[traffic.Report]()))
	recorded := strings.Split(strings.TrimSpace(strings.ReplaceAll(readFile(t, "../../api/command.txt"), "\r", "")), "\n")
	for _, line := range recorded {
		assert.True(t, slices.Contains(have, line), "a promise is broken: %s", line)
	}
	for _, line := range have {
		assert.True(t, slices.Contains(recorded, line), "add to api/command.txt: %s", line)
	}
}

func TestVersion(t *testing.T) {
	defer func() { readBuildInfo = debug.ReadBuildInfo }()
	for version, want := range map[string]string{"v1.2.3": "weft version v1.2.3\n", "": "weft version (devel)\n"} {
		readBuildInfo = func() (*debug.BuildInfo, bool) { return &debug.BuildInfo{Main: debug.Module{Version: version}}, true }
		assert.Equal(t, want, succeeds(t, "--version"))
	}
}
