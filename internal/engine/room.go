package engine

import (
	"cmp"
	"sort"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/tensor"
)

// InitialTokens is the cache that a model starts with, if it may have as much. A CPU pays only
// for the pages that it touches, so it starts with more, and seldom has to move them.
func InitialTokens(accelerator bool) int {
	if accelerator {
		return 4096
	}
	return 32768
}

// stepBytes, and an eighth of the cache, are left for a step's own memory.
func stepBytes(r *core.Rank) int {
	if mesh.Device(r.Kind) == mesh.CPU {
		return 64 << 20
	}
	return 1 << 30
}

// CacheRoom is the most tokens of cache, from least to most, that fit in a share of the memory that
// every rank has left, with as many for the draft model. All ranks call it, before their first step.
func (w *Worker) CacheRoom(least, most int, share float64) (int, error) {
	if most <= least || mesh.Device(core.Inside(w.rank).Kind) == mesh.Meta {
		return most, nil
	}
	return w.room(least, most, share, 0, func(tokens int) int { return w.bytes(tokens) + w.Draft.bytes(tokens) })
}

// room takes the cache to have so many bytes already.
func (w *Worker) room(least, most int, share float64, held int, bytesOf func(tokens int) int) (int, error) {
	scope := tensor.Enter(w.rank)
	defer scope.Exit()
	// Ranks may share a device, so none looks while another allocates.
	ccl.Barrier(w.rank, mesh.All)
	err := w.rank.Sync()
	r := core.Inside(w.rank)
	free := share * float64(r.Device.Available()-stepBytes(r))
	tokens := least + sort.Search(most-least, func(i int) bool {
		bytes := bytesOf(least + i + 1)
		return float64(bytes+bytes/8-held) > free
	})
	own := tensor.FromLocal(w.rank, []int32{int32(tokens)}, tensor.Shape{1}, tensor.Partial(mesh.All))
	all, readErr := tensor.Read[int32](ccl.AllReduce(own, mesh.All, ccl.Options{Reduce: ccl.Min}))
	if err := cmp.Or(err, readErr); err != nil {
		return 0, err
	}
	return int(all[0]), nil
}

// bytes is this rank's memory for the cache, once it has expanded to so many tokens.
func (w *Worker) bytes(tokens int) int {
	if w == nil {
		return 0
	}
	c := w.config
	c.Initial = tokens
	return w.cache.Bytes(c)
}

// expand gives the cache so many tokens, or as many as every rank has the memory for. The
// graphs name its old pages, and are captured again when they are next needed.
func (w *Worker) expand(tokens int) (err error) {
	if tokens <= w.size {
		return nil
	}
	if tokens, err = w.room(w.size, tokens, 1, w.bytes(w.size), w.bytes); err != nil || tokens == w.size {
		return err
	}
	for _, g := range w.graphs {
		g.close()
	}
	w.cache.Expand(tokens)
	w.size = tokens
	return nil
}
