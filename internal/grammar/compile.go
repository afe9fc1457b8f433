package grammar

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"sync"
)

// maxIndent bounds the white space after a line break, so that a model cannot loop on it.
const maxIndent = 64

var (
	mark    = Text(`"`)
	null    = Text("null")
	boolean = oneOfTexts([]string{"true", "false"})
	colon   = Sequence(Text(":"), Optional(Text(" ")))
	// gap is what may follow a comma or an opening bracket, or precede a closing one.
	gap   = optionalBytes(Choice(Text(" "), Sequence(Text("\n"), Choice(Repeat(Text(" "), 0, maxIndent), Repeat(Text("\t"), 1, maxIndent/4)))))
	comma = Sequence(Text(","), gap)

	// All schemas share these, and so their masks.
	anyQuoted = shared(func(work *budget) *Grammar { return work.lexeme(anyString, anyCount, true) })
	anyWhole  = shared(func(work *budget) *Grammar { return work.numbers(nil, big.NewRat(1, 1)) })
	anyNumber = shared(func(work *budget) *Grammar {
		exponent, _ := work.pattern(`^[eE][+-]?\d\d?$`) // so that it fits a float64
		return Sequence(Choice(work.numbers(nil, nil), Text("-0.0")), Optional(work.lexeme(exponent, anyCount, false)))
	})
)

// optionalBytes is Optional for a grammar that may stop after any byte, and so needs none.
func optionalBytes(g *Grammar) *Grammar {
	g = Optional(g)
	g.needs = byteSet{}
	return g
}

func shared(build func(*budget) *Grammar) func() *Grammar {
	return sync.OnceValue(func() *Grammar {
		work := budget(math.MaxInt)
		return build(&work)
	})
}

type compiler struct {
	budget
	document any
	depth    int
	at       string // the path that the work is for

	schemas       []*schema
	byPath        map[string]*schema
	patterns      map[string]*dfa
	intersections map[[2]*dfa]*dfa
	lexemes       map[lexemeKey]*Grammar
	values        map[string]*Grammar // by a conjunction's key
	branchValues  map[string]*Grammar // by a branch's
	ranges        map[string]*Grammar // by bounds and step
	possibles     map[string]bool
	paths         map[*Grammar]string
}

type lexemeKey struct {
	strings *dfa
	length  count
	quoted  bool
}

// JSONSchema is the JSON texts that fit a schema; docs/schemas.md says which of
// them. An error starts with the JSON pointer of the keyword at fault.
func JSONSchema(source []byte) (*Grammar, error) {
	return compile(source, func(c *compiler, root *schema) *Grammar { return c.value(conjunction{root}) })
}

func compile(source []byte, build func(*compiler, *schema) *Grammar) (g *Grammar, err error) {
	c := &compiler{
		budget: maxWork, at: "#", byPath: map[string]*schema{}, patterns: map[string]*dfa{}, intersections: map[[2]*dfa]*dfa{},
		lexemes: map[lexemeKey]*Grammar{}, values: map[string]*Grammar{}, branchValues: map[string]*Grammar{},
		ranges: map[string]*Grammar{}, possibles: map[string]bool{}, paths: map[*Grammar]string{},
	}
	if c.document, err = parseDocument(source); err != nil {
		return nil, err
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			g, err = nil, cause.error
		case exhausted:
			g, err = nil, fmt.Errorf("%.300s: the schema is too complex: compiling it passed the limit of %d steps here", c.at, maxWork)
		default:
			panic(cause)
		}
	}()
	root := c.read(c.document, "#")
	c.refuseCycles()
	g = Choice(build(c, root))
	if revive(g); !g.live {
		refuse(c.blame(g), "no value fits this schema")
	}
	g.size = nodeBytes + (maxWork-int(c.budget))*bytesPerStep
	return g, nil
}

// blame finds the innermost schema that leaves g empty.
func (c *compiler) blame(g *Grammar) string {
	path := "#"
	for seen := map[*Grammar]bool{}; !seen[g]; {
		if seen[g] = true; c.paths[g] != "" {
			path = c.paths[g]
		}
		if i := slices.IndexFunc(g.parts, func(part *Grammar) bool { return !part.live }); i >= 0 {
			g = g.parts[i]
		}
	}
	return path
}

// descend notes that the work has gone a level down, and returns the way back.
func (c *compiler) descend(path string) func() {
	if c.depth++; c.depth > maxDepth {
		refuse(path, "schemas are nested more than %d deep, through their references", maxDepth)
	}
	outer := c.at
	c.at = path
	return func() {
		if c.depth--; c.budget >= 0 { // or else the error names the path
			c.at = outer
		}
	}
}

func (c *compiler) intersect(a, b *dfa) *dfa {
	key := [2]*dfa{a, b}
	if c.intersections[key] == nil {
		c.intersections[key] = c.both(a, b)
	}
	return c.intersections[key]
}

