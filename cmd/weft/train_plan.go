package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft/weft/models"
	"github.com/weft/weft/plan"
)

type trainingPlan struct {
	Bytes       int         `json:"bytes_per_rank"`
	DeviceBytes int         `json:"device_bytes"`
	Fits        bool        `json:"fits"`
	Memory      plan.Memory `json:"memory"`
}

func (f *planFlags) predictTraining(c *cobra.Command, model string, shared models.Options) error {
	profile, err := f.loadProfile()
	if err = cmp.Or(err, f.check(c)); err != nil {
		return err
	}
	r, err := plan.Training(c.Context(), model, plan.TrainingOptions{MicroBatch: f.microBatch, LoRARank: f.loraRank, Options: plan.Options{
		Profile: profile, Mesh: shared.Mesh.Shape, Precision: shared.Precision, Collectives: shared.Collectives, Batch: f.batch, PromptTokens: f.promptTokens,
	}})
	if err != nil {
		return err
	}
	m := r.Memory
	if f.json {
		return printJSON(c, trainingPlan{m.Total(), r.DeviceBytes, r.Fits(), m})
	}
	_, err = fmt.Fprintf(c.OutOrStdout(), "%s, mesh %v, training on %d rows of %d tokens\nmemory  %s of %s on a rank: %s\n"+
		"        weights and optimiser %s, activations and gradients %s, heap %s\n", r.Profile, r.Mesh, f.batch, f.promptTokens,
		showBytes(m.Total()), showBytes(r.DeviceBytes), showFit(r), showBytes(m.Weights), showBytes(m.Activations), showBytes(m.Heap))
	return err
}
