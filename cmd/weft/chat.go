package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/weft/weft/models"
)

type chatFlags struct {
	sharedFlags
	adapter            adapterFlags
	sampling           samplingFlags
	template           templateFlag
	draft              draftFlags
	system             string
	maxTokens, context int
}

func chatCommand() *cobra.Command {
	var f chatFlags
	c := &cobra.Command{
		Use:   "chat [MODEL]",
		Short: "Hold a conversation in the terminal",
		Long: "Hold a conversation in the terminal. MODEL is a folder or a Hugging Face name; the default is " + defaultModel + ".\n" +
			"Sampling that no flag sets is the checkpoint's. Each line of piped input is a message.\n\n" + chatHelp,
		RunE: f.run,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("chat takes one model, but got %d arguments: for a single prompt, use weft run", len(args))
			}
			return nil
		},
	}
	f.registerForModel(c)
	f.adapter.register(c)
	f.sampling.register(c)
	f.template.register(c)
	f.draft.register(c)
	flags := c.Flags()
	flags.StringVar(&f.system, "system", "", "the system message")
	flags.IntVar(&f.maxTokens, "max-tokens", 0, "the most tokens in a reply (default: what the context has room for)")
	flags.IntVar(&f.context, "context", 0, "the most tokens in the conversation (default: the model's, up to 32768)")
	return c
}

func (f *chatFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	if err = cmp.Or(err, f.sampling.check(c), f.template.apply(&opt), f.adapter.apply(&opt)); err != nil {
		return err
	}
	if c.Flags().Changed("max-tokens") && f.maxTokens < 1 {
		return atLeastOne(c, "max-tokens")
	}
	f.draft.apply(&opt)
	// The second place lets a model with a sliding window keep the last prompt in its cache.
	opt.Context, opt.MaxBatch, opt.Progress = f.context, 2, downloadBars(c.ErrOrStderr())
	m, err := models.Load(c.Context(), cmp.Or(append(args, defaultModel)...), opt)
	if err != nil {
		return err
	}
	// From here Ctrl-C does not end the command's context. A launcher sends it to every
	// rank, and all but the first must outlive it.
	interrupts := make(chan os.Signal, 1)
	signal.Reset(os.Interrupt)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	if !m.Leads() {
		return m.Close() // which serves rank 0 until it is done
	}
	return cmp.Or(f.converse(c, m, interrupts), m.Close())
}

func (f *chatFlags) converse(c *cobra.Command, m *models.Model, interrupts <-chan os.Signal) error {
	t, err := m.Tokenizer()
	if err != nil {
		return err
	}
	if !t.HasChatTemplate() {
		return errors.New("the model has no chat template: choose an instruct model, give --chat-template, or use weft run")
	}
	request, err := m.Defaults()
	if err != nil {
		say(c.ErrOrStderr(), fmt.Errorf("going on without a default: %w", err))
	}
	f.sampling.apply(c, &request)
	request.MaxTokens, request.Parse = cmp.Or(f.maxTokens, request.MaxTokens), true
	talk := &conversation{
		command: c, model: m, tokenizer: t, request: request, json: f.json, system: f.system,
		input: newChatInput(c.InOrStdin(), c.ErrOrStderr()), interrupts: interrupts,
	}
	return talk.run()
}
