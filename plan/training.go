package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/autograd"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/models"
	"github.com/weft/weft/optim"
	"github.com/weft/weft/tensor"
)

// TrainingOptions describes a step of package train, on one replica.
type TrainingOptions struct {
	// Options has Batch rows of PromptTokens each, and no MaxTokens.
	Options
	// These are as in train.Config. An adapter is on every linear layer but the head.
	MicroBatch, LoRARank int
}

// Training predicts the memory of fine-tuning a model with AdamW. It reads only config.json. The report's
// Weights include their masters and moments, and its Activations the gradients. It has no times.
func Training(ctx context.Context, name string, opt TrainingOptions) (*Report, error) {
	m, err := newMachine(opt.Profile, opt.Mesh)
	switch {
	case err != nil:
		return nil, err
	case len(opt.Mesh) > 2:
		return nil, fmt.Errorf("mesh %v: plan one replica, %v", opt.Mesh, opt.Mesh[:2])
	case opt.MaxTokens != 0:
		return nil, errors.New("training generates nothing: leave out the output's length (--max-tokens)")
	case opt.MicroBatch < 0 || opt.LoRARank < 0:
		return nil, errors.New("the micro-batch and the LoRA rank must not be negative")
	}
	w, err := openWorkload(ctx, name, opt.Options)
	if err != nil {
		return nil, err
	}
	defer w.ckpt.Close()
	tokens := 2048
	if w.Profile.accelerator() {
		tokens = 8192
	}
	rows := min(w.Batch, cmp.Or(opt.MicroBatch, max(tokens/w.PromptTokens, 1)))
	if rows*w.PromptTokens > maxLength {
		return nil, fmt.Errorf("a micro-batch has at most 2^24 tokens, not %d rows of %d", rows, w.PromptTokens)
	}
	return m.survey(ctx, w.Collectives, func(s *solo) error { return w.train(s, rows, opt.LoRARank) })
}

// train takes a step on one rank. One micro-batch stands for all.
func (w *workload) train(s *solo, rows, loraRank int) error {
	r := s.rank
	network, err := models.NewNetwork(r, w.ckpt, w.Precision)
	if err != nil {
		return err
	} else if w.PromptTokens > network.Context() {
		return fmt.Errorf("the rows have %d tokens, but the model's context is %d", w.PromptTokens, network.Context())
	}
	trained := layers.Parameters(r)
	if loraRank > 0 {
		adapter, err := layers.NewLoRA(r, layers.LoRAConfig{Rank: loraRank})
		if err != nil {
			return err
		}
		trained = adapter.Parameters()
	}
	leaves := layers.Train(trained...)
	adam := optim.NewAdamW(leaves, optim.AdamWConfig{Rate: optim.Constant(1, 0), MaxNorm: 1})
	s.loaded()
	var sum *optim.Accumulator
	if rows < w.Batch {
		sum = optim.NewAccumulator(leaves)
	}
	scope := tensor.Enter(r)
	defer scope.Exit()
	batch := layers.NewBatch(r, slices.Repeat([]layers.Entry{{IDs: make([]int, w.PromptTokens), Outputs: w.PromptTokens}}, rows)...)
	targets := tensor.Zeros(r, dtype.I32, tensor.Shape{rows * w.PromptTokens})
	_, grads := autograd.Grad(leaves, func() *tensor.Tensor { return layers.CrossEntropy(network.Forward(batch), targets) })
	if sum != nil {
		scope.Sweep()
		grads = sum.Take()
	}
	adam.Step(grads)
	return nil
}
