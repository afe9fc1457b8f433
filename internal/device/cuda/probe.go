//go:build linux && !static

package cuda

import (
	"fmt"

	"github.com/weft/weft/internal/device/cuda/cublaslt"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/nvrtc"
)

// Probe looks for the driver, the cards and the libraries.
func Probe() Report {
	var r Report
	newest := 13
	if d, err := driver.Load(); err != nil {
		r.Driver.Err = err
	} else {
		newest = d.Major
		r.Driver = Library{Path: d.Path, Version: fmt.Sprintf("%d.%d", d.Major, d.Minor)}
		for _, c := range d.Cards {
			r.Cards = append(r.Cards, Card{c.Name, c.Major, c.Minor, c.MemoryBytes, c.Multiprocessors})
		}
	}
	if compiler, err := nvrtc.Load(newest); err != nil {
		r.NVRTC.Err = err
	} else {
		r.NVRTC = Library{Path: compiler.Path, Version: compiler.Version}
	}
	if blas, err := cublaslt.Load(newest); err != nil {
		r.CuBLASLt.Err = err
	} else {
		r.CuBLASLt = Library{Path: blas.Path, Version: blas.Version}
	}
	return r
}
