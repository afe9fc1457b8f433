package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/npy"
	"github.com/weft/weft/internal/speed"
	"github.com/weft/weft/models"
	"github.com/weft/weft/tokenizer"
)

const (
	defaultModel  = "HuggingFaceTB/SmolLM2-135M-Instruct"
	defaultPrompt = "Explain in two sentences how a loom weaves cloth."
)

type runFlags struct {
	sharedFlags
	adapter            adapterFlags
	sampling           samplingFlags
	drafts             draftFlags
	request            models.Request
	system             string
	model              string
	ids, logits, trace string
	context            int
	input              *input // if the prompt may come from there
}

func runCommand() *cobra.Command {
	var f runFlags
	c := &cobra.Command{
		Use:   "run [MODEL] [PROMPT]",
		Short: "Stream generated text",
		Long: "Stream generated text. MODEL is a folder or a Hugging Face name; the default is " + defaultModel + ".\n" +
			"A lone argument that cannot be a model, such as a sentence, is the prompt.\n" +
			"A PROMPT of - is read from standard input. With no PROMPT, so is input that is piped in.",
		RunE: f.run,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 2 {
				return fmt.Errorf("run takes a model and a prompt, but got %d arguments: put the prompt in quotes", len(args))
			}
			return nil
		},
	}
	f.registerForModel(c)
	f.adapter.register(c)
	flags := c.Flags()
	flags.IntVar(&f.request.MaxTokens, "max-tokens", 256, "the most tokens to generate")
	f.sampling.register(c)
	f.drafts.register(c)
	flags.StringVar(&f.system, "system", "", "a system message, for a model with a chat template")
	flags.BoolVar(&f.request.Raw, "raw", false, "continue the prompt as it is, with no chat template")
	flags.BoolVar(&f.request.IgnoreEOS, "ignore-eos", false, "carry on past an end-of-sequence token")
	flags.StringVar(&f.ids, "ids", "", "the prompt as token ids, such as 1,2,3; needs no tokenizer")
	flags.StringVar(&f.logits, "logits", "", "write the prompt's logits to this `FILE`, as a float32 .npy")
	flags.StringVar(&f.trace, "trace", "", "write each rank's operations and waits to this `FILE`, for Perfetto")
	flags.IntVar(&f.context, "context", 0, "the most tokens in prompt and continuation (default: the model's, up to 32768)")
	return c
}

// parse completes the request, and checks it before any model is downloaded.
func (f *runFlags) parse(c *cobra.Command, args []string) (err error) {
	f.model = defaultModel
	if len(args) == 2 || len(args) == 1 && !isPrompt(args[0]) {
		f.model, args = args[0], args[1:]
	}
	switch hasIDs := c.Flags().Changed("ids"); {
	case hasIDs && len(args) == 1:
		return errors.New("give a prompt or --ids, not both")
	case c.Flags().Changed("system") && (hasIDs || f.request.Raw):
		return errors.New("--system needs the chat template, which --raw and --ids leave out")
	case hasIDs:
		f.request.IDs, err = parseIDs(f.ids)
	case len(args) == 1 && args[0] != fromInput:
		f.request.Prompt = args[0]
	default:
		f.request.Prompt = defaultPrompt
		if firstProcess() {
			f.input = readInput(c.InOrStdin(), len(args) == 1)
		}
	}
	err = cmp.Or(err, f.sampling.check(c))
	f.sampling.apply(c, &f.request)
	return cmp.Or(err, atLeastOne(c, "max-tokens"), f.request.Check())
}

// parseIDs also reads a list as Python or JSON prints it.
func parseIDs(text string) (ids []int, err error) {
	for field := range strings.FieldsFuncSeq(strings.Trim(text, "[]"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		id, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("--ids: %q is not a token id; write them as 1,2,3", field)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (f *runFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	if err = cmp.Or(err, f.parse(c, args), f.adapter.apply(&opt)); err != nil {
		return err
	}
	opt.Context, opt.MaxBatch = f.context, 1
	f.drafts.apply(&opt)
	var trace bytes.Buffer
	if f.trace != "" {
		opt.Trace = &trace
	}
	if err := withModel(c, f.model, opt, f.generate); err != nil || !firstProcess() {
		return err
	}
	return save("--trace", f.trace, func(w io.Writer) error {
		_, err := trace.WriteTo(w)
		return err
	})
}

// withModel loads a model, has the process that leads use it, and closes it.
func withModel(c *cobra.Command, name string, opt models.Options, use func(*cobra.Command, *models.Model) error) error {
	opt.Progress = downloadBars(c.ErrOrStderr())
	m, err := models.Load(c.Context(), name, opt)
	if err != nil {
		return err
	}
	if !m.Leads() {
		return m.Close() // which serves rank 0 until it is done
	}
	return cmp.Or(use(c, m), m.Close())
}

func (f *runFlags) generate(c *cobra.Command, m *models.Model) (err error) {
	if f.input != nil {
		if f.request.Prompt, err = f.input.prompt(c.Context(), c.ErrOrStderr()); err != nil {
			return err
		}
	}
	if c.Flags().Changed("system") && f.request.Prompt != "" {
		f.request.Messages = []tokenizer.Message{{Role: "system", Content: f.system}, {Role: "user", Content: f.request.Prompt}}
		f.request.Prompt = ""
	}
	if f.logits != "" {
		if err := writeLogits(c.Context(), m, f.request, f.logits); err != nil {
			return err
		}
	}
	stream, err := m.Generate(c.Context(), f.request)
	if err != nil {
		return err
	}
	if !f.json {
		_, unreadable := m.Tokenizer()
		if err := printTokens(c.OutOrStdout(), stream, unreadable != nil); err != nil {
			return err
		}
	}
	result, err := stream.Result()
	if err != nil {
		return err
	}
	rates := speed.Of(result)
	if f.json {
		return printJSON(c, runResult{result.PromptIDs, result.IDs, result.Text, result.Finish, rates})
	}
	if isTerminal(c.ErrOrStderr()) {
		fmt.Fprintf(c.ErrOrStderr(), "[%v]\n", rates)
	}
	return nil
}

type runResult struct {
	PromptIDs []int         `json:"prompt_ids"`
	IDs       []int         `json:"ids"`
	Text      string        `json:"text"`
	Finish    models.Finish `json:"finish"`
	speed.Rates
}

func printTokens(w io.Writer, stream *models.Stream, asIDs bool) error {
	separator := ""
	for token := range stream.Tokens() {
		if asIDs {
			token.Text, separator = separator+strconv.Itoa(token.ID), ","
		}
		if _, err := io.WriteString(w, token.Text); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(w)
	return err
}

func writeLogits(ctx context.Context, m *models.Model, r models.Request, path string) error {
	logits, err := m.Logits(ctx, r)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("--logits: %w", err)
	}
	err = npy.Write(file, []int{len(logits) / m.Vocabulary(), m.Vocabulary()}, logits)
	return errors.Join(err, file.Close())
}
