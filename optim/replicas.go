package optim

import (
	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

const (
	replicating = "optim.Replicas"
	// A leaf of spreadElements is worth two collectives of its own. Smaller ones travel in buckets.
	spreadElements = 1 << 17
	bucketElements = 4 << 20
)

// Replicas is copies of a model along one axis of a mesh, each in the sub-mesh of the other axes and with
// data of its own. They start with the same weights, and an optimiser that is given them keeps it so.
type Replicas struct {
	// line is the ranks that hold the same shards as this one. There a shard is a plain vector,
	// whatever its layout in the model.
	line *mesh.Rank
}

// NewReplicas takes a rank of the mesh that has the axis.
func NewReplicas(r *mesh.Rank, axis mesh.Axis) *Replicas { return &Replicas{line: r.Sub(axis)} }

func (p *Replicas) check(model *core.Rank) {
	if line := core.Inside(p.line); line.Shared != model.Shared || line.Crosses(model) {
		core.PanicMisuse("%s: the tensors must belong to a sub-mesh of this rank without the replicas' axis: see mesh.Rank.Sub", replicating)
	}
}

// Mean is the weighted mean of a number, such as a loss, over the replicas, or 0 if none has weight. Both tensors are
// replicated and have one element, and a value whose weight is 0 may be NaN. All ranks call it.
func (p *Replicas) Mean(value, weight *tensor.Tensor) *tensor.Tensor {
	scope := tensor.Enter(p.line)
	value = scalar(replicating+", for the value", value)
	p.check(core.Inside(value).Rank)
	mean := exactSum(terms(weighted(p.flat(value), p.fraction(weight))))
	return scope.Return(like(mean, core.Inside(value)))
}

// fraction is this replica's part of the weights, on the line.
func (p *Replicas) fraction(weight *tensor.Tensor) *tensor.Tensor {
	own := p.flat(scalar(replicating+", for the weight", weight))
	return tensor.Where(nonzero(own), tensor.Div(own, exactSum(terms(own))), own)
}

func nonzero(x *tensor.Tensor) *tensor.Tensor {
	return tensor.NotEqual(x, tensor.Full(x.Rank(), dtype.F32, nil, 0))
}

// weighted is zeros for a weight of 0, whatever x holds.
func weighted(x, weight *tensor.Tensor) *tensor.Tensor {
	return tensor.Where(nonzero(weight), tensor.Mul(x, weight), weight)
}

// exactSum names an algorithm, which keeps it from a default wire format.
func exactSum(x *tensor.Tensor) *tensor.Tensor {
	return ccl.AllReduce(x, mesh.Axis0, ccl.Options{Algorithm: ccl.OneShot})
}

// spreads reports whether each replica keeps a share of a leaf's state. Overlapping shards stay whole, since the
// norm must know which elements are copies.
func (p *Replicas) spreads(leaf *core.Tensor) bool {
	if p == nil {
		return false
	}
	for _, a := range leaf.Layout {
		if a.State == core.Sharded && core.Overlap(a.Ranges) {
			return false
		}
	}
	return core.Product(leaf.Shape) >= spreadElements
}

// reduce returns the weighted means of the gradients: a share of each that is spread, and all of any other.
func (p *Replicas) reduce(slots []slot, grads []*tensor.Tensor, weight *tensor.Tensor) []*tensor.Tensor {
	fraction, means := p.fraction(weight), make([]*tensor.Tensor, len(grads))
	var bucket []int
	size := 0
	for i, s := range slots {
		if s.spread {
			scope := tensor.Enter(p.line)
			means[i] = scope.Return(ccl.ReduceScatter(terms(weighted(p.flat(grads[i]), fraction)), tensor.Shard(mesh.Axis0, 0)))
		} else {
			bucket, size = append(bucket, i), size+s.values.Count()
		}
		if len(bucket) > 0 && (size >= bucketElements || i == len(slots)-1) {
			p.reduceBucket(bucket, grads, means, fraction)
			bucket, size = nil, 0
		}
	}
	return means
}

func (p *Replicas) reduceBucket(bucket []int, grads, means []*tensor.Tensor, fraction *tensor.Tensor) {
	scope, parts := tensor.Enter(p.line), make([]*tensor.Tensor, len(bucket))
	for k, i := range bucket {
		parts[k] = p.flat(grads[i])
	}
	sum, start := ccl.AllReduce(terms(weighted(tensor.Concat(0, parts...), fraction)), mesh.Axis0), 0
	for k, i := range bucket {
		g := core.Inside(grads[i])
		means[i] = like(tensor.Slice(sum, 0, start, start+g.Count()), g)
		parts[k], start = means[i], start+g.Count()
	}
	scope.Exit(parts...)
}

// norm is [Norm] for what reduce returns.
func (p *Replicas) norm(slots []slot, means []*tensor.Tensor) *tensor.Tensor {
	model := slots[0].values.Rank
	scope := tensor.Enter(p.line)
	var whole, shares []*tensor.Tensor
	for i, s := range slots {
		if !s.spread {
			whole = append(whole, means[i])
		} else if isFirstCopy(s.values) {
			shares = append(shares, means[i])
		}
	}
	total := squares(core.Handle[mesh.Rank](model), whole)
	ofShares := exactSum(terms(p.flat(squares(p.line, shares))))
	return scope.Return(root(tensor.Add(total, like(ofShares, core.Inside(total)))))
}

// isFirstCopy reports whether this is the first of the ranks in its replica that hold the same shard.
func isFirstCopy(t *core.Tensor) bool {
	for axis := range core.Axis(t.Rank.Axes) {
		if t.Layout.Is(axis, core.Replicated) && t.Rank.Index(axis) != 0 {
			return false
		}
	}
	return true
}

// shareSpec describes this replica's share of a leaf's state.
func (p *Replicas) shareSpec(leaf *core.Tensor) core.Spec {
	shape := []int{leaf.Count()}
	layout, _ := core.Resolve(core.Inside(p.line), shape, []tensor.Placement{tensor.Shard(mesh.Axis0, 0)})
	return core.Spec{Type: dtype.F32, Shape: shape, Layout: layout}
}

// share is this replica's share of a tensor that all hold.
func (p *Replicas) share(x *tensor.Tensor) *tensor.Tensor {
	return ccl.Redistribute(p.flat(x), tensor.Shard(mesh.Axis0, 0))
}

// gather is the inverse of share.
func (p *Replicas) gather(share *tensor.Tensor, leaf *core.Tensor) *tensor.Tensor {
	return like(ccl.AllGather(share, mesh.Axis0), leaf)
}

// flat views this rank's shard as a vector on the line.
func (p *Replicas) flat(x *tensor.Tensor) *tensor.Tensor {
	t := core.Inside(x)
	return relabelled(x, core.Inside(p.line), core.Spec{Type: t.Type, Shape: []int{t.Count()}})
}

// like is the inverse of flat.
func like(x *tensor.Tensor, model *core.Tensor) *tensor.Tensor {
	return relabelled(x, model.Rank, model.As(x.Type()))
}

// terms views the replicas' vectors as the terms of a sum.
func terms(x *tensor.Tensor) *tensor.Tensor {
	t := core.Inside(x)
	return relabelled(x, t.Rank, t.Like(t.Shape, core.Layout{{State: core.Partial}}))
}

func relabelled(x *tensor.Tensor, r *core.Rank, spec core.Spec) *tensor.Tensor {
	return handle(core.Apply(replicating, relabel{rank: r, spec: spec}, core.Inside(x)))
}

// relabel is the primitive that gives a rank's own elements another shape, layout and view of the mesh.
type relabel struct {
	rank *core.Rank
	spec core.Spec
}

func (relabel) Accepts(int) core.Form { return core.AnyPlain }

func (p relabel) Infer(s *core.Signature) {
	s.Rank = p.rank
	s.View(0, p.spec)
}

func (relabel) Emit(*core.Emitter) {}
