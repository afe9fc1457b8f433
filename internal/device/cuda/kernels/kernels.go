//go:build linux && !static

// Package kernels holds the back end's CUDA source and compiles it.
//
// A .cu file is one kernel of the same name, which takes one struct. Those
// structs are defined here in Go, and declarations.cuh is generated from them.
// A kernel is compiled when it is first needed, for one [Variant] and one card,
// so a run pays only for what it uses, and only once: cubins are kept on disk.
package kernels

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"strings"
	"sync"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/nvrtc"
)

//go:embed *.cu *.cuh
var files embed.FS

// Variant is a kernel, and the values of the macros that it is built with.
type Variant struct {
	Name       string
	Type       dtype.Type // TYPE
	WeightType dtype.Type // WEIGHT_TYPE
	HeadDim    int        // HEAD_DIM
	ValueDim   int        // VALUE_DIM
	Latent     bool       // LATENT
	NonCausal  bool       // NON_CAUSAL
	TilePages  int        // TILE_PAGES: in a tile of keys
	Stages     int        // TILE_STAGES: tiles that shared memory holds

	InputType dtype.Type // INPUT_TYPE
	Bands     int        // ROW_BANDS
	Grouped   bool       // GROUPED: a weight, or a move's destination, has a scale for each group
	Experts   bool       // EXPERTS: a product's rows are choices, each with its expert's weight
	Strided   bool       // STRIDED: the elements of a line are not adjacent

	// The format of a [Stored] weight, for the kernels that must know it.
	ScaleType, ZeroType, SuperType dtype.Type // SCALE_TYPE, ZERO_TYPE, SUPER_TYPE
	Mins                           bool       // MINS
	HalfRuns                       bool       // HALF_RUNS: a load of codes spans two groups

	// A move kernel holds only the paths that its moves take, which keeps it
	// quick to compile and within its registers. None changes a result.
	Sources   uint32 // SOURCES: a bit for each type that is decoded in packs
	Codes     bool   // CODES: a destination in packs is of codes
	Lean      bool   // LEAN: it has only the stages, functions or kind of attention that most models use
	Aligned   bool   // ALIGNED: rows can be moved in vectors
	Wide      bool   // WIDE: rows do not fit in registers, a product has large tiles or many fields, or heads exceed MAX_HEAD_DIM
	Irregular bool   // IRREGULAR: a move without rows has runs, or converts more than whole vectors
	Blocks    bool   // BLOCKS: a move has a codec
	HostHeap  bool   // HOST_HEAP: a collective's heaps are across the bus

	// Source, if set, is a user's own kernel, and only Name goes with it.
	Source string
}

// ForHopper reports whether the kernel runs only on sm_90, whose own instructions it uses.
func (v Variant) ForHopper() bool { return v.Source == "" && strings.HasSuffix(v.Name, "_hopper") }

const variantSource = `#define TYPE %d
#define WEIGHT_TYPE %d
#define HEAD_DIM %d
#define VALUE_DIM %d
#define LATENT %t
#define NON_CAUSAL %t
#define TILE_PAGES %d
#define TILE_STAGES %d
#define INPUT_TYPE %d
#define ROW_BANDS %d
#define GROUPED %t
#define STRIDED %t
#define SOURCES %d
#define CODES %t
#define LEAN %t
#define ALIGNED %t
#define WIDE %t
#define IRREGULAR %t
#define BLOCKS %t
#define HOST_HEAP %t
#define EXPERTS %t
#define SCALE_TYPE %d
#define ZERO_TYPE %d
#define SUPER_TYPE %d
#define MINS %t
#define HALF_RUNS %t
#include "%s.cu"
`

// Compiler makes cubins. It is safe for concurrent use.
type Compiler struct {
	nvrtc   *nvrtc.Compiler
	cache   cache
	headers []nvrtc.File
	cubins  sync.Map // from target to func() ([]byte, error)
}

type target struct {
	Variant
	architecture int
}

// NewCompiler returns a compiler that keeps its cubins in a folder, or nowhere
// if that is "".
func NewCompiler(n *nvrtc.Compiler, folder string) (*Compiler, error) {
	c := &Compiler{nvrtc: n, cache: cache(folder), headers: []nvrtc.File{{Name: "declarations.cuh", Text: declarations()}}}
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		text, err := files.ReadFile(entry.Name())
		if err != nil {
			return nil, err
		}
		c.headers = append(c.headers, nvrtc.File{Name: entry.Name(), Text: string(text)})
	}
	return c, nil
}

// Cubin returns a variant's code for an architecture, such as 90 for sm_90.
// Ranks that ask at once share one compilation.
func (c *Compiler) Cubin(v Variant, architecture int) ([]byte, error) {
	t := target{v, architecture}
	once, _ := c.cubins.LoadOrStore(t, sync.OnceValues(func() ([]byte, error) { return c.build(t) }))
	return once.(func() ([]byte, error))()
}

func (c *Compiler) build(t target) ([]byte, error) {
	source := nvrtc.File{Name: "variant.cu", Text: fmt.Sprintf(
		variantSource, t.Type, t.WeightType, t.HeadDim, t.ValueDim, t.Latent, t.NonCausal, t.TilePages, t.Stages, t.InputType, t.Bands,
		t.Grouped, t.Strided, t.Sources, t.Codes, t.Lean, t.Aligned, t.Wide, t.Irregular, t.Blocks, t.HostHeap, t.Experts,
		t.ScaleType, t.ZeroType, t.SuperType, t.Mins, t.HalfRuns, t.Name)}
	stem := t.Name
	if t.Source != "" {
		source, stem = nvrtc.File{Name: "custom.cu", Text: device.CustomPrelude + t.Source}, "custom"
	}
	options := []string{
		fmt.Sprintf("--gpu-architecture=sm_%d", t.architecture), "--std=c++17", "--device-as-default-execution-space",
		"--fmad=false", // the compiler would contract differently from kernel to kernel
	}
	if t.ForHopper() {
		options[0] += "a"
	}
	key := sha256.Sum256(fmt.Append(nil, c.nvrtc.Version, options, source, c.headers))
	name := fmt.Sprintf("%s-%x", stem, key[:16])
	if cubin, ok := c.cache.load(name); ok {
		return cubin, nil
	}
	cubin, err := c.nvrtc.Compile(source, c.headers, options)
	if err != nil {
		return nil, fmt.Errorf("compiling %s.cu for sm_%d with NVRTC %v: %w", t.Name, t.architecture, c.nvrtc.Version, err)
	}
	_ = c.cache.store(name, cubin) // without a cache the next run is only slower
	return cubin, nil
}
