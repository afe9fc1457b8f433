package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/dataset"
	"github.com/weft/weft/models"
)

type scoreFlags struct {
	sharedFlags
	adapter  adapterFlags
	data     string
	perToken bool
	context  int
	lines    []dataset.Line
}

func scoreCommand() *cobra.Command {
	var f scoreFlags
	c := &cobra.Command{
		Use:   "score MODEL --data FILE",
		Short: "Print a model's loss and perplexity on some data",
		Long: "Print a model's loss and perplexity on some data. FILE is JSON Lines, and each row has text,\n" +
			"messages (of which the assistant's count), prompt and completion, or input_ids.",
		RunE: f.run,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || f.data == "" {
				return errors.New("score takes a model and a file, as in: weft score openai-community/gpt2 --data rows.jsonl")
			}
			return nil
		},
	}
	f.registerForModel(c)
	f.adapter.register(c)
	flags := c.Flags()
	flags.StringVar(&f.data, "data", "", "the rows to score: a `FILE` of JSON Lines, or - for standard input")
	flags.BoolVar(&f.perToken, "per-token", false, "print JSON, with each row's ids and log-probabilities too")
	flags.IntVar(&f.context, "context", 0, "the most tokens in a row (default: the model's limit, up to 32768)")
	return c
}

func (f *scoreFlags) run(c *cobra.Command, args []string) error {
	opt, err := f.options(c)
	if err = cmp.Or(err, f.adapter.apply(&opt)); err == nil && firstProcess() {
		err = f.read(c)
	}
	if err != nil {
		return err
	}
	opt.Context = f.context
	return withModel(c, args[0], opt, f.score)
}

// read takes the whole file, so that a fault in its last line does not wait for a model.
func (f *scoreFlags) read(c *cobra.Command) error {
	in := c.InOrStdin()
	if f.data == fromInput {
		f.data = "standard input"
	} else {
		file, err := os.Open(f.data)
		if err != nil {
			return fmt.Errorf("--data: %w", err)
		}
		defer file.Close()
		in = file
	}
	for line, err := range dataset.Read(in) {
		if err != nil {
			return fmt.Errorf("%s: %w", f.data, err)
		}
		f.lines = append(f.lines, line)
	}
	if len(f.lines) == 0 {
		return fmt.Errorf("%s has no rows", f.data)
	}
	return nil
}

type scoreResult struct {
	Tokens     int        `json:"tokens"`
	Loss       float64    `json:"loss"`
	Perplexity float64    `json:"perplexity"`
	Rows       []scoreRow `json:"rows,omitempty"`
}

type scoreRow struct {
	Line     int       `json:"line"`
	IDs      []int     `json:"ids"`
	LogProbs []float32 `json:"logprobs"`
	Counted  []bool    `json:"counted"`
}

// rowsInFlight lets short rows share steps.
const rowsInFlight = 32

func (f *scoreFlags) score(c *cobra.Command, m *models.Model) error {
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	type outcome struct {
		models.Scores
		err error
	}
	// Rows are added up in order, so that the sum's bits and the first error never vary.
	var result scoreResult
	var pending []chan outcome
	for i, line := range f.lines {
		for _, next := range f.lines[i+len(pending) : min(i+rowsInFlight, len(f.lines))] {
			done := make(chan outcome, 1)
			go func() {
				scores, err := m.Score(ctx, models.Input(next.Row))
				done <- outcome{scores, err}
			}()
			pending = append(pending, done)
		}
		row := <-pending[0]
		if pending = pending[1:]; errors.Is(row.err, models.ErrEncoder) {
			return row.err
		} else if row.err != nil {
			return fmt.Errorf("%s: line %d: %w", f.data, line.Number, row.err)
		}
		sum, tokens := row.Loss()
		if result.Loss, result.Tokens = result.Loss+sum, result.Tokens+tokens; f.perToken {
			result.Rows = append(result.Rows, scoreRow{line.Number, append([]int{}, row.IDs...), append([]float32{}, row.LogProbs...), append([]bool{}, row.Counted...)})
		}
	}
	if result.Tokens == 0 {
		return fmt.Errorf("%s has no token that counts: a row's first does not, and in messages only the assistant's do", f.data)
	}
	result.Loss /= float64(result.Tokens)
	result.Perplexity = min(math.Exp(result.Loss), math.MaxFloat64) // JSON has no infinity
	if f.json || f.perToken {
		return printJSON(c, result)
	}
	_, err := fmt.Fprintf(c.OutOrStdout(), "%d tokens, loss %.6g, perplexity %.6g\n", result.Tokens, result.Loss, result.Perplexity)
	return err
}
