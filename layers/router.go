package layers

import (
	"cmp"
	"math"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Scoring is how a router's logits become scores.
type Scoring uint8

// The scorings.
const (
	// Softmax is over all the experts. With Normalize, that is the softmax of the chosen logits.
	Softmax Scoring = iota
	// Sigmoid scores each expert alone.
	Sigmoid
)

// RouterConfig says how [Experts] are chosen and weighed. A tie goes to the lowest
// expert or group.
type RouterConfig struct {
	// Weights is experts × hidden. It is never quantised, and its logits are float32.
	Weights Weights
	// TopK is the number of experts that each token goes to.
	TopK    int
	Scoring Scoring
	// CorrectionBias, if set, is added to the scores for the choice alone.
	CorrectionBias *tensor.Host
	// Groups, if set, cuts the experts into so many equal runs, at most 32, and a token goes
	// only to its best TopGroups. A group is as good as the sum of its best GroupTopK
	// experts: 1, the default, as in DeepSeek-V2, or 2 as in DeepSeek-V3.
	Groups, TopGroups, GroupTopK int
	// Normalize divides the chosen scores by their sum.
	Normalize bool
	// Scale then multiplies them. The default is 1.
	Scale float32
}

type router struct {
	logits     *Linear
	correction *core.Tensor         // or nil
	op         device.ChooseExperts // but for its tokens and addresses
}

func newRouter(r *core.Rank, c RouterConfig, experts, hidden int) *router {
	const what = "layers.Experts' Router"
	c.Weights.expect(what, experts, hidden)
	op := device.ChooseExperts{
		Routing: device.Routing{TopK: c.TopK, Experts: experts},
		Groups:  c.Groups, TopGroups: c.TopGroups, GroupTopK: cmp.Or(c.GroupTopK, 1),
		Scale: cmp.Or(c.Scale, 1), Sigmoid: c.Scoring == Sigmoid, Normalize: c.Normalize,
	}
	if c.Groups == 0 && c.TopGroups == 0 {
		op.Groups, op.TopGroups = 1, 1
	}
	switch {
	case c.Scoring > Sigmoid:
		core.PanicMisuse("%s: Scoring must be Softmax or Sigmoid", what)
	case !(math.Abs(float64(c.Scale)) <= math.MaxFloat32):
		core.PanicMisuse("%s: Scale must be finite, not %v", what, c.Scale)
	case op.Groups < 1 || op.Groups > device.MaxExpertGroups || experts%op.Groups != 0:
		core.PanicMisuse("%s: Groups must divide the %d experts, and be from 1 to %d, not %d", what, experts, device.MaxExpertGroups, c.Groups)
	case op.TopGroups < 1 || op.TopGroups > op.Groups:
		core.PanicMisuse("%s: TopGroups must be from 1 to the %d Groups, not %d", what, op.Groups, c.TopGroups)
	case op.GroupTopK < 1 || op.GroupTopK > min(2, experts/op.Groups):
		core.PanicMisuse("%s: GroupTopK must be 1 or 2, and no more than a group's %d experts, not %d", what, experts/op.Groups, c.GroupTopK)
	case c.TopK < 1 || c.TopK > experts/op.Groups*op.TopGroups:
		core.PanicMisuse("%s: TopK must be from 1 to the %d experts that a token may go to, not %d", what, experts/op.Groups*op.TopGroups, c.TopK)
	}
	g := &router{logits: newLogits(r, c.Weights, experts, hidden), op: op}
	if c.CorrectionBias != nil {
		checkVector(what+", for its CorrectionBias", c.CorrectionBias, experts)
		g.correction = keep(r, dtype.F32, core.Inside(c.CorrectionBias))
		r.Register(core.Inside(c.CorrectionBias), fixed{core.Dense{Tensor: g.correction}})
	}
	return g
}

// newLogits is a layer of a few float32 outputs, which every rank along axis 0 computes.
func newLogits(r *core.Rank, w Weights, outputs, hidden int) *Linear {
	w.Weight = core.Handle[tensor.Host](core.Inside(w.Weight).AsFloats())
	l := newLinear(r, formats{}, hiddenFeatures(r, hidden), []features{{axis: core.Axis0, size: outputs}}, w)
	l.result = dtype.F32
	return l
}

// choose returns a weight for each choice, and the arrays of a [device.Routing].
func (g *router) choose(op string, x *tensor.Tensor) (weights, routing *core.Tensor) {
	r, logits := g.logits.rank, g.logits.summed(op, x)
	if r.Size(core.Axis1) > 1 && r.Spans[core.All] != nil {
		// The mesh's rows may lie differently across hosts, and so sum in different orders.
		logits = core.Inside(ccl.Broadcast(handle(logits), mesh.Axis0, 0))
	}
	results := r.Apply(op, route{g}, logits, g.correction)
	if r.Routed != nil {
		g.report(logits, results[1])
	}
	return results[0], results[1]
}

// routing locates the arrays in what choose returned.
func (g *router) routing(e *core.Emitter, t *core.Tensor) device.Routing {
	r := g.op.Routing
	r.Tokens = g.tokens(t)
	r.Chosen = e.Ptr(t)
	r.Order, r.Offsets = r.Chosen.Add(4*r.Choices()), r.Chosen.Add(8*r.Choices())
	return r
}

func (g *router) tokens(routing *core.Tensor) int {
	return (routing.Shape[0] - g.op.Experts - 1) / (2 * g.op.TopK)
}

// route is the primitive behind choose. Its inputs are the logits, and the correction or nil.
type route struct{ *router }

func (route) Accepts(input int) core.Form {
	return [...]core.Form{core.Floats, core.Floats | core.Absent}[input]
}

func (p route) Infer(s *core.Signature) {
	tokens, _ := s.In[0].Rows()
	if tokens > math.MaxInt32/p.op.TopK {
		s.PanicMisuse("%d tokens with %d experts each are too many to number in an int32", tokens, p.op.TopK)
	}
	s.Result(core.Spec{Type: dtype.F32, Shape: []int{tokens, p.op.TopK}})
	s.Result(core.Spec{Type: dtype.I32, Shape: []int{2*tokens*p.op.TopK + p.op.Experts + 1}})
}

func (p route) Emit(e *core.Emitter) {
	op := p.op
	op.Routing, op.Weights, op.Logits, op.Correction = p.routing(e, e.Out[1]), e.Ptr(e.Out[0]), e.Ptr(e.In[0]), e.Ptr(e.In[1])
	e.Queue(&op)
}
