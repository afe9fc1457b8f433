package engine

// PromptChunk is the prompt tokens in one step: enough rows to keep the device
// busy, and few enough that other requests are not kept waiting.
func PromptChunk(accelerator bool) int {
	if accelerator {
		return 2048
	}
	return 512
}

// budget is the prompt tokens in a step on which so many streams wait.
//
// A CPU's decode step costs about as much as three prompt tokens, and one more for each
// stream. So beside them it reads for about eight steps' time. A GPU reads a whole chunk in ten.
func (s *Scheduler) budget(streams int) int {
	switch c := &s.config; {
	case c.PromptChunk > 0:
		return c.PromptChunk
	case c.Accelerator || streams == 0:
		return PromptChunk(c.Accelerator)
	}
	return min(8*(3+streams), PromptChunk(false))
}

// share gives each job that decodes its token, and the budget to the others, oldest first.
// But half is for the one with the least to read, so that a long prompt holds up no short one.
func (s *Scheduler) share() {
	var shortest *Job
	streams := 0
	for _, j := range s.running {
		if j.chunk = 0; j.decodes() {
			j.chunk, streams = 1, streams+min(len(j.ids)-len(j.Prompt), 1)
		} else if shortest == nil || j.unread() < shortest.unread() {
			shortest = j
		}
	}
	if shortest == nil {
		return
	}
	budget := s.budget(streams)
	budget -= shortest.extend(budget / 2)
	for _, j := range s.running {
		budget -= j.extend(budget)
	}
}

// extend adds up to so many ids to its chunk, which ends at its mark, and returns how many.
func (j *Job) extend(most int) int {
	end := len(j.ids)
	if j.sequence.Length < j.mark {
		end = j.mark
	}
	more := min(most, end-j.sequence.Length-j.chunk)
	j.chunk += more
	return more
}
