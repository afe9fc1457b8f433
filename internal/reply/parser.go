package reply

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/tokenizer"
)

// Delta is more of a reply. Its calls are whole, and their arguments are JSON objects.
type Delta struct {
	Content, Reasoning string
	Calls              []tokenizer.ToolCall
}

type state int

const (
	starting  state = iota // nothing but tags and white space since the start, or since reasoning
	reasoning              // inside Think
	content
	calling // in the text of a call
	heading // in the header of one of harmony's messages
	states
)

// Parser splits one reply. A call is given only once it is whole and well formed. The text
// of any other becomes content, without its tags.
type Parser struct {
	format      *Format
	tools       []tokenizer.Tool
	tags        [states][]string // what each state looks for
	expectsJSON bool

	state              state
	pending            string          // text that may be the start of a tag
	held               strings.Builder // the call or the header so far
	bare               bool            // no tag opened the call
	recipient          string          // of a message in harmony
	content, reasoning passage
	calls              []tokenizer.ToolCall
}

// NewParser starts a reply, in its reasoning if thinking. Without tools it looks for no calls.
func NewParser(f *Format, thinking bool, tools []tokenizer.Tool) *Parser {
	p := &Parser{format: f, tools: tools}
	if f.channels {
		all := f.callTags()
		p.tags = [states][]string{starting: all, reasoning: all, content: all, calling: f.closes, heading: all}
	} else {
		p.tags[reasoning] = f.Think.tags()
		if len(tools) > 0 {
			p.tags[content], p.tags[calling] = slices.Concat(f.opens, f.closes, f.dropped), slices.Concat(f.opens, f.closes)
		}
		p.tags[starting] = slices.Concat(p.tags[content], f.Think.tags(), f.response.tags())
	}
	if thinking {
		p.state = reasoning
		p.reasoning.trim()
	}
	return p
}

// ExpectJSON says, before any text, that the reply is calls or else a JSON value. No tag is
// then sought in its content, where a string may spell one.
func (p *Parser) ExpectJSON() { p.tags[content], p.expectsJSON = nil, true }

func (p Pair) tags() []string {
	if p.Open == "" {
		return nil
	}
	return []string{p.Open, p.Close}
}

// Add takes more of the reply, in which a tag may be spelled out.
func (p *Parser) Add(text string) Delta {
	p.pending += text
	for p.step(false) {
	}
	return p.take()
}

// AddSpecial takes the spelling of a special token. Like Decode, it drops one that
// means nothing where it stands.
func (p *Parser) AddSpecial(tag string) Delta {
	if p.state != calling && !slices.Contains(p.tags[p.state], tag) {
		return Delta{}
	}
	return p.Add(tag)
}

// Flush ends the reply. If it was cut off, an open call is no call, and what looks
// like the start of a tag is dropped.
func (p *Parser) Flush(cut bool) Delta {
	if at := unfinished(p.pending, p.awaited()); cut && utf8.RuneCountInString(p.pending[at:]) > 1 {
		p.pending = p.pending[:at]
	}
	for p.step(true) {
	}
	switch {
	case p.state == calling:
		p.endCall(!cut)
	case p.state == heading && !cut:
		p.abandonHeader()
	}
	p.content.flush()
	return p.take()
}

func (p *Parser) awaited() []string {
	if p.state == calling {
		return p.format.callTags()
	}
	return p.tags[p.state]
}

func (p *Parser) take() Delta {
	d := Delta{p.content.take(), p.reasoning.take(), p.calls}
	p.calls = nil
	return d
}

// step consumes pending text up to and including a tag, and reports whether to go on.
func (p *Parser) step(last bool) bool {
	if p.state == starting {
		return p.start(last)
	}
	at, tag := len(p.pending), ""
	if !last {
		at = unfinished(p.pending, p.awaited())
	}
	for _, t := range p.tags[p.state] {
		if i := strings.Index(p.pending, t); i >= 0 && (tag == "" || i < at) {
			at, tag = i, t
		}
	}
	switch text := p.pending[:at]; p.state {
	case reasoning:
		p.reasoning.write(text)
	case content:
		p.content.write(text)
	default:
		p.held.WriteString(text)
	}
	if len(p.tags[content]) == 0 {
		p.content.flush() // no tag can follow that would take white space with it
	}
	if p.pending = p.pending[at+len(tag):]; tag != "" {
		p.enter(tag)
	}
	return tag != ""
}

