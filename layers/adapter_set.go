package layers

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/peft"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// AdapterSet is several adapters for inference, of which each sequence of a batch takes one or none.
//
// A layer holds them as one, whose rank is the sum of theirs, and each token keeps only its own adapter's
// columns of x·Aᵀ. So a pass has the same operations whichever it mixes, and one capture serves for all.
type AdapterSet struct {
	count   int
	choices *tensor.Tensor // during a pass that may need one: tokens × 1 of [Entry.Adapter]
}

// A joint is the changes that a set's adapters make to one module.
type joint struct {
	LowRank
	changes []LowRank
	owners  []int32 // of each row of A
}

// NewAdapterSet is [NewAdapter] for each of some lists of changes. They are numbered from 1.
func NewAdapterSet(r *mesh.Rank, adapters ...[]LowRank) (*AdapterSet, error) {
	byModule := map[string]*joint{}
	var joints []*joint
	for i, changes := range adapters {
		if _, err := checkChanges(core.Inside(r), changes); err != nil {
			return nil, fmt.Errorf("adapter %d: %w", i+1, err)
		}
		for _, c := range changes {
			module := peft.Canonical(c.Module)
			if byModule[module] == nil {
				byModule[module] = &joint{LowRank: LowRank{Module: module, Scale: 1}}
				joints = append(joints, byModule[module])
			}
			j := byModule[module]
			j.changes, j.owners = append(j.changes, c), append(j.owners, slices.Repeat([]int32{int32(i + 1)}, c.A.Shape()[0])...)
		}
	}
	var all []LowRank
	for _, j := range joints {
		if err := j.join(); err != nil {
			return nil, err
		}
		all = append(all, j.LowRank)
	}
	adapter, err := NewAdapter(r, all...)
	if err != nil {
		return nil, err
	}
	set := &AdapterSet{count: len(adapters)}
	for _, u := range adapter.updates {
		owners := byModule[u.module].owners
		u.set, u.owners = set, keep(u.a.Rank, dtype.I32, core.NewHost(dtype.I32, []int{len(owners)}, core.Bytes(owners)))
	}
	return set, nil
}

// join folds each scale into B, which must then be finite: other adapters' tokens multiply it by zero.
func (j *joint) join() error {
	var a, b []float32
	for _, c := range j.changes {
		owner := j.owners[len(a)/c.A.Shape()[1]]
		a = append(a, tensor.Values[float32](c.A)...)
		for _, v := range tensor.Values[float32](c.B.Transpose(0, 1)) {
			const largestF16 = 65504
			if v *= float32(c.Scale); !(math.Abs(float64(v)) <= largestF16) {
				return fmt.Errorf("adapter %d: the scaled B of %s has a value of %v", owner, j.Module, v)
			}
			b = append(b, v)
		}
	}
	rank := len(j.owners)
	j.A, j.B = tensor.NewHost(a, tensor.Shape{rank, len(a) / rank}), tensor.NewHost(b, tensor.Shape{rank, len(b) / rank}).Transpose(0, 1)
	return nil
}

// Forward runs a network's pass, in which each entry of the batch has its [Entry.Adapter]. It may be
// captured. The adapters apply in no other pass, and each layer that has one must take a row for every token.
func (s *AdapterSet) Forward(b *Batch, forward func(*Batch) *tensor.Tensor) *tensor.Tensor {
	const op = "layers.AdapterSet.Forward"
	if b.mustExist(op); b.rank.Taping() {
		core.PanicMisuse("%s has no gradient: train one layers.Adapter", op)
	}
	tokens := b.bounds.Tokens
	chosen := b.owners.host[3*tokens:]
	b.rank.EachRun(func() {
		if i := slices.IndexFunc(chosen, func(n int32) bool { return int(n) > s.count }); i >= 0 {
			core.PanicMisuse("%s: an entry has adapter %d, and the set has %d", op, chosen[i], s.count)
		}
	})
	if !b.decode && !slices.ContainsFunc(chosen, func(n int32) bool { return n != 0 }) {
		return forward(b)
	}
	scope := tensor.Enter(b.IDs().Rank())
	s.choices = tensor.Unsqueeze(tensor.Slice(handle(b.owners.tensor), 0, 3*tokens, 4*tokens), 1)
	defer func() { s.choices = nil }()
	return scope.Return(forward(b))
}

// idle reports whether the update is a set's that this pass has no use for.
func (u *update) idle() bool { return u.set != nil && u.set.choices == nil }

// chosen zeroes the columns of x·Aᵀ that are not those of a token's own adapter.
func (u *update) chosen(op string, h *tensor.Tensor) *tensor.Tensor {
	if rows, tokens := h.Shape()[0], u.set.choices.Shape()[0]; rows != tokens {
		core.PanicMisuse("%s: %s has a set of adapters, and so needs a row for each of %d tokens, not %d", op, u.module, tokens, rows)
	}
	return tensor.Where(tensor.Equal(u.set.choices, handle(u.owners)), h, tensor.Zeros(h.Rank(), h.Type(), tensor.Shape{1}))
}
