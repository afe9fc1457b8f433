package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/models"
)

// adapterFlags is a PEFT adapter to apply over the model.
type adapterFlags struct {
	given []string
	merge bool
	names bool // may be given, as NAME=DIR
}

func (f *adapterFlags) register(c *cobra.Command) {
	flags := c.Flags()
	usage := "apply the LoRA adapter in this `DIR`, or of this Hugging Face name"
	if f.names {
		usage += "; NAME=DIR, repeated, applies each to the requests whose model is NAME"
	}
	flags.StringArrayVar(&f.given, "adapter", nil, usage)
	flags.BoolVar(&f.merge, "merge-adapter", false, "add the adapter to float weights as they load: faster, but rounded to their type")
}

func (f *adapterFlags) apply(opt *models.Options) error {
	opt.MergeAdapter, opt.Adapters = f.merge, map[string]string{}
	for _, adapter := range f.given {
		name, dir, named := strings.Cut(adapter, "=")
		_, err := os.Stat(adapter) // a folder such as lr=1e-4 is no name
		switch named = named && f.names && err != nil; {
		case named && (name == "" || dir == "" || opt.Adapters[name] != ""):
			return fmt.Errorf("--adapter %s: write NAME=DIR, with each name once", adapter)
		case named:
			opt.Adapters[name] = dir
		case adapter == "" || opt.Adapter != "":
			return errors.New("--adapter takes one folder or Hugging Face name; weft serve takes more, as NAME=DIR")
		default:
			opt.Adapter = adapter
		}
	}
	return nil
}