// start decides what a reply opens with. Reasoning can open only here, so that content
// may speak of its tags.
func (p *Parser) start(last bool) bool {
	if len(p.tags[starting]) == 0 {
		p.state = content
		return true
	}
	text := strings.TrimLeft(p.pending, whiteSpace)
	p.content.write(p.pending[:len(p.pending)-len(text)])
	p.pending = text
	for _, tag := range p.tags[starting] {
		if strings.HasPrefix(text, tag) {
			p.pending = text[len(tag):]
			p.content.trim()
			p.enter(tag)
			return true
		}
	}
	opens, may := p.untagged()
	switch {
	case opens && p.format.channels:
		p.state = heading
		p.content.trim()
	case opens:
		p.state, p.bare = calling, true
	case !last && (may || unfinished(text, p.tags[starting]) == 0):
		return false
	default:
		p.state = content
	}
	return true
}

// untagged reports whether the pending text opens a call or a header with no tag, or yet may.
func (p *Parser) untagged() (opens, may bool) {
	text, starts := p.pending, []string{"to=functions."}
	switch {
	case p.format.channels:
	case !p.format.bare || len(p.tools) == 0:
		return false, false
	default:
		text, starts = strings.Join(strings.Fields(text), ""), []string{`{"name":`, `{"type":"function"`}
	}
	for _, start := range starts {
		opens, may = opens || strings.HasPrefix(text, start), may || strings.HasPrefix(start, text)
	}
	return opens, may
}

// enter acts on a tag that the state was looking for.
func (p *Parser) enter(tag string) {
	f := p.format
	if p.state == calling {
		if f.inValue(p.held.String()) {
			p.held.WriteString(tag)
			return
		}
		p.endCall(true)
	}
	switch {
	case f.channels:
		p.enterMessage(tag)
	case tag == f.Think.Open && p.state == starting:
		p.state = reasoning
		p.reasoning.trim()
	case tag == f.Think.Close:
		p.state = starting
		p.content.trim()
	case tag == f.response.Open:
		p.state, p.tags[content] = content, append(p.tags[content], f.response.Close)
	case tag == f.response.Close:
		p.content.trim()
	case slices.Contains(f.opens, tag):
		p.state = calling
	}
}

// endCall gives the calls in the held text, if it may and can, and otherwise the text.
func (p *Parser) endCall(whole bool) {
	var calls []tokenizer.ToolCall
	var rest string
	switch text := p.held.String(); {
	case !whole:
	case p.format.channels:
		calls = oneCall(p.recipient, text)
	default:
		calls, rest = p.format.read(text, p.tools)
	}
	if len(p.format.closes) > 0 && strings.TrimSpace(rest) != "" {
		calls = nil // other text may follow a call, but cannot stand inside its tags
	}
	// With no tag, only its name tells a call from an answer in JSON.
	unknown := func(c tokenizer.ToolCall) bool { return findTool(p.tools, c.Name) == nil }
	if calls == nil || p.bare && slices.ContainsFunc(calls, unknown) {
		p.giveUp()
	} else {
		p.calls = append(p.calls, calls...)
		p.content.trim()
		p.content.write(rest)
	}
	if p.state, p.bare = content, false; p.expectsJSON && calls != nil {
		p.state = starting // for the next call
	}
	p.held.Reset()
}

func (p *Parser) giveUp() {
	text := p.held.String()
	if p.format.channels {
		text = p.recipient + " " + text
		p.content.newMessage()
	}
	for _, tag := range p.format.callTags() {
		text = strings.ReplaceAll(text, tag, " ")
	}
	if !p.bare {
		p.content.trim()
	}
	p.content.write(text)
	if !p.bare {
		p.content.trim()
	}
}
