package reply

import "strings"

// Stopper passes text on until the first of its stop strings.
type Stopper struct {
	Stops []string
	held  string
}

// Add returns the text that is now certain to come before any stop string, and whether
// one was found. Of several that this text completes, the one that starts first counts.
func (s *Stopper) Add(text string) (before string, found bool) {
	text = s.held + text
	end := len(text)
	for _, stop := range s.Stops {
		if at := strings.Index(text, stop); at >= 0 {
			end, found = min(end, at), true
		}
	}
	if s.held = ""; !found {
		end = unfinished(text, s.Stops)
		s.held = text[end:]
	}
	return text[:end], found
}

// Flush returns what was held back as the possible start of a stop string.
func (s *Stopper) Flush() (held string) {
	held, s.held = s.held, ""
	return held
}

// unfinished returns where text ends in the start of one of the strings, or else its length.
func unfinished(text string, strs []string) int {
	start := len(text)
	for _, s := range strs {
		for at := max(0, len(text)-len(s)+1); at < start; at++ {
			if text[at] == s[0] && strings.HasPrefix(s, text[at:]) {
				start = at
			}
		}
	}
	return start
}
