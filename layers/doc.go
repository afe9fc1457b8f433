// Package layers is the parts of a transformer, split over any mesh.
//
// There is one layout. Axis 0 splits heads, the MLP's width and the vocabulary;
// axis 1 splits the hidden dimension:
//
//	weight                        outputs   inputs   result is partial on
//	Q, K, V, gate, up, LM head    axis 0    axis 1   axis 1
//	attention output, down        axis 1    axis 0   axis 0
//
// Activations are packed tokens × hidden, replicated along axis 0 and placed as
// [Hidden] along axis 1; a replicated input is cut down to that. [Embedding],
// [Attention] and [MLP] return a partial sum along axis 0, which the next norm
// reduces. The last two communicate along axis 1 only.
//
// Attention of another kind is written from its parts: [Rotary], [Slot.Store] and
// [Attend], over a [Cache] or, with [NewBatch], none.
//
// A layer is built from whole weights in host memory. Each rank copies its own
// slice, and keeps it until the mesh closes or its [Parameter] is freed.
//
// The same layers train: [Train] gives the leaves for some parameters, and [CrossEntropy] the loss.
package layers
