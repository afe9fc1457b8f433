//go:build linux && !static

package cuda

import (
	"github.com/weft/weft/internal/device"
)

var _ device.Queue = (*gpu)(nil)

// Stream implements [device.Queue].
func (d *gpu) Stream() uintptr { return d.stream.Handle }

// Aside implements [device.Queue].
func (d *gpu) Aside(f func() error) error { return d.card.context.Do(f) }
