package checkpoint

import (
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// gatherElements bounds what is whole on a device at once.
const gatherElements = 4 << 20

// An array is a tensor to be saved, which has the shape of a parameter.
type array struct {
	name      string
	typ       dtype.Type
	parameter *core.Parameter
	// values holds the part that a use views, or is nil.
	values func(core.Use) core.Holder
}

// weightOf prefers a master to its rounded copy.
func weightOf(use core.Use) core.Holder {
	if leaf := use.Leaf(); leaf != nil {
		return core.Dense{Tensor: leaf}
	}
	return use.Holder
}

func handle(t *core.Tensor) *tensor.Tensor { return core.Handle[tensor.Tensor](t) }

// gather fills whole, which is nil on the ranks that do not write.
func (a array) gather(whole *core.Host) error {
	for _, use := range a.parameter.Uses {
		if err := a.gatherUse(use, whole); err != nil {
			return err
		}
	}
	return nil
}

func (a array) gatherUse(use core.Use, whole *core.Host) error {
	r := core.Handle[mesh.Rank](a.parameter.Rank)
	defer tensor.Enter(r).Exit()
	holder := a.values(use)
	if holder == nil {
		return nil
	}
	for first, rows := range pieces(r, holder) {
		if rows = ccl.Redistribute(rows); whole == nil {
			continue
		}
		values, err := tensor.ReadLocal[float32](rows)
		if err != nil {
			return err
		}
		place := use.Of(whole)
		if len(use.Shape) > 0 {
			place = place.Slice(0, core.Range{Start: first, End: first + rows.Shape()[0]})
		}
		place.Set(core.Encode(a.typ, values))
	}
	return r.Sync()
}

// pieces is a holder's values in short runs of rows. It frees all that is made for each.
func pieces(r *mesh.Rank, holder core.Holder) iter.Seq2[int, *tensor.Tensor] {
	return func(yield func(int, *tensor.Tensor) bool) {
		scope := tensor.Enter(r)
		defer scope.Exit()
		for first, rows := range holder.Values(saveOp) {
			if core.Product(rows.Shape) <= gatherElements {
				if !yield(first, handle(rows)) {
					return
				}
			} else {
				step := max(1, gatherElements/core.Product(rows.Shape[1:]))
				for start := 0; start < rows.Shape[0]; start += step {
					if !yield(first+start, tensor.Slice(handle(rows), 0, start, min(start+step, rows.Shape[0]))) {
						return
					}
					scope.Sweep(handle(rows))
				}
			}
			scope.Sweep()
		}
	}
}

// fromFirst is the first rank's numbers, of which every rank gives as many.
func fromFirst(r *mesh.Rank, numbers []int32) ([]int32, error) {
	defer tensor.Enter(r).Exit()
	return tensor.Read[int32](ccl.Broadcast(tensor.FromSlice(r, numbers, tensor.Shape{len(numbers)}), mesh.All, 0))
}

// share gives every rank the first one's error.
func share(r *mesh.Rank, own error) error {
	message := make([]int32, 512)
	if own != nil {
		copy(message, []rune(own.Error()))
	}
	message, err := fromFirst(r, message)
	switch {
	case own != nil:
		return own
	case err != nil || message[0] == 0:
		return err
	}
	return errors.New(string(slices.DeleteFunc(message, func(c rune) bool { return c == 0 })))
}

// requireSame refuses sub-meshes that hold different parts of a model, of which only the first would be saved.
func requireSame(r *mesh.Rank, arrays []array) error {
	hash := crc32.NewIEEE()
	for _, a := range arrays {
		fmt.Fprintln(hash, a.name, a.parameter.Shape)
	}
	own := int32(hash.Sum32())
	first, err := fromFirst(r, []int32{own})
	if err == nil && first[0] != own {
		core.PanicMisuse("%s: ranks 0 and %d hold different parameters: save each sub-mesh to a folder of its own", saveOp, r.Index(mesh.All))
	}
	return err
}
