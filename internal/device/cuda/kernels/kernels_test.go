//go:build linux && !static

package kernels

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/device/cuda/nvrtc"
	"github.com/weft/weft/internal/device/cuda/toolkit"
	"github.com/weft/weft/internal/element"
	"github.com/weft/weft/internal/need"
)

// variants is every variant that the back end can ask for, but of the moves and
// the products only enough to hold each path for each type.
func variants() []Variant {
	var all []Variant
	for _, name := range []string{"copy", "copy_pages", "expand", "conclude", "shuffle", "embed", "pack_codes", "dequantize", "argmax", "adjust", "nucleus", "sample"} {
		all = append(all, Variant{Name: name})
	}
	floats, codes := device.Floats, device.Codes
	all = append(all, Variant{Name: "squares", Type: dtype.F32})
	for _, t := range floats {
		all = append(all, Variant{Name: "update", Type: t}, Variant{Name: "norm_gradient", Type: t})
	}
	for _, t := range append([]dtype.Type{dtype.I32, dtype.I64}, floats...) {
		all = append(all, Variant{Name: "generate", Type: t})
		for _, flag := range []bool{t.Size() == 4, t.Size() != 4} { // so that every other variant has both
			all = append(all, Variant{Name: "elementwise", Type: t, Lean: flag},
				Variant{Name: "reduce", Type: t, Strided: flag}, Variant{Name: "cumsum", Type: t, Strided: flag})
			if t.IsFloat() {
				all = append(all, Variant{Name: "softmax", Type: t, Strided: flag})
			}
		}
	}
	for _, name := range []string{"gather", "scatter", "sort", "merge", "groups"} {
		all = append(all, Variant{Name: name})
	}
	for _, t := range floats {
		all = append(all, Variant{Name: "grouped", Type: t}, Variant{Name: "grouped", Type: t, Wide: true})
	}
	all = append(all, expertVariants()...)
	bytes := slices.DeleteFunc(slices.Clone(codes), func(t dtype.Type) bool { return element.Of(t).Group != 0 })
	for _, name := range []string{"local", "exchange"} {
		all = append(all, Variant{Name: name}, Variant{Name: name, Irregular: true},
			Variant{Name: name, Type: dtype.BF16, Sources: EveryCode | 1<<dtype.F32, Aligned: true, Irregular: true, Codes: true},
			Variant{Name: name, Type: dtype.BF16, Sources: 1 << dtype.BF16, Aligned: true, Wide: true, Lean: true, Codes: true, Grouped: true},
			Variant{Name: name, Type: dtype.F16, Sources: 1 << dtype.F16, Codes: true, Grouped: true},
			Variant{Name: name, Type: dtype.F32, Sources: 1 << dtype.F32, Wide: true})
		for _, t := range floats {
			all = append(all,
				Variant{Name: name, Sources: 1 << t}, Variant{Name: name, Sources: 1 << t, Irregular: true},
				Variant{Name: name, Sources: 1 << t, Type: t}, Variant{Name: name, Sources: 1 << t, Type: t, Aligned: true, Lean: true})
		}
	}
	all = append(all, Variant{Name: "exchange", Blocks: true},
		Variant{Name: "exchange", HostHeap: true}, Variant{Name: "exchange", Sources: 1 << dtype.F32, HostHeap: true},
		Variant{Name: "own", Source: `extern "C" __global__ void own(Args a) { *a.out.values = a.scalars[7]; }`})
	for i, weight := range codes {
		all = append(all, Variant{Name: "matvec", Type: floats[i%3], WeightType: weight})
		for _, t := range floats[1:] {
			all = append(all, Variant{Name: "matvec_tensor", Type: t, InputType: t, WeightType: weight, Grouped: true, Bands: 1 << (i % 3)})
		}
		if j := slices.Index(bytes, weight); j >= 0 {
			all = append(all, Variant{Name: "matvec_tensor", Type: dtype.BF16, InputType: dtype.BF16, WeightType: weight, Bands: 1},
				Variant{Name: "matvec_tensor", Type: dtype.F16, InputType: bytes[len(bytes)-1-j], WeightType: weight, Bands: 1 << (j % 3)})
		}
	}
	for _, t := range floats {
		for _, name := range []string{"quantize", "rotate", "rotate_dynamic", "rope", "store", "attend", "attend_deltas"} {
			all = append(all, Variant{Name: name, Type: t})
		}
		all = append(all, Variant{Name: "attend", Type: t, Wide: true, Lean: true}, Variant{Name: "attend", Type: t, NonCausal: true})
		all = append(all, Variant{Name: "attend_gradient", Type: t, Wide: t == dtype.F16})
		for _, weight := range floats {
			all = append(all, Variant{Name: "matvec", Type: t, WeightType: weight})
		}
		if t == dtype.F32 {
			continue
		}
		all = append(all, Variant{Name: "matvec_tensor", Type: t, InputType: t, WeightType: t, Bands: 1})
		for _, w := range map[dtype.Type][][2]int{dtype.F16: {{32, 32}, {96, 160}, {256, 256}}, dtype.BF16: {{64, 64}, {128, 128}, {192, 128}}}[t] {
			all = append(all, Variant{Name: "attend_gradient_tensor", Type: t, HeadDim: w[0], ValueDim: w[1]})
		}
		wide := map[dtype.Type]Variant{dtype.F16: {HeadDim: 256, Lean: true}, dtype.BF16: {HeadDim: 192, ValueDim: 128}}[t]
		latent := Variant{HeadDim: 576, ValueDim: 512, Latent: true}
		for _, names := range [][2]string{{"store", "store"}, {"prefill", "join_wide"}, {"decode_wide", "decode_wide"}} {
			wide.Name, wide.Type, latent.Name, latent.Type = names[0], t, names[1], t
			all = append(all, wide, latent)
		}
		for _, v := range []Variant{wide, {HeadDim: 128, Lean: true}, {HeadDim: 64, NonCausal: true}} {
			v.Name, v.Type, v.TilePages, v.Stages = "prefill_hopper", t, 4-v.HeadDim/256*2, 3-v.HeadDim/192
			all = append(all, v)
		}
		for width := 32; width <= WarpColumns; width += 32 {
			for _, name := range []string{"rotate", "store", "decode", "prefill"} {
				all = append(all, Variant{Name: name, Type: t, HeadDim: width, Lean: (t == dtype.BF16) == (width%64 == 0)})
			}
			all = append(all, Variant{Name: []string{"decode", "prefill"}[width/32%2], Type: t, HeadDim: width, NonCausal: true})
		}
	}
	return all
}

