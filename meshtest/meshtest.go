// Package meshtest tests a layer on every kind of mesh, in one call.
//
// A layer that is written with weft should give the answer that one device gives,
// however it is split. [Same] checks that: on even and uneven shards, on ranks that
// hold nothing, on meshes of two axes, run eagerly and as a capture, on the CPU and on a
// GPU if there is one. [Gradients] does the same for its gradients.
//
//	func TestMLP(t *testing.T) {
//		meshtest.Same(t, func(r *mesh.Rank) func() *tensor.Tensor {
//			mlp := newMLP(r, meshtest.Random(1, 200, 96), meshtest.Random(2, 96, 200))
//			x := tensor.FromHost(r, meshtest.Random(3, 5, 96), layers.Hidden())
//			return func() *tensor.Tensor { return mlp.Forward(x) }
//		})
//	}
package meshtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Build makes a layer and its input on a rank, and returns one pass of it. The pass's
// result may lie in any way. Build is called anew for each mesh, and again for the capture.
type Build func(*mesh.Rank) (pass func() *tensor.Tensor)

// Options adjusts a test. A call takes at most one.
type Options struct {
	// Want is the right answer, row-major, from a reference of your own. By default it
	// is what one rank on the CPU gives.
	Want []float64
	// Tolerance is how far an element may be from its right value, as a share of that value
	// or of the root mean square of them all, whichever is more. The default goes by the
	// result's type: 1e-4 for f32, 1e-2 for f16, 8e-2 for bf16, and 0 for integers.
	Tolerance float64
	// Shapes defaults to 1, 2, 3, 7, 1x4, 2x2 and 2x3.
	Shapes []mesh.Shape
	// Devices defaults to the CPU, and CUDA if a mesh can be opened on it.
	Devices []mesh.Device
}

// Same fails the test at the first difference, which it reports as [Compare] does.
func Same(t testing.TB, build Build, options ...Options) {
	t.Helper()
	if err := Compare(t.Context(), build, options...); err != nil {
		t.Fatal(err)
	}
}

// Compare runs a layer on each mesh and device, and returns the first failure. For a
// wrong answer that names the mesh, the rank, the element and both values.
func Compare(ctx context.Context, build Build, options ...Options) error {
	opt, err := resolve(options)
	if err != nil {
		return err
	}
	want := &reference{tolerance: opt.Tolerance, values: opt.Want, given: opt.Want != nil}
	if !want.given {
		if err := run(ctx, mesh.CPU, opt.oneRank(), func(r *mesh.Rank) error { return want.take(build(r)()) }); err != nil {
			return err
		}
	}
	return opt.each(ctx, func(r *mesh.Rank) error {
		return eagerAndCaptured(r, func() (pass func(), check func() error) {
			var result *tensor.Tensor
			forward := build(r)
			return func() { result = forward() }, func() error { return want.check(result) }
		})
	})
}

func resolve(options []Options) (Options, error) {
	opt := append(options, Options{})[0]
	if len(options) > 1 {
		return opt, errors.New("meshtest: a test takes at most one Options")
	}
	if !(opt.Tolerance >= 0) {
		return opt, fmt.Errorf("meshtest: the tolerance must not be negative, but is %v", opt.Tolerance)
	}
	if len(opt.Shapes) == 0 {
		opt.Shapes = []mesh.Shape{{1}, {2}, {3}, {7}, {1, 4}, {2, 2}, {2, 3}}
	}
	if len(opt.Devices) == 0 {
		opt.Devices = devicesAtHand()
	}
	return opt, nil
}

// oneRank has every axis that all the meshes have, as a layer may name any of those.
func (opt *Options) oneRank() mesh.Shape {
	return slices.Repeat(mesh.Shape{1}, len(slices.MinFunc(opt.Shapes, func(a, b mesh.Shape) int { return len(a) - len(b) })))
}

func (opt *Options) each(ctx context.Context, f func(*mesh.Rank) error) error {
	for _, device := range opt.Devices {
		for _, shape := range opt.Shapes {
			if err := run(ctx, device, shape, f); err != nil {
				return err
			}
		}
	}
	return nil
}

var devicesAtHand = sync.OnceValue(func() []mesh.Device {
	if run(context.Background(), mesh.CUDA, mesh.Shape{1}, func(*mesh.Rank) error { return nil }) != nil {
		return []mesh.Device{mesh.CPU}
	}
	return []mesh.Device{mesh.CPU, mesh.CUDA}
})

func run(ctx context.Context, device mesh.Device, shape mesh.Shape, f func(*mesh.Rank) error) error {
	if err := mesh.Run(ctx, mesh.Config{Shape: shape, Device: device, Timeout: time.Minute, Private: true}, f); err != nil {
		return fmt.Errorf("mesh %v on %s: %w", shape, device, err)
	}
	return nil
}

func eagerAndCaptured(r *mesh.Rank, build func() (pass func(), check func() error)) error {
	pass, check := build()
	pass()
	if err := check(); err != nil {
		return err
	}
	pass, check = build()
	graph := tensor.Capture(r, pass)
	// The second replay finds what the first left behind.
	for _, replay := range []string{"first", "second"} {
		graph.Replay()
		if err := check(); err != nil {
			return fmt.Errorf("at the %s replay of a capture, %w", replay, err)
		}
	}
	return nil
}

// Random is seeded float32s, normally distributed with a variance of 1 over the size of the
// last dimension. As a weight, that keeps a product as large as its input.
func Random(seed int, shape ...int) *tensor.Host {
	core.CheckShape(shape)
	rng, values := rand.New(rand.NewPCG(uint64(seed), 0)), make([]float32, core.Product(shape))
	deviation := 1 / math.Sqrt(float64(core.Product(shape[max(len(shape)-1, 0):])))
	for i := range values {
		values[i] = float32(deviation * rng.NormFloat64())
	}
	return tensor.NewHost(values, shape)
}
