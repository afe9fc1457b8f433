package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/textfile"
	"github.com/weft/weft/models"
)

// registerSampling has the flags that change how a token is drawn, but not how many are.
func registerSampling(c *cobra.Command, r *models.Request) {
	flags := c.Flags()
	flags.Float64Var(&r.Temperature, "temperature", 0, "0 always takes the likeliest token")
	flags.Float64Var(&r.TopP, "top-p", 0, "with a temperature, sample from the likeliest tokens that add up to this probability")
	flags.IntVar(&r.TopK, "top-k", 0, "with a temperature, sample from this many of the likeliest tokens; 0 is all")
	flags.Float64Var(&r.MinP, "min-p", 0, "with a temperature, drop the tokens that have less than this share of the likeliest one's probability")
	flags.Float64Var(&r.RepetitionPenalty, "repetition-penalty", 0, "above 1, makes the tokens of the prompt and of the reply less likely")
	flags.Float64Var(&r.PresencePenalty, "presence-penalty", 0, "taken from the logit of each token that the reply has used")
	flags.Float64Var(&r.FrequencyPenalty, "frequency-penalty", 0, "taken from a token's logit for each time that the reply has used it")
	flags.Uint64Var(&r.Seed, "seed", 0, "makes sampling repeatable (default: random)")
}

// parseSampling completes the settings, and checks them before any model is downloaded.
func parseSampling(c *cobra.Command, r *models.Request) error {
	// A request takes 0 as "none", which is not what someone who types it means.
	switch given := c.Flags().Changed; {
	case given("top-p") && r.TopP == 0:
		return errors.New("--top-p must be above 0: for the likeliest token, use --temperature 0")
	case given("repetition-penalty") && r.RepetitionPenalty == 0:
		return errors.New("--repetition-penalty must be above 0: for none, use 1")
	case !given("seed"):
		r.Seed = rand.Uint64()
	}
	trial := *r
	trial.IDs = []int{0}
	return trial.Check()
}

// samplingFlags is how a reply is chosen, for the commands that write one.
type samplingFlags struct {
	given      models.Request
	schemaFile string
}

// maxSchemaFile is above any schema that a model takes, so that the model states the limit.
const maxSchemaFile = 16 << 20

func (f *samplingFlags) register(c *cobra.Command) {
	registerSampling(c, &f.given)
	c.Flags().StringArrayVar(&f.given.Stop, "stop", nil, "end the reply before this `TEXT`; may be repeated")
	c.Flags().StringVar(&f.schemaFile, "schema", "", "make the reply JSON that fits the schema in this `FILE`")
}

// check needs no model.
func (f *samplingFlags) check(c *cobra.Command) error {
	if c.Flags().Changed("schema") {
		text, err := textfile.Read(f.schemaFile, maxSchemaFile)
		if err != nil {
			return fmt.Errorf("--schema: %w", err)
		}
		if err := json.Unmarshal([]byte(text), &f.given.Schema); err != nil {
			return fmt.Errorf("--schema: %s is not JSON: %w", f.schemaFile, err)
		}
	}
	return parseSampling(c, &f.given)
}

// apply sets the seed, and whatever else was given.
func (f *samplingFlags) apply(c *cobra.Command, r *models.Request) {
	r.Seed, r.Schema = f.given.Seed, f.given.Schema
	override(c, "temperature", &r.Temperature, f.given.Temperature)
	override(c, "top-p", &r.TopP, f.given.TopP)
	override(c, "top-k", &r.TopK, f.given.TopK)
	override(c, "min-p", &r.MinP, f.given.MinP)
	override(c, "repetition-penalty", &r.RepetitionPenalty, f.given.RepetitionPenalty)
	override(c, "presence-penalty", &r.PresencePenalty, f.given.PresencePenalty)
	override(c, "frequency-penalty", &r.FrequencyPenalty, f.given.FrequencyPenalty)
	override(c, "stop", &r.Stop, f.given.Stop)
}

func override[T any](c *cobra.Command, flag string, setting *T, value T) {
	if c.Flags().Changed(flag) {
		*setting = value
	}
}