func newCompiler(t *testing.T, folder string) *Compiler {
	t.Helper()
	need.NVRTC(t)
	n, err := nvrtc.Load(toolkit.Needs{Driver: toolkit.Latest})
	require.NoError(t, err)
	c, err := NewCompiler(n, folder)
	require.NoError(t, err)
	return c
}

func TestEveryFileHasAVariant(t *testing.T) {
	sources, err := fs.Glob(files, "*.cu")
	require.NoError(t, err)
	require.NotEmpty(t, sources)
	for _, source := range sources {
		name := strings.TrimSuffix(source, ".cu")
		require.True(t, slices.ContainsFunc(variants(), func(v Variant) bool { return v.Name == name }), source)
	}
}

var whole = flag.Bool("whole", false, "compile every variant for every architecture")

// architecturesOf is those for which this NVRTC is the oldest that we promise or,
// if there are none, all that it must serve.
func architecturesOf(version toolkit.Release) (architectures []int, oldest bool) {
	promised := []int{80, 86, 89, 90, 100, 120}
	oldest = slices.ContainsFunc(promised, func(a int) bool { return toolkit.Oldest(a) == version })
	return slices.DeleteFunc(promised, func(a int) bool {
		return toolkit.Oldest(a) > version || oldest && toolkit.Oldest(a) < version
	}), oldest
}

// Each architecture gets every kernel, in a sixth of its variants, and its oldest
// NVRTC takes another sixth than a newer one. So the newest compiles every variant once.
func TestEveryVariantCompiles(t *testing.T) {
	c := newCompiler(t, "")
	architectures, oldest := architecturesOf(c.nvrtc.Version)
	require.NotEmpty(t, architectures)
	byName := map[string][]Variant{}
	for _, v := range variants() {
		byName[v.Name] = append(byName[v.Name], v)
	}
	for turn, architecture := range architectures {
		if oldest {
			turn++
		}
		require.True(t, c.nvrtc.Serves(architecture), "NVRTC %v, sm_%d", c.nvrtc.Version, architecture)
		for _, kin := range byName {
			for i, v := range kin {
				if shares := min(len(kin), 6); !*whole && i%shares != turn%shares || v.ForHopper() && architecture != 90 {
					continue
				}
				t.Run(fmt.Sprintf("%v/sm_%d/%v", c.nvrtc.Version, architecture, v), func(t *testing.T) {
					t.Parallel()
					cubin, err := c.Cubin(v, architecture)
					require.NoError(t, err)
					require.Contains(t, string(cubin), ".text."+v.Name+"\x00")
				})
			}
		}
	}
}

func TestACompileErrorNamesTheKernel(t *testing.T) {
	_, err := newCompiler(t, "").Cubin(Variant{Name: "generate", Type: dtype.F64}, 80)
	require.ErrorContains(t, err, "generate.cu for sm_80")
	require.ErrorContains(t, err, "incomplete type")
}

func TestCompilingSurvivesABadCache(t *testing.T) {
	v, folder := Variant{Name: "copy"}, t.TempDir()
	want, err := newCompiler(t, folder).Cubin(v, 80)
	require.NoError(t, err)
	stored, err := filepath.Glob(filepath.Join(folder, "*"))
	require.NoError(t, err)
	require.Len(t, stored, 1)
	require.NoError(t, os.Truncate(stored[0], 100))

	for _, folder := range []string{folder, filepath.Join(stored[0], "under a file")} {
		got, err := newCompiler(t, folder).Cubin(v, 80)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	mended, ok := cache(folder).load(filepath.Base(stored[0]))
	require.True(t, ok)
	require.Equal(t, want, mended)
}

func TestCacheRefusesDamage(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"empty":       func([]byte) []byte { return nil },
		"cut off":     func(data []byte) []byte { return data[:len(data)-1] },
		"flipped bit": func(data []byte) []byte { data[2] ^= 1; return data },
	} {
		t.Run(name, func(t *testing.T) {
			c := cache(filepath.Join(t.TempDir(), "new"))
			require.NoError(t, c.store("kernel", []byte("machine code")))
			got, ok := c.load("kernel")
			require.True(t, ok)
			require.Equal(t, "machine code", string(got))

			path := filepath.Join(string(c), "kernel")
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, damage(data), 0o600))
			_, ok = c.load("kernel")
			require.False(t, ok)
		})
	}
}
