package layers

import (
	"math"

	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// Expert is the weights of one [MLP]. Gate is left out if it is not gated.
type Expert struct{ Gate, Up, Down Weights }

// ExpertsConfig describes a mixture of [Experts].
type ExpertsConfig struct {
	Router RouterConfig
	// Experts all have one shape.
	Experts    []Expert
	Activation Activation
	// Limit and UpOffset make a gated expert's activation, as in gpt-oss,
	//
	//	f(min(gate, Limit)) × (clamp(up, −Limit, Limit) + UpOffset)
	//
	// A Limit of 0 is none.
	Limit, UpOffset float32
	// Shared, if set, is an expert of any width that every token goes to. It has the same
	// Activation, with no Limit or UpOffset.
	Shared Expert
	// SharedGate, if set, is 1 × hidden. The sigmoid of its logit weighs the shared expert,
	// whose Down then has no bias. Like the router it is never quantised.
	SharedGate Weights
	Precision  Precision
}

// Experts is a mixture: a router sends each token to a few MLPs, and their weighted results
// are summed. No token is dropped, and only the chosen experts are read.
//
// Every expert's width is split along axis 0 as an MLP's is. So the ranks have equal work
// however tokens are routed, and there may be any number of experts on any mesh.
type Experts struct {
	router     *router
	routed     *MLP    // of stacks
	shared     *MLP    // or nil
	sharedGate *Linear // or nil
}

// NewExperts loads a mixture.
func NewExperts(r *mesh.Rank, c ExpertsConfig) *Experts {
	const what = "layers.Experts"
	switch {
	case len(c.Experts) == 0:
		core.PanicMisuse("%s needs at least one expert", what)
	case !(c.Limit >= 0 && math.Abs(float64(c.UpOffset)) <= math.MaxFloat32):
		core.PanicMisuse("%s: Limit must not be negative, and UpOffset must be finite, but they are %v and %v", what, c.Limit, c.UpOffset)
	case (c.Limit != 0 || c.UpOffset != 0) && c.Experts[0].Gate == Weights{}:
		core.PanicMisuse("%s: Limit and UpOffset need experts that have a Gate", what)
	case c.SharedGate != Weights{} && (c.Shared == Expert{} || c.Shared.Down.Bias != nil):
		core.PanicMisuse("%s: SharedGate needs a Shared expert whose Down has no bias", what)
	}
	rank := core.Inside(r)
	width, hidden := c.Experts[0].Up.shape(what + ": an expert's Up")
	m := &Experts{router: newRouter(rank, c.Router, len(c.Experts), hidden)}
	m.routed = newMLP(rank, what+": an expert", c.Activation, c.Precision, len(c.Experts), c.Experts...)
	m.routed.limit, m.routed.upOffset = c.Limit, c.UpOffset
	terms := c.Router.TopK * (m.routed.down.in.units() + 1)
	if c.Shared != (Expert{}) {
		const shared = what + ": the shared expert"
		sharedWidth, _ := c.Shared.Up.shape(shared + "'s Up")
		c.Shared.Up.expect(shared+"'s Up", sharedWidth, hidden)
		m.shared = newMLP(rank, shared, c.Activation, c.Precision, 0, c.Shared)
		terms += m.shared.down.in.units() + 1
	}
	if c.SharedGate != (Weights{}) {
		c.SharedGate.expect(what+"' SharedGate", 1, hidden)
		m.sharedGate = newLogits(rank, c.SharedGate, 1, hidden)
	}
	if rank.Exact && terms > device.GridTerms {
		core.PanicMisuse("%s: exact mode sums at most %d terms, and %d experts of width %d make %d", what, device.GridTerms, c.Router.TopK, width, terms)
	}
	return m
}

// Forward takes hidden activations, and returns a partial sum along axis 0. If x is
// quantised, the router too sees only its codes.
func (m *Experts) Forward(x *tensor.Tensor) *tensor.Tensor {
	const op = "layers.Experts"
	up, down := m.routed.up, m.routed.down
	s := up.rank.Enter()
	weights, routing := m.router.choose(op, x)
	var shared, gate *core.Tensor
	if m.sharedGate != nil {
		gate = core.Inside(tensor.Sigmoid(handle(m.sharedGate.summed(op, x))))
	}
	if m.shared != nil {
		shared = m.shared.forward(op, x, gate)
	}
	both := sumHidden(up.apply(op, core.Inside(x), func(l *Linear, x *core.Tensor) *core.Tensor {
		return expertProduct{product{l}, m.router, m.router.op.TopK}.apply(op, x, l.bias, routing)
	}))
	h := core.Apply(op, activate{m.routed}, both, weights)
	both.Free()
	each := down.apply(op, h, func(l *Linear, h *core.Tensor) *core.Tensor {
		return expertProduct{product{l}, m.router, 1}.apply(op, h, nil, routing)
	})
	return handle(s.Return(sumExperts{m.router, core.Inside(x).Shape}.apply(op, down, each, shared, routing, weights)))
}

// expertProduct is the primitive that makes a row for each choice, with its expert's
// matrix of a stack. Its inputs are x, the weight, the bias or nil, and the routing.
type expertProduct struct {
	product
	router *router
	fanout int // choices to a row of x
}

func (p expertProduct) Accepts(input int) core.Form {
	if input == 3 {
		return core.Integers
	}
	return p.product.Accepts(input)
}

func (p expertProduct) Infer(s *core.Signature) {
	x := s.In[0]
	p.layer.place(s)
	s.Result(p.layer.output(x, []int{p.router.tokens(s.In[3]) * p.router.op.TopK}))
}

func (p expertProduct) Emit(e *core.Emitter) {
	e.Queue(&device.ExpertLinear{Linear: *p.layer.op(e), Routing: p.router.routing(e, e.In[3]), Stride: e.Stack(e.In[1]).Stride, Fanout: p.fanout})
}

// sumExperts is the primitive that sums each token's rows. Its inputs are a row for each
// choice, the shared expert's result or nil, the routing, the weights, and the biases or nil.
type sumExperts struct {
	router *router
	shape  []int // of the result
}

func (sumExperts) Accepts(input int) core.Form {
	const sum = core.Floats | core.ExactSum
	return [...]core.Form{sum, sum | core.Absent, core.Integers, core.Floats, core.Floats | core.Absent}[input]
}

func (p sumExperts) Infer(s *core.Signature) {
	each := s.In[0]
	s.Result(each.Like(p.shape, each.Layout.With(core.Axis1, each.Layout[core.Axis1].On(len(p.shape)-1))))
}

func (p sumExperts) Emit(e *core.Emitter) {
	out := e.Out[0]
	_, cols := out.Rows()
	op := &device.SumExperts{
		Routing: p.router.routing(e, e.In[2]), Dst: e.Ptr(out), Src: e.Ptr(e.In[0]), Shared: e.Ptr(e.In[1]), Weights: e.Ptr(e.In[3]),
		Type: out.Stored(), Cols: cols,
	}
	if e.Rank.Counts(&out.Layout) {
		op.Bias = e.Ptr(e.In[4])
	}
	e.Queue(op)
}
