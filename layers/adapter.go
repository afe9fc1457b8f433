package layers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/peft"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// LowRank is the change Scale·B·A to the weight of one linear layer.
type LowRank struct {
	// Module is the name of the weight's [Parameter], without ".weight".
	Module string
	// A is rank × inputs, and B is outputs × rank, even if the weight is stored transposed.
	A, B  *tensor.Host
	Scale float64
}

// Module describes one [LowRank] of an [Adapter].
type Module struct {
	Name  string
	Rank  int
	Scale float64
	// Transposed says that the weight's parameter is inputs × outputs, as GPT-2's are.
	Transposed bool
}

// Adapter is low-rank changes that some of a rank's linear layers apply beside their weights.
type Adapter struct {
	modules    []Module
	updates    []*update
	parameters []*Parameter
}

// NewAdapter adds changes to layers that a rank has loaded, in float32, and before anything captures
// those layers. All ranks call it. After an error nothing has changed.
//
// It refuses embeddings, heads, routers, stacked experts, a latent attention's KVUp, a weight that has
// an adapter already, quantised activations and exact mode.
func NewAdapter(r *mesh.Rank, changes ...LowRank) (*Adapter, error) {
	parameters, err := checkChanges(core.Inside(r), changes)
	if err != nil {
		return nil, err
	}
	a, before := &Adapter{}, len(Parameters(r))
	for i, c := range changes {
		c.Module = peft.Canonical(c.Module)
		a.add(c, parameters[i])
	}
	a.parameters = Parameters(r)[before:]
	return a, nil
}

// checkChanges returns the weight of each.
func checkChanges(rank *core.Rank, changes []LowRank) (weights []*core.Parameter, _ error) {
	rank.RequireEager("adding an adapter")
	switch {
	case rank.Taping():
		core.PanicMisuse("adding an adapter is not possible inside autograd.Grad")
	case rank.Exact:
		return nil, errors.New("an adapter is not supported in exact mode: merge it, and save the model")
	case len(changes) == 0:
		return nil, errors.New("the adapter changes no layer")
	}
	byModule, taken := map[string]*core.Parameter{}, map[string]bool{}
	for _, p := range rank.Parameters() {
		if module, ok := peft.ModuleOf(p.Name); ok {
			byModule[module] = p
		}
	}
	for _, c := range changes {
		c.Module = peft.Canonical(c.Module)
		err := c.fits(byModule[c.Module])
		if taken[c.Module] {
			err = errors.New("it is given twice")
		}
		if taken[c.Module] = true; err != nil {
			return nil, fmt.Errorf("cannot adapt %.200s: %w", c.Module, err)
		}
		weights = append(weights, byModule[c.Module])
	}
	return weights, nil
}

func (c *LowRank) fits(p *core.Parameter) error {
	if p == nil {
		return errors.New("the model has no such layer")
	}
	if err := cmp.Or(notAdaptable(p), notReady(p)); err != nil {
		return err
	}
	if c.A == nil || c.B == nil || !c.A.Type().IsFloat() || !c.B.Type().IsFloat() {
		return errors.New("it needs an A and a B of f32, f16 or bf16")
	}
	outputs, inputs := sides(p)
	a, b := c.A.Shape(), c.B.Shape()
	if len(a) != 2 || a[0] < 1 || a[1] != inputs || !slices.Equal(b, tensor.Shape{outputs, a[0]}) {
		return fmt.Errorf("its A is %v and B is %v, but the layer has %d inputs and %d outputs: check that the adapter is this model's", a, b, inputs, outputs)
	}
	if !(math.Abs(c.Scale) <= math.MaxFloat32) {
		return fmt.Errorf("its scale is %v", c.Scale)
	}
	return nil
}

// sides is for a parameter that can be adapted.
func sides(p *core.Parameter) (outputs, inputs int) {
	dims := p.Uses[0].Dims
	return p.Shape[dims[0]], p.Shape[dims[1]]
}

