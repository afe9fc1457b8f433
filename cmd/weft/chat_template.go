package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/textfile"
	"github.com/weft/weft/models"
)

const maxTemplateBytes = 1 << 20

// templateFlag is the path of a chat template.
type templateFlag string

func (f *templateFlag) register(c *cobra.Command) {
	c.Flags().StringVar((*string)(f), "chat-template", "", "use the Jinja template in this `FILE` in place of the model's")
}

func (f templateFlag) apply(opt *models.Options) (err error) {
	if f == "" {
		return nil
	}
	if opt.ChatTemplate, err = textfile.Read(string(f), maxTemplateBytes); err != nil {
		return fmt.Errorf("--chat-template: %w", err)
	}
	if opt.ChatTemplate == "" {
		return fmt.Errorf("--chat-template: %s is empty", f)
	}
	return nil
}
