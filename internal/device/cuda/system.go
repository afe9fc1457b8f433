//go:build linux && !static

package cuda

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/weft/weft/internal/device/cuda/cublaslt"
	"github.com/weft/weft/internal/device/cuda/driver"
	"github.com/weft/weft/internal/device/cuda/kernels"
	"github.com/weft/weft/internal/device/cuda/nvrtc"
	"github.com/weft/weft/internal/device/cuda/toolkit"
)

// system is what every mesh of the process shares.
type system struct {
	version  toolkit.Release // of the driver
	nvrtc    *nvrtc.Compiler
	compiler *kernels.Compiler
	blas     *cublaslt.Library
	cards    []card

	// gate is held by any call that may wait for other streams, and while the
	// members of a collective queue it. It is one lock for all cards, since a
	// kernel on one may be waiting for a rank on another.
	gate sync.Mutex
	// spinner is the mesh that last queued a collective. The gate guards it.
	spinner *backend
}

// card is one GPU. The gate guards what is loaded on it.
type card struct {
	driver.Card
	context   driver.Context // zero until a mesh uses the card
	functions map[kernels.Variant]driver.Function
	blas      *cublaslt.Handle
}

var loadSystem = sync.OnceValues(func() (*system, error) {
	d, err := driver.Load()
	if err != nil {
		return nil, err
	}
	compiler, compilerErr := nvrtc.Load(needsOf(d))
	blas, blasErr := cublaslt.Load(needsOf(d))
	if err := errors.Join(compilerErr, blasErr); err != nil {
		return nil, err
	}
	s := &system{version: d.Version, nvrtc: compiler, blas: blas}
	for _, c := range d.Cards {
		s.cards = append(s.cards, card{Card: c, functions: map[kernels.Variant]driver.Function{}})
	}
	folder := ""
	if root, err := os.UserCacheDir(); err == nil {
		folder = filepath.Join(root, "weft", "cuda")
	}
	s.compiler, err = kernels.NewCompiler(compiler, folder)
	return s, err
})

// oldestArchitecture is that of the first cards with bf16.
const oldestArchitecture = 80

func needsOf(d *driver.Driver) toolkit.Needs {
	needs := toolkit.Needs{Driver: d.Version}
	for _, c := range d.Cards {
		if c.Architecture() >= oldestArchitecture {
			needs.Architectures = append(needs.Architectures, c.Architecture())
		}
	}
	return needs
}

// prepare gives a card its context, if kernels can run on it. The gate is held.
func (s *system) prepare(c *card) (err error) {
	lacks := func(library string, version any, path string) error {
		return fmt.Errorf("GPU %d (%s) is sm_%d, which %s %v (%s) does not serve: install the CUDA toolkit %v or later, no newer than the driver's %v, and set CUDA_HOME to it",
			c.Index, c.Name, c.Architecture(), library, version, path, toolkit.Oldest(c.Architecture()), s.version)
	}
	switch {
	case c.Architecture() < oldestArchitecture:
		return fmt.Errorf("GPU %d (%s) has compute capability %d.%d, and 8.0 is needed: choose another with CUDA_VISIBLE_DEVICES, or use the CPU",
			c.Index, c.Name, c.Major, c.Minor)
	case !s.nvrtc.Serves(c.Architecture()):
		return lacks("NVRTC", s.nvrtc.Version, s.nvrtc.Path)
	case !s.blas.Serves(c.Architecture()):
		return lacks("cuBLASLt", s.blas.Version, s.blas.Path)
	case c.context == 0:
		if c.context, err = c.Context(); err != nil {
			return fmt.Errorf("GPU %d: %w", c.Index, err)
		}
	}
	return nil
}

// gated runs a call that may wait for other streams.
func (s *system) gated(call func() error) error {
	s.gate.Lock()
	defer s.gate.Unlock()
	return call()
}

// admit lets a mesh queue a collective, with the gate held. Each mesh sizes its
// lanes as if it had the cards to itself, so two must not spin at once.
func (s *system) admit(b *backend) (err error) {
	if s.spinner != nil && s.spinner != b {
		for i := range s.spinner.cards {
			err = errors.Join(err, s.spinner.cards[i].context.Do(driver.Synchronize))
		}
	}
	s.spinner = b
	return err
}

// function returns a kernel, loaded on the current card c.
func (s *system) function(c *card, v kernels.Variant) (driver.Function, error) {
	cubin, err := s.compiler.Cubin(v, c.Architecture())
	if err != nil {
		return 0, err
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	if f, ok := c.functions[v]; ok {
		return f, nil
	}
	f, err := driver.LoadFunction(cubin, v.Name)
	if err == nil && v.ForHopper() {
		err = f.AllowSharedBytes(hopperSharedBytes)
	} else if bytes := v.GradientSharedBytes(); err == nil && bytes > 48<<10 {
		err = f.AllowSharedBytes(bytes)
	}
	if err != nil {
		return 0, fmt.Errorf("loading %s.cu: %w", v.Name, err)
	}
	c.functions[v] = f
	return f, nil
}