// notAdaptable says why a parameter is not of a kind that takes an adapter.
func notAdaptable(p *core.Parameter) error {
	for _, use := range p.Uses {
		w, ok := use.Holder.(*weightPart)
		if !ok {
			return errors.New("it is not a linear layer")
		}
		switch l, first := w.layer, p.Uses[0]; {
		case l.head:
			return errors.New("embeddings and heads are not supported")
		case l.stack > 0:
			return errors.New("routed experts are not supported")
		case l.parts == nil:
			return errors.New("a latent attention's KVUp is not supported")
		case l.result != 0:
			return errors.New("routers, and the gates of shared experts, are not supported")
		case len(p.Shape) != 2 || !slices.Equal(use.Dims, first.Dims) || use.Shape[1] != p.Shape[use.Dims[1]] ||
			!new(l.in.columns()).Equal(new(first.Holder.(*weightPart).layer.in.columns())):
			return errors.New("layers take it in pieces that do not share their inputs")
		}
	}
	return nil
}

// notReady says why a parameter of the right kind takes no adapter as its layers are.
func notReady(p *core.Parameter) error {
	for _, use := range p.Uses {
		switch w, ok := use.Holder.(*weightPart); {
		case !ok:
		case w.layer.formats.inputs.Present():
			return errors.New("quantised activations are not supported")
		case w.layer.weight.Captured():
			return errors.New("a capture uses the layer, and would not see the adapter: add that first")
		case slices.ContainsFunc(w.layer.updates, func(u *update) bool { return u.weightPart == w }):
			return errors.New("it has an adapter already")
		}
	}
	return nil
}

func (a *Adapter) add(c LowRank, p *core.Parameter) {
	hold := func(h *tensor.Host, layout core.Layout) *core.Tensor {
		t := p.Rank.NewLasting(core.Spec{Type: dtype.F32, Shape: h.Shape(), Layout: layout})
		t.Fill(core.Inside(h))
		p.Rank.Register(core.Inside(h), core.Dense{Tensor: t})
		return t
	}
	named := func(h *tensor.Host, matrix string) *tensor.Host {
		own := *core.Inside(h)
		own.Source = core.NewOrigin(peft.TensorName(c.Module, matrix), dtype.F32, own.Shape).Whole()
		return core.Handle[tensor.Host](&own)
	}
	down, up := hold(named(c.A, peft.A), p.Uses[0].Holder.(*weightPart).layer.in.columns()), named(c.B, peft.B)
	for _, use := range p.Uses {
		w := use.Holder.(*weightPart)
		rows := up.Step(0, use.Corner[use.Dims[0]], use.Steps[0]).Slice(0, 0, use.Shape[0])
		u := &update{weightPart: w, a: down, b: hold(rows, core.Layout{}.With(w.outputs.axis, w.outputs.On(0))), scale: float32(c.Scale), module: c.Module}
		a.updates, w.layer.updates = append(a.updates, u), append(w.layer.updates, u)
		// Not by first rows, which tie where this rank holds nothing of a part: all ranks keep one order.
		slices.SortStableFunc(w.layer.updates, func(u, v *update) int { return u.index - v.index })
	}
	a.modules = append(a.modules, Module{c.Module, c.A.Shape()[0], c.Scale, p.Uses[0].Dims[0] == 1})
}

// Modules describes the changes.
func (a *Adapter) Modules() []Module { return slices.Clone(a.modules) }

// Parameters is each change's A and B, under the names that PEFT's files have. Give them to [Train].
func (a *Adapter) Parameters() []*Parameter { return slices.Clone(a.parameters) }

// Merge adds the changes to the weights, which are then rounded to the type that they are held in, and
// frees the adapter. All ranks call it. Quantised weights are refused, and then nothing has changed.
func (a *Adapter) Merge() error {
	const op = "layers.Adapter.Merge"
	for _, p := range a.parameters {
		p.uses(op)
	}
	for _, u := range a.updates {
		if l := u.layer; l.holding.Codes != 0 {
			return fmt.Errorf("an adapter cannot be merged into weights that are quantised, as %v", l.holding.Format)
		} else if u.a.Captured() {
			return errors.New("a capture uses the adapter, and would apply it twice: close that first")
		}
	}
	merged := map[*core.Tensor]bool{}
	for _, u := range a.updates {
		if u.master == nil || !merged[u.master] { // layers that view one array alike share a master
			u.merge(op)
		}
		merged[u.master] = true
	}
	a.Free()
	return nil
}

// Free takes the adapter off its layers, and gives up its parameters.
func (a *Adapter) Free() {
	for _, u := range a.updates {
		u.layer.updates = slices.DeleteFunc(u.layer.updates, func(v *update) bool { return v == u })
	}
	for _, p := range a.parameters {
		p.Free()
	}
}
