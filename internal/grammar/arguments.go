package grammar

import "strings"

// Tags is a way to write a tool's arguments that is not JSON. Each is KeyOpen,
// the key, KeyClose, the value and ValueClose. A string is bare, and any other
// value is JSON.
type Tags struct {
	KeyOpen, KeyClose, ValueClose *Grammar
	// ValueEnd is the text at which a reader takes a value to end.
	ValueEnd string
}

// Arguments is [JSONSchema] for the objects that fit, in tags unless they are nil.
func Arguments(source []byte, tags *Tags) (*Grammar, error) {
	return compile(source, func(c *compiler, root *schema) *Grammar {
		isObject := c.newSchema("#")
		isObject.types, isObject.constrains = objectType, true
		if tags == nil {
			return c.value(conjunction{root, isObject})
		}
		var parts []*Grammar
		l := taggedMembers{c, tags, c.without([]string{tags.ValueEnd})}
		for b := range c.branches(conjunction{root, isObject}) {
			c.refuseOverlap(b, objectType)
			some, none := c.members(b.conjunction, l)
			if parts = append(parts, some); none {
				parts = append(parts, empty)
			}
		}
		return Choice(parts...)
	})
}

type taggedMembers struct {
	c *compiler
	*Tags
	bare *dfa // the strings that do not end a value
}

func (l taggedMembers) marks() (separator, start *Grammar) { return empty, l.KeyOpen }

func (l taggedMembers) declared(name string, value conjunction) *Grammar {
	if strings.ContainsAny(name, "<>\n") || name != strings.TrimSpace(name) {
		refuse(l.c.at, "the property %.100q cannot be written between this model's tags", name)
	}
	return l.member(Text(name), value)
}

func (l taggedMembers) other(names *dfa, length count, value conjunction) *Grammar {
	c := l.c
	return l.member(c.sharedLexeme(c.intersect(names, c.readPattern(`^[\w.-]+$`, c.at)), length, false), value)
}

// member writes a string or null wherever a string would fit, since a reader then
// takes the text of any other value for a string.
func (l taggedMembers) member(key *Grammar, value conjunction) *Grammar {
	var texts, nulls []*Grammar
	c := l.c
	for b := range c.branches(value) {
		c.nodes(2)
		c.refuseOverlap(b, b.meant())
		nulls = append(nulls, c.ofTypes(b.conjunction, b.meant()&nullType)...)
		if b.meant()&stringType == 0 {
			continue
		}
		d, length := c.strings(b.conjunction, true)
		if listed, ok := c.listedStrings(b.conjunction); ok {
			d = c.literals(listed)
		}
		texts = append(texts, c.sharedLexeme(c.intersect(d, l.bare), length, false))
	}
	if texts == nil {
		return Sequence(key, l.KeyClose, c.value(value), l.ValueClose)
	}
	return Sequence(key, l.KeyClose, Choice(append(texts, nulls...)...), l.ValueClose)
}
