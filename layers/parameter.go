package layers

import (
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Parameter is a whole array that a rank's layers were loaded from, such as a
// checkpoint's tensor. It is read and written in that array's own shape, however the
// layers slice, transpose, shard, pack and quantise it. A tied weight is one parameter.
type Parameter core.Opaque[core.Parameter]

// Parameters lists what a rank holds, in the order of loading: every array given to a
// layer, and each named one given to [tensor.FromHost], such as a norm's weight. The
// list is the same on every rank.
func Parameters(r *mesh.Rank) []*Parameter {
	var all []*Parameter
	for _, p := range core.Inside(r).Parameters() {
		all = append(all, core.Handle[Parameter](p))
	}
	return all
}

// Name is that of [tensor.Host.Name].
func (p *Parameter) Name() string { return core.Inside(p).Name }

// Shape is the whole array's.
func (p *Parameter) Shape() tensor.Shape { return slices.Clone(core.Inside(p).Shape) }

// Type is the type that the array had.
func (p *Parameter) Type() dtype.Type { return core.Inside(p).Type }

func (p *Parameter) uses(op string) []core.Use {
	c := core.Inside(p)
	c.Rank.RequireEager("reading or writing a parameter")
	if !c.Type.IsFloat() {
		core.PanicMisuse("%s: parameter %q is of %v, not of f32, f16 or bf16", op, c.Name, c.Type)
	}
	uses := slices.DeleteFunc(slices.Clone(c.Uses), core.Use.Freed)
	if len(uses) == 0 {
		core.PanicMisuse("%s: parameter %q was used after Free", op, c.Name)
	}
	return uses
}

// Read gathers the values on every rank, row-major. All ranks call it. A quantised
// weight gives what its codes stand for, and a part that no layer took gives zeros.
func (p *Parameter) Read() ([]float32, error) {
	const op = "layers.Parameter.Read"
	return p.gather(op, p.uses(op))
}

func (p *Parameter) gather(op string, uses []core.Use) ([]float32, error) {
	c := core.Inside(p)
	values := make([]float32, core.Product(c.Shape))
	whole, scope := core.NewHost(dtype.F32, c.Shape, core.Bytes(values)), tensor.Enter(core.Handle[mesh.Rank](c.Rank))
	defer scope.Exit()
	for _, use := range uses {
		for first, rows := range use.Values(op) {
			got, err := tensor.Read[float32](ccl.Redistribute(handle(rows)))
			if err != nil {
				return nil, err
			}
			place := use.Of(whole)
			if len(rows.Shape) > 0 {
				place = place.Slice(0, core.Range{Start: first, End: first + rows.Shape[0]})
			}
			place.Set(core.Bytes(got))
			scope.Sweep()
		}
	}
	return values, nil
}

// Write replaces the values with those of an array of the same shape, rounded or quantised
// as they are held. All ranks call it. Captures that use the parameter see the new values.
// A weight that was stored quantised is refused.
func (p *Parameter) Write(values *tensor.Host) {
	const op = "layers.Parameter.Write"
	c, h := core.Inside(p), core.Inside(values)
	if h == nil || !h.Type.IsFloat() || !slices.Equal(h.Shape, c.Shape) {
		core.PanicMisuse("%s: parameter %q needs an array of f32, f16 or bf16 of shape %v", op, c.Name, c.Shape)
	}
	uses := p.uses(op)
	for _, use := range uses {
		if w, ok := use.Holder.(*weightPart); ok && w.layer.holding.stored {
			core.PanicMisuse("%s: parameter %q is stored quantised, as %v, and cannot be written", op, c.Name, w.layer.holding.Format)
		}
	}
	for _, use := range uses {
		use.Load(use.Of(h))
	}
}

// Free gives up the parameter, after which the layers that hold it cannot be called.
// Memory that a layer packs it into goes back to the device with the last of that layer's
// parameters, once no capture uses it.
func (p *Parameter) Free() {
	for _, use := range core.Inside(p).Uses {
		use.Free()
	}
}
