package reply

import (
	"regexp"
	"strings"
)

var (
	recipientPattern = regexp.MustCompile(`\bto=(?:functions\.)?([^\s<]+)`)
	analysisPattern  = regexp.MustCompile(`<\|channel\|>\s*analysis`)
	headerWords      = regexp.MustCompile(`^\s*assistant|<\|channel\|>\s*(analysis|commentary|final)?|<\|constrain\|>`)
)

// enterMessage follows harmony, in which a message's header has its channel and any
// recipient, in either order.
func (p *Parser) enterMessage(tag string) {
	switch tag {
	case "<|channel|>", "<|constrain|>":
		p.state = heading
		p.held.WriteString(tag)
		return
	case "<|message|>":
		header := p.held.String()
		if to := recipientPattern.FindStringSubmatch(header); to != nil && len(p.tools) > 0 {
			p.state, p.recipient = calling, to[1]
		} else if p.state = content; analysisPattern.MatchString(header) {
			p.state = reasoning
			p.reasoning.newMessage()
		} else {
			p.content.newMessage()
		}
	default:
		p.state = heading
		p.abandonHeader()
	}
	p.held.Reset()
}

// abandonHeader keeps any text that the model wrote in a header that no message followed.
func (p *Parser) abandonHeader() {
	if text := headerWords.ReplaceAllString(p.held.String(), ""); strings.TrimSpace(text) != "" {
		p.content.newMessage()
		p.content.write(text)
	}
}
