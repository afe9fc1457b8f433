package cpu_test

import (
	"fmt"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cpu"
	"github.com/weft/weft/internal/device/cpu/simd"
	"github.com/weft/weft/internal/device/devicetest"
)

func TestConformance(t *testing.T) {
	// The suite makes much garbage and keeps little. At the default pace, collecting
	// that and faulting its pages in again takes a quarter of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	before := simd.Name()
	t.Cleanup(func() { require.NoError(t, simd.Use(before)) })
	for _, set := range simd.Available() {
		require.NoError(t, simd.Use(set))
		for _, threads := range []int{1, 3} {
			if threads == 1 && set != before {
				continue // how work is shared out does not depend on the set
			}
			t.Run(fmt.Sprintf("%s,threads=%d", set, threads), func(t *testing.T) {
				devicetest.RunCPU(t, func(config device.Config) (device.Backend, error) {
					config.Threads = threads
					return cpu.Open(config)
				})
			})
		}
	}
}
