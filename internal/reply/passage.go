package reply

import "strings"

const whiteSpace = " \t\r\n"

// A passage is the content or the reasoning. It holds back white space, since that around
// tags belongs to the format. Between two texts it is kept.
type passage struct {
	out, space []byte
	started    bool // it has had more than white space
	byTag      bool // space touches a tag
}

func (s *passage) write(text string) {
	body := strings.TrimRight(text, whiteSpace)
	if text = text[len(body):]; body != "" {
		if !s.started && s.byTag {
			s.space, body = nil, strings.TrimLeft(body, whiteSpace)
		}
		s.out = append(append(s.out, s.space...), body...)
		s.space, s.started, s.byTag = s.space[:0], true, false
	}
	s.space = append(s.space, text...)
}

// trim notes a tag, so that white space here neither starts the passage nor ends it.
func (s *passage) trim() { s.byTag = true }

func (s *passage) newMessage() {
	if s.started {
		s.space, s.byTag = append(s.space, '\n'), true
	} else {
		s.space, s.byTag = nil, false
	}
}

func (s *passage) flush() {
	if !s.byTag {
		s.out, s.space = append(s.out, s.space...), nil
	}
}

func (s *passage) take() string {
	text := string(s.out)
	s.out = s.out[:0]
	return text
}
