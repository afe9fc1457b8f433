//go:build linux && !static

package cuda

import (
	"fmt"
	"os"
)

// KernelsVariable has a Hopper card run the kernels that all others do, if it is "portable".
const KernelsVariable = "WEFT_GPU_KERNELS"

// hopperSharedBytes is the most shared memory that such a card gives a block, less room to align it.
const hopperSharedBytes = 226 << 10

func forcedPortable() (bool, error) {
	switch value := os.Getenv(KernelsVariable); value {
	case "", "auto", "portable":
		return value == "portable", nil
	default:
		return false, fmt.Errorf("%s is %.40q: use auto or portable", KernelsVariable, value)
	}
}

// hopper reports whether to use the kernels that only sm_90 can run.
func (d *gpu) hopper() bool { return d.card.Architecture() == 90 && !d.portable }
