package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/traffic"
)

type benchServeFlags struct {
	load             traffic.Load
	model, key, form string
	temperature      float64
	timeout          time.Duration
	ignoreEOS, json  bool
}

const maxClients = 1 << 14

func benchServeCommand() *cobra.Command {
	var f benchServeFlags
	c := &cobra.Command{
		Use:   "serve URL",
		Short: "Time a server that speaks OpenAI's protocol",
		Long: "Time a server that speaks OpenAI's protocol, after one request to warm up. Each client streams one reply after another,\n" +
			"to random prompts that no cache has seen. URL is the server's address, or the base that OpenAI's clients take.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("bench serve takes the URL of one server, but got %d arguments", len(args))
			}
			return nil
		},
		RunE: f.run,
	}
	flags := c.Flags()
	flags.IntVar(&f.load.Clients, "clients", 16, "requests at once")
	flags.IntVar(&f.load.Requests, "requests", 0, "requests in all (default: 4 for each client)")
	flags.IntVar(&f.load.PromptTokens, "prompt-tokens", 128, "the length of each prompt")
	flags.IntVar(&f.load.MaxTokens, "max-tokens", 128, "tokens to generate for each")
	flags.Uint64Var(&f.load.Seed, "seed", 0, "repeats the prompts of an earlier run (default: random)")
	flags.StringVar(&f.form, "prompts", "ids", "ids or text for /completions, or chat for /chat/completions")
	flags.StringVar(&f.model, "model", "", "the model to ask for (default: the first that the server lists)")
	flags.StringVar(&f.key, "api-key", "", "the server's key; none is read from the environment")
	flags.Float64Var(&f.temperature, "temperature", 0, "0 always takes the likeliest token")
	flags.BoolVar(&f.ignoreEOS, "ignore-eos", true, "ask for replies of the full length; set it to false for a server that refuses")
	flags.DurationVar(&f.timeout, "timeout", 10*time.Minute, "the longest that a request may take")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	return c
}

func (f *benchServeFlags) check(c *cobra.Command) error {
	if !c.Flags().Changed("requests") {
		f.load.Requests = 4 * f.load.Clients
	}
	if !c.Flags().Changed("seed") {
		f.load.Seed = rand.Uint64()
	}
	switch l := f.load; {
	case l.Clients > maxClients:
		return fmt.Errorf("--clients is at most %d, not %d", maxClients, l.Clients)
	case max(l.Requests, l.PromptTokens, l.MaxTokens) > maxCount:
		return fmt.Errorf("--requests, --prompt-tokens and --max-tokens are at most 2^24, not %d", max(l.Requests, l.PromptTokens, l.MaxTokens))
	case !slices.Contains([]traffic.Form{traffic.IDs, traffic.Text, traffic.Chat}, traffic.Form(f.form)):
		return fmt.Errorf("--prompts %q: use ids, text or chat", f.form)
	case !(f.temperature >= 0) || math.IsInf(f.temperature, 0):
		return fmt.Errorf("--temperature must be finite and not negative, but is %v", f.temperature)
	case f.timeout <= 0:
		return fmt.Errorf("--timeout must be positive, not %v", f.timeout)
	}
	return atLeastOne(c, "clients", "requests", "prompt-tokens", "max-tokens")
}

func (f *benchServeFlags) run(c *cobra.Command, args []string) error {
	client, err := traffic.NewClient(args[0], f.load.Clients)
	if err = cmp.Or(err, f.check(c)); err != nil {
		return err
	}
	defer client.Close()
	client.Model, client.Key, client.Form, client.Temperature, client.IgnoreEOS = f.model, f.key, traffic.Form(f.form), f.temperature, f.ignoreEOS
	late := fmt.Errorf("no whole answer within the --timeout of %v", f.timeout)
	if f.model == "" {
		ctx, cancel := context.WithTimeoutCause(c.Context(), f.timeout, late)
		defer cancel()
		if client.Model, err = client.FirstModel(ctx); err != nil {
			return err
		}
	}
	send := func(ctx context.Context, prompt []int, maxTokens int, arrived func()) (traffic.Usage, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, f.timeout, late)
		defer cancel()
		return client.Send(ctx, prompt, maxTokens, arrived)
	}
	warmUp := traffic.Load{Clients: 1, Requests: 1, PromptTokens: f.load.PromptTokens, MaxTokens: min(f.load.MaxTokens, 8), Seed: ^f.load.Seed}
	if _, err := warmUp.Run(c.Context(), send); err != nil {
		return err
	}
	report, err := f.load.Run(c.Context(), send)
	if err != nil {
		return err
	}
	if f.json {
		return printJSON(c, report)
	}
	_, err = fmt.Fprintln(c.OutOrStdout(), report)
	return err
}
