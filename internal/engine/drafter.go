package engine

import "slices"

// A drafter has a smaller model guess the next tokens. Each guess is a job for a scheduler of its
// own, whose prefix cache so keeps what the model has read, and cuts back what was rejected.
type drafter struct {
	*Scheduler
	run        func(*Step) ([]Drawn, bool)
	vocabulary int // the ids that both models have
}

// draftConfig is that of the scheduler of a draft model, which has some layers and a context.
func (c Config) draftConfig(layers Layers, context int) Config {
	draft := Config{Cache: c.Cache, Layers: layers, Accelerator: c.Accelerator, PromptChunk: c.PromptChunk}
	if draft.Cache.Context = context; c.PromptChunk == 0 && !c.Accelerator {
		draft.PromptChunk = longestPause + MaxDrafts // few, as streams wait, but enough to catch up at once
	}
	return draft
}

// draftBy has a model draft for the jobs. Run carries out one of its steps, or fails.
func (s *Scheduler) draftBy(model *Scheduler, vocabulary int, run func(*Step) ([]Drawn, bool)) {
	model.prefixes.slack = MaxDrafts
	s.drafter = &drafter{model, run, vocabulary}
}

func (d *drafter) foreign(id int) bool { return id >= d.vocabulary }

// propose gives drafts to the jobs that want some. One whose prompt the model has yet to read
// goes on without, so that no stream waits for more than a chunk of that.
func (d *drafter) propose(jobs []*Job) {
	steps := 0
	for _, j := range jobs {
		limit := min(j.wanted, d.config.Cache.Context-len(j.ids)+1)
		if limit > 0 && j.asked == nil && !slices.ContainsFunc(j.ids, d.foreign) {
			// With the job's own noise, the two models draw alike wherever they nearly agree.
			choice := Choice{
				Bias: j.Bias, Repetition: j.Repetition,
				Temperature: j.Temperature, TopP: j.TopP, TopK: j.TopK, MinP: j.MinP, Seed: j.Seed, Sample: j.Sample,
			}
			j.asked = NewJob(j.ctx, Request{Prompt: j.ids, Limit: limit, Salt: j.Salt, Choice: choice})
			j.asked.given, j.asked.realm = j.given, j.realm
			d.Add(j.asked)
		}
		if j.asked != nil {
			steps = max(steps, j.asked.Limit)
		}
	}
	for range steps {
		step := d.Plan()
		if step == nil {
			break
		}
		drawn, ok := d.run(step)
		if !ok {
			return
		}
		reading := len(step.Draws) < len(step.Feeds)
		if d.Deliver(drawn); reading {
			break
		}
	}
	for _, j := range jobs {
		if j.asked != nil {
			d.collect(j)
		}
	}
}

// collect takes what the model has guessed so far, unless the job has gone on since it asked.
func (d *drafter) collect(j *Job) {
	drafts := j.asked.ids[len(j.asked.Prompt):]
	current := len(j.asked.Prompt) == len(j.ids) && j.wanted > 0
	if current && !slices.ContainsFunc(drafts, d.foreign) {
		j.drafts = j.admit(slices.Clip(drafts[:min(len(drafts), j.wanted)]))
	}
	if j.asked.family.left > 0 {
		return
	}
	if j.asked = nil; current && len(j.drafts) == 0 {
		j.miss() // as a job with a hook always does
	}
}