func (c *compiler) sharedLexeme(d *dfa, length count, quoted bool) *Grammar {
	key := lexemeKey{d, length, quoted}
	if c.lexemes[key] == nil {
		c.lexemes[key] = c.lexeme(d, length, quoted)
	}
	return c.lexemes[key]
}

// nodes pays for so many nodes of a grammar.
func (c *compiler) nodes(n int) { c.spend(n * nodeBytes / bytesPerStep) }

// once builds a choice, or returns the one that is built or being built.
func (c *compiler) once(built map[string]*Grammar, all conjunction, parts func() []*Grammar) *Grammar {
	key := all.key()
	if built[key] == nil {
		c.nodes(2)
		g := Choice()
		built[key] = g
		g.parts = parts()
		g.adopt()
	}
	return built[key]
}

// value is the JSON that fits.
func (c *compiler) value(all conjunction) *Grammar {
	path := c.at
	if len(all) > 0 {
		path = all[0].path
	}
	defer c.descend(path)()
	g := c.once(c.values, all, func() (parts []*Grammar) {
		for b := range c.branches(all) {
			if len(parts) == maxBranches {
				refuse(path, "its unions have more than %d branches; an enum may have more values", maxBranches)
			}
			c.refuseOverlap(b, b.meant())
			parts = append(parts, c.once(c.branchValues, b.conjunction, func() []*Grammar { return c.ofTypes(b.conjunction, b.meant()) }))
		}
		return parts
	})
	c.paths[g] = path
	return g
}

// ofTypes is the JSON of some types that fits a branch.
func (c *compiler) ofTypes(all conjunction, kinds types) (parts []*Grammar) {
	if values, listed := c.enumerate(all, true); listed {
		var texts []string
		for _, x := range values {
			if c.nodes(3); x.kind&kinds != 0 {
				texts = append(texts, x.spelled)
			}
		}
		return []*Grammar{oneOfTexts(texts)}
	}
	if kinds&nullType != 0 {
		parts = append(parts, null)
	}
	if kinds&booleanType != 0 {
		parts = append(parts, boolean)
	}
	if kinds&numberType != 0 {
		parts = append(parts, c.number(all))
	}
	if kinds&stringType != 0 {
		parts = append(parts, Sequence(mark, c.quoted(all), mark))
	}
	if kinds&arrayType != 0 {
		parts = append(parts, c.array(all))
	}
	if kinds&objectType != 0 {
		members, none := c.members(all, jsonMembers{c})
		parts = append(parts, c.enclose("{", members, none, "}"))
	}
	return parts
}

func (c *compiler) number(all conjunction) *Grammar {
	bounds, step := all.bounds(), c.step(all)
	switch {
	case bounds == nil && step == nil:
		return anyNumber()
	case bounds == nil && step.Cmp(big.NewRat(1, 1)) == 0:
		return anyWhole()
	}
	// zod puts the same bounds on every integer.
	key := fmt.Sprint(step)
	for _, b := range bounds {
		key += fmt.Sprint(" ", b.value, b.side, b.exclusive)
		c.spend(len(key) / 8)
	}
	if c.ranges[key] == nil {
		c.ranges[key] = c.numbers(bounds, step)
	}
	return c.ranges[key]
}

// quoted is the inside of a string.
func (c *compiler) quoted(all conjunction) *Grammar {
	d, length := c.strings(all, true)
	if d == anyString && length == anyCount {
		return anyQuoted()
	}
	for _, s := range all {
		if f := s.format; f != nil && d == f.strings() && length == f.length {
			return f.quoted()
		}
	}
	return c.sharedLexeme(d, length, true)
}

func (c *compiler) array(all conjunction) *Grammar {
	n, prefix := all.items()
	// As with properties, a tuple that says nothing of further items gets none.
	if prefix > 0 && !slices.ContainsFunc(all, func(s *schema) bool { return s.items != nil }) {
		n.max = min(n.max, max(n.min, int32(prefix)))
	}
	if n.min > n.max {
		return nothing
	}
	var items []*Grammar
	rest := n
	for len(items) < max(prefix, 1) && rest.max > 0 {
		items, rest = append(items, c.value(c.item(all, len(items)))), rest.less()
	}
	if len(items) == 0 {
		return c.enclose("[", nothing, true, "]")
	}
	c.nodes(2 + 2*len(items))
	tail := empty
	if rest.max > 0 {
		tail = repeat(Sequence(comma, c.value(c.item(all, len(items)))), rest)
	}
	for i := len(items) - 1; i > 0; i-- {
		if tail = Sequence(comma, items[i], tail); i >= int(n.min) {
			tail = Optional(tail)
		}
	}
	return c.enclose("[", Sequence(items[0], tail), n.min == 0, "]")
}

// enclose puts brackets around some elements, or if there may be none, around nothing.
func (c *compiler) enclose(open string, some *Grammar, none bool, closing string) *Grammar {
	c.nodes(5)
	g := Sequence(Text(open), gap, some, gap, Text(closing))
	if none {
		return Choice(g, Sequence(Text(open), gap, Text(closing)))
	}
	return g
}
