package grammar

import "slices"

// A layout is a way to write the members of an object.
type layout interface {
	// marks returns what goes between members, and what starts each.
	marks() (separator, start *Grammar)
	// declared is the rest of a member of that name, and other of one with any of those names.
	declared(name string, value conjunction) *Grammar
	other(names *dfa, length count, value conjunction) *Grammar
}

type jsonMembers struct{ c *compiler }

func (jsonMembers) marks() (separator, start *Grammar) { return comma, mark }

func (l jsonMembers) declared(name string, value conjunction) *Grammar {
	return Sequence(Text(quote(name)[1:]), colon, l.c.value(value))
}

func (l jsonMembers) other(names *dfa, length count, value conjunction) *Grammar {
	return Sequence(l.c.sharedLexeme(names, length, true), mark, colon, l.c.value(value))
}

// members returns one or more members of an object, and whether it may have none.
// Those that are declared come first, in order.
func (c *compiler) members(all conjunction, l layout) (some *Grammar, none bool) {
	names, required := c.names(all)
	n, keys := all.count(func(s *schema) count { return s.propertyCount }), c.keys(all)
	others := c.others(all, names, keys, l)
	// Nothing stops an undeclared name from coming twice, so only the first such member is sure to count.
	if len(others.parts) > 0 && int(n.min) > len(names)+1 {
		refuse(c.at, `"minProperties" is supported up to one more than the declared properties`)
	}
	declared, lastRequired := make([]*Grammar, len(names)), -1
	for i, name := range names {
		c.spend(len(keys) * (1 + len(name)/4))
		declared[i] = nothing
		if slices.ContainsFunc(keys, func(k keySet) bool { return k.length.has(len([]rune(name))) && k.names.matches(name) }) {
			declared[i] = l.declared(name, c.property(all, name))
		}
		if required[name] {
			lastRequired = i
		}
	}

	// The choice of a member comes after its start, or each state of the white space before it would list them all.
	separator, start := l.marks()
	separator = Sequence(separator, start)
	// from is the members from the i'th declared one on, when n more are wanted.
	type place struct {
		i int
		n count
	}
	built := map[place]*Grammar{}
	var from func(i int, n count) *Grammar
	from = func(i int, n count) *Grammar {
		if g := built[place{i, n}]; g != nil {
			return g
		}
		c.nodes(6)
		g, after := nothing, n.less()
		switch {
		case n.max == 0:
		case i < len(names):
			rest := Sequence(separator, from(i+1, after))
			if i >= lastRequired && after.min == 0 {
				rest = Optional(rest)
			}
			if g = Sequence(declared[i], rest); !required[names[i]] {
				g = Choice(from(i+1, n), g)
			}
		case after.min == 0:
			g = Sequence(others, repeat(Sequence(separator, others), after))
		}
		built[place{i, n}] = g
		return g
	}
	if n.min > n.max {
		return nothing, false
	}
	return Sequence(start, from(0, n)), lastRequired < 0 && n.min == 0
}

// A keySet is names that properties may have.
type keySet struct {
	names  *dfa
	length count
}

// keys returns the names that fit propertyNames.
func (c *compiler) keys(all conjunction) (keys []keySet) {
	var named conjunction
	for _, s := range all {
		named = named.with(s.named)
	}
	for b := range c.branches(named) {
		if b.types()&stringType == 0 {
			continue
		}
		c.refuseOverlap(b, stringType)
		if texts, listed := c.listedStrings(b.conjunction); listed {
			keys = append(keys, keySet{c.literals(texts), anyCount})
		} else {
			d, length := c.strings(b.conjunction, true)
			keys = append(keys, keySet{d, length})
		}
	}
	return keys
}

func (c *compiler) listedStrings(all conjunction) (texts []string, listed bool) {
	values, listed := c.enumerate(all, true)
	for _, x := range values {
		if x.kind == stringType {
			texts = append(texts, x.text)
		}
	}
	return texts, listed
}

// others is a choice of the members that have none of the declared names.
func (c *compiler) others(all conjunction, declared []string, keys []keySet, l layout) *Grammar {
	var patterns []*dfa
	for _, s := range all {
		for _, p := range s.patterned {
			patterns = append(patterns, p.names)
		}
	}
	var members []*Grammar
	// Each set of patterns that a name can match has a schema of its own.
	var divide func(names *dfa, rest, matched []*dfa)
	divide = func(names *dfa, rest, matched []*dfa) {
		switch {
		case !c.sharedLexeme(names, anyCount, true).live:
		case len(rest) > 0:
			divide(c.intersect(names, rest[0]), rest[1:], append(slices.Clip(matched), rest[0]))
			divide(c.intersect(names, c.not(rest[0])), rest[1:], matched)
		case len(matched) > 0 || all.takesOthers():
			value := c.member(all, func(*schema) *schema { return nil }, func(d *dfa) bool { return slices.Contains(matched, d) })
			for _, k := range keys {
				c.nodes(2)
				members = append(members, l.other(c.intersect(names, k.names), k.length, value))
			}
		}
	}
	switch {
	case len(patterns) == 0 && !all.takesOthers():
	case len(declared) == 0:
		divide(anyString, patterns, nil)
	default:
		divide(c.not(c.literals(declared)), patterns, nil)
	}
	return Choice(members...)
}
