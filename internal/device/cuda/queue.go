//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/driver"
)

var _ device.Queue = (*gpu)(nil)

// Stream implements [device.Queue].
func (d *gpu) Stream() uintptr { return d.stream.Handle }

// Aside implements [device.Queue].
func (d *gpu) Aside(f func() error) error { return d.card.context.Do(f) }

// Pin implements [device.Queue].
func (d *gpu) Pin() (*device.Flags, func() error, error) {
	flags, err := driver.AllocHost[device.Flags]()
	return flags, func() error { return d.system.gated(func() error { return driver.FreeHost(flags) }) }, err
}
