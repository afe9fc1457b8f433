// Package optim changes leaves by their gradients: AdamW and SGD, with clipping, schedules and
// accumulation over micro-batches.
//
// Each rank updates its own shards in place, with one device operation for each leaf. The step count,
// the learning rate and the choice to skip a step all stay on the device, so a whole step of
// training can be captured:
//
//	adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Cosine(1e-3, 0, 10, 100), MaxNorm: 1})
//	step := tensor.Capture(r, func() {
//		_, grads := autograd.Grad(leaves, loss)
//		adam.Step(grads)
//	})
package optim
