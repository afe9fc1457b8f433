package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weft/weft/models"
)

// adapterFlags is a PEFT adapter to apply over the model.
type adapterFlags struct {
	given []string
	merge bool
}

func (f *adapterFlags) register(c *cobra.Command) {
	flags := c.Flags()
	flags.StringArrayVar(&f.given, "adapter", nil, "apply the LoRA adapter in this `DIR`, or of this Hugging Face name")
	flags.BoolVar(&f.merge, "merge-adapter", false, "add the adapter to float weights as they load: faster, but rounded to their type")
}

func (f *adapterFlags) apply(opt *models.Options) error {
	opt.MergeAdapter = f.merge
	for _, adapter := range f.given {
		if adapter == "" || opt.Adapter != "" {
			return errors.New("--adapter takes one folder or Hugging Face name")
		}
		opt.Adapter = adapter
	}
	return nil
}
