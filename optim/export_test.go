package optim

import "github.com/weft/weft/tensor"

// HeldMoment is what this rank keeps of a leaf's first moment.
func HeldMoment(o *Optimizer, leaf int) *tensor.Tensor { return handle(o.slots[leaf].first) }
