package template

import (
	"maps"
	"slices"
	"strings"
)

type parser struct {
	tokens []token
	line   *int
	depth  int

	// Of the block being parsed:
	names       map[string]bool // see block.names
	conditional bool            // inside an if
	inLoop      bool

	reads map[string]int // how often each variable has been read
}

func parse(tokens []token, line *int) (_ block, reads map[string]int) {
	p := &parser{tokens: tokens, line: line, reads: map[string]int{}}
	return p.block(func() []numbered {
		statements, _ := p.statements("")
		return statements
	}), p.reads
}

func (p *parser) next() token {
	t := p.tokens[0]
	if *p.line = t.line; t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (t token) is(texts ...string) bool {
	return (t.kind == nameToken || t.kind == signToken) && slices.Contains(texts, t.text)
}

// at reports whether the next token is one of these keywords or signs.
func (p *parser) at(texts ...string) bool { return p.tokens[0].is(texts...) }

func (p *parser) accept(text string) bool {
	found := p.at(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		panic(p.expected(`"` + text + `"`))
	}
}

func (p *parser) expected(what string) fault {
	return faultf("expected %s, but found %.40q", what, p.next().text)
}

func (p *parser) name() string {
	if p.tokens[0].kind != nameToken {
		panic(p.expected("a name"))
	}
	return p.next().text
}

// nest goes one level deeper, until its result is called.
func (p *parser) nest() func() {
	if p.depth++; p.depth > maxDepth {
		panic(tooDeep())
	}
	return func() { p.depth-- }
}

// mention records a use of a variable in the block being parsed.
func (p *parser) mention(name string, assigned bool) {
	if _, seen := p.names[name]; !seen {
		p.names[name] = assigned && !p.conditional
	}
}

// block parses statements that have variables of their own.
func (p *parser) block(statements func() []numbered) block {
	names, conditional := p.names, p.conditional
	defer func() { p.names, p.conditional = names, conditional }()
	p.names, p.conditional = map[string]bool{}, false
	b := block{names: p.names}
	b.statements = statements()
	return b
}

// body parses the block that ends the statement of this keyword.
func (p *parser) body(keyword string) block {
	return p.block(func() []numbered {
		statements, _ := p.until(keyword, "end"+keyword)
		return statements
	})
}

// until closes the tag that opens a body, and parses the body.
func (p *parser) until(keyword string, ends ...string) (_ []numbered, end string) {
	p.accept(":")
	p.expect("%}")
	return p.statements(keyword, ends...)
}

// statements parses up to a tag that starts with one of ends, and takes that word.
func (p *parser) statements(keyword string, ends ...string) (statements []numbered, end string) {
	defer p.nest()()
	for opened := *p.line; ; {
		var s statement
		t := p.next()
		switch {
		case t.kind == endToken && keyword == "":
			return statements, ""
		case t.kind == endToken:
			*p.line = opened
			fail("%s has no end%[1]s", keyword)
		case t.kind == textToken:
			s = output{constant{literal(t.text)}}
		case t.is("{{"):
			s = output{p.tuple(p.expression)}
			p.expect("}}")
		case p.at(ends...):
			return statements, p.next().text
		default:
			s = p.statement()
			p.expect("%}")
		}
		statements = append(statements, numbered{s, t.line})
	}
}

func (p *parser) statement() statement {
	switch keyword := p.name(); keyword {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "with":
		return p.withStatement()
	case "filter":
		return filterStatement{p.filtered(keyword, p.filter)}
	case "macro":
		name := p.name()
		p.mention(name, true)
		return setStatement{target: variable(name), value: p.macro(keyword, name, p.signature())}
	case "call":
		return p.callStatement()
	case "generation": // marks what the model said, for training
		return output{call{callee: p.macro(keyword, keyword, signature{})}}
	case "break", "continue":
		if !p.inLoop {
			fail("%s is outside a loop", keyword)
		}
		return flow(keyword)
	case "autoescape", "block", "extends", "from", "import", "include", "print":
		panic(unsupported("the statement %q", keyword))
	default:
		if strings.HasPrefix(keyword, "end") || keyword == "else" || keyword == "elif" {
			fail("unexpected %q", keyword)
		}
		panic(faultf("unknown statement %q", keyword))
	}
}

func (p *parser) ifStatement() statement {
	conditional := p.conditional
	defer func() { p.conditional = conditional }()
	p.conditional = true
	var s ifStatement
	end := "elif"
	for end == "elif" {
		b := branch{line: *p.line, test: p.tuple(p.or)}
		b.body, end = p.until("if", "elif", "else", "endif")
		s = append(s, b)
	}
	if end == "else" {
		body, _ := p.until("if", "endif")
		s = append(s, branch{*p.line, constant{boolean(true)}, body})
	}
	return s
}

func (p *parser) forStatement() statement {
	s := forStatement{line: *p.line, target: p.target(false)}
	p.expect("in")
	s.over = p.tuple(p.or)
	if p.accept("if") {
		s.filter = p.block(func() []numbered {
			s.test = p.expression()
			return nil
		})
	}
	if p.at("recursive") {
		panic(unsupported("a recursive loop"))
	}
	inLoop, end := p.inLoop, ""
	p.inLoop = true
	s.body = p.block(func() (body []numbered) {
		body, end = p.until("for", "else", "endfor")
		return body
	})
	if p.inLoop = inLoop; end == "else" {
		s.otherwise = p.body("for")
	}
	return s
}

// target parses what is assigned to: a variable, a tuple of targets, or the
// attribute of a namespace.
func (p *parser) target(namespaced bool) expression {
	defer p.nest()()
	return p.tuple(func() expression {
		if p.accept("(") {
			target := p.target(false)
			p.expect(")")
			return target
		}
		name := p.name()
		if keywordConstants[name] != nil {
			fail("%s cannot be assigned to", name)
		}
		if namespaced && p.accept(".") {
			p.mention(name, false)
			return attribute{variable(name), p.name()}
		}
		return variable(name)
	})
}

func (p *parser) mentionAssigned(target expression) {
	switch target := target.(type) {
	case variable:
		p.mention(string(target), true)
	case listDisplay:
		for _, item := range target.items {
			p.mentionAssigned(item)
		}
	}
}

func (p *parser) setStatement() statement {
	target := p.target(true)
	defer p.mentionAssigned(target)
	if p.accept("=") {
		return setStatement{target, p.tuple(p.expression)}
	}
	return setBlock{target, p.filtered("set", func(text expression) expression { return text })}
}

// filtered parses a chain of filters, and the body that they are applied to.
func (p *parser) filtered(keyword string, first func(expression) expression) capture {
	filters := first(variable(captured))
	for p.accept("|") {
		filters = p.filter(filters)
	}
	return capture{filters, p.body(keyword)}
}

func (p *parser) withStatement() statement {
	var s withStatement
	for !p.at("%}") {
		if len(s.assignments) > 0 {
			p.expect(",")
		}
		target := p.target(false)
		p.expect("=")
		s.assignments = append(s.assignments, setStatement{target, p.expression()})
	}
	s.body = p.body("with")
	return s
}

func (p *parser) callStatement() statement {
	var parameters signature
	if p.at("(") {
		parameters = p.signature()
	}
	c, ok := p.expression().(call)
	if !ok {
		fail("call must be followed by the call of a macro")
	}
	c.named = append(c.named, keyword{"caller", p.macro("call", "caller", parameters)})
	return output{c}
}

type signature struct {
	parameters []keyword
	names      map[string]bool // what their default values mention, inside the macro
}

func (p *parser) signature() signature {
	var parameters []keyword
	p.expect("(")
	defaults := p.block(func() []numbered {
		p.separated(")", func() {
			parameter := keyword{name: p.name()}
			if p.accept("=") {
				parameter.value = p.expression()
			} else if n := len(parameters); n > 0 && parameters[n-1].value != nil {
				fail("the parameter %q needs a default value, like the one before it", parameter.name)
			}
			parameters = append(parameters, parameter)
		})
		return nil
	})
	return signature{parameters, defaults.names}
}

func (p *parser) macro(keyword, name string, s signature) *macro {
	inLoop := p.inLoop
	p.inLoop = false
	varargs, kwargs, caller := p.reads["varargs"], p.reads["kwargs"], p.reads["caller"]
	body := p.body(keyword)
	p.inLoop = inLoop
	maps.Copy(body.names, s.names)
	return &macro{name, s.parameters, body, p.reads["varargs"] > varargs, p.reads["kwargs"] > kwargs, p.reads["caller"] > caller}
}
