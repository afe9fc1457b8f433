package grammar

import (
	"math/big"
	"slices"
	"strings"
)

// types is a set of the kinds of JSON value.
type types uint8

const (
	nullType types = 1 << iota
	booleanType
	integerType
	fractionType // a number that is no integer
	stringType
	arrayType
	objectType
	numberType = integerType | fractionType
	allTypes   = objectType<<1 - 1
)

var typeNames = map[string]types{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": numberType,
	"string": stringType, "array": arrayType, "object": objectType,
}

// A schema is the keywords of one, as they were written.
type schema struct {
	path   string
	serial int
	// A value must also fit all of these, and some branch of each union.
	all    []*schema
	unions []union

	constrains bool // any keyword below is set
	types      types
	hinted     types // the types that its keywords speak of
	enum       *enum

	bounds     []bound
	multipleOf *big.Rat

	length  count
	pattern *dfa
	format  *format

	itemCount count
	prefix    []*schema
	items     *schema

	propertyCount     count
	names, required   []string
	properties        map[string]*schema // nil unless the keyword is there
	patterned         []patternProperty
	additional, named *schema // additionalProperties and propertyNames
}

type union struct {
	path      string
	branches  []*schema
	exclusive bool
}

type patternProperty struct {
	names *dfa
	value *schema
}

// unsupported are the keywords that constrain, and that nothing here enforces.
var unsupported = []string{
	"if", "contains", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties",
	"$dynamicRef", "$recursiveRef", "extends", "disallow", "divisibleBy", "formatMinimum", "formatMaximum",
	"formatExclusiveMinimum", "formatExclusiveMaximum",
}

func (c *compiler) newSchema(path string) *schema {
	c.spend(24 + len(path)/bytesPerStep)
	s := &schema{path: path, serial: len(c.schemas), types: allTypes, length: anyCount, itemCount: anyCount, propertyCount: anyCount}
	c.schemas = append(c.schemas, s)
	return s
}

// read returns the schema at a path. A definition that nothing refers to is never read.
func (c *compiler) read(value any, path string) *schema {
	if s := c.byPath[path]; s != nil {
		return s
	}
	defer c.descend(path)()
	s := c.newSchema(path)
	c.byPath[path] = s
	if fits, ok := value.(bool); ok {
		if !fits {
			s.types, s.constrains = 0, true
		}
		return s
	}
	o := as[*object](value, path, "a schema: an object or a boolean")
	for _, key := range o.keys {
		c.spend(1 + len(path)/bytesPerStep)
		k := keyword{c, s, o, key, o.values[key], below(path, key)}
		if slices.Contains(unsupported, key) {
			refuse(k.path, "the keyword %q is not supported", key)
		}
		k.readGeneral()
		if hint := k.readNumeric() | k.readString() | k.readArray() | k.readObject(); hint != 0 {
			s.hinted, s.constrains = s.hinted|hint, true
		}
	}
	return s
}

// A keyword is one that is being read into a schema. The methods for a type's
// keywords return that type if it is one of them.
type keyword struct {
	c        *compiler
	into     *schema
	siblings *object
	name     string
	value    any
	path     string
}

func (k keyword) schema() *schema { return k.c.read(k.value, k.path) }

func (k keyword) schemas() (list []*schema) {
	for i, value := range as[[]any](k.value, k.path, "a list of schemas") {
		list = append(list, k.c.read(value, below(k.path, i)))
	}
	return list
}

func (k keyword) readGeneral() {
	switch s := k.into; k.name {
	case "type":
		names, ok := k.value.([]any)
		if !ok {
			names = []any{k.value}
		}
		var listed types
		for _, value := range names {
			name := as[string](value, k.path, "a type's name, or a list of them")
			if typeNames[name] == 0 {
				refuse(k.path, "%.100q is not a type of JSON Schema", name)
			}
			listed |= typeNames[name]
		}
		s.types, s.constrains = s.types&listed, true
	case "const":
		s.all = append(s.all, k.c.among([]any{k.value}, k.path))
	case "enum":
		s.all = append(s.all, k.c.among(as[[]any](k.value, k.path, "a list"), k.path))
	case "$ref":
		s.all = append(s.all, k.c.resolve(as[string](k.value, k.path, "a string"), k.path))
	case "allOf":
		s.all = append(s.all, k.schemas()...)
	case "anyOf", "oneOf":
		s.unions = append(s.unions, union{k.path, k.schemas(), k.name == "oneOf"})
	case "not":
		// zod writes "never" so.
		if o, ok := k.value.(*object); k.value == true || ok && len(o.keys) == 0 {
			s.types, s.constrains = 0, true
		} else if k.value != false {
			refuse(k.path, `the keyword "not" is supported only with an empty schema`)
		}
	case "discriminator":
		// pydantic leaves a tag that has a default out of "required", and yet cannot read a value without it.
		tag, _ := child(k.value, "propertyName")
		if name, ok := tag.(string); ok {
			s.required, s.constrains = append(s.required, name), true
		}
	}
}

func (k keyword) readNumeric() types {
	s, side := k.into, 1
	if strings.HasSuffix(k.name, "inimum") {
		side = -1
	}
	switch k.name {
	case "minimum", "maximum":
		exclusive := k.siblings.values["exclusiveM"+k.name[1:]] == true // as in draft 4
		s.bounds = append(s.bounds, bound{asNumber(k.value, k.path), side, exclusive})
	case "exclusiveMinimum", "exclusiveMaximum":
		if _, draft4 := k.value.(bool); !draft4 {
			s.bounds = append(s.bounds, bound{asNumber(k.value, k.path), side, true})
		}
	case "multipleOf":
		if s.multipleOf = asNumber(k.value, k.path); s.multipleOf.Sign() <= 0 {
			refuse(k.path, "must be above 0")
		}
	default:
		return 0
	}
	return numberType
}

func (k keyword) readString() types {
	switch s := k.into; k.name {
	case "minLength":
		s.length.min = asCount(k.value, k.path)
	case "maxLength":
		s.length.max = asCount(k.value, k.path)
	case "pattern":
		s.pattern = k.c.readPattern(as[string](k.value, k.path, "a string"), k.path)
	case "format":
		name := as[string](k.value, k.path, "a string")
		if lo, hi, ok := integerFormat(name); ok {
			s.bounds = append(s.bounds, bound{value: lo, side: -1}, bound{value: hi, side: 1})
			return numberType
		}
		f, known := formats[name]
		// zod names formats of its own, and spells each out in a pattern.
		if _, spelled := k.siblings.values["pattern"]; !known && !spelled {
			refuse(k.path, "the format %.100q is not supported", name)
		}
		if s.format = f; f == nil {
			return 0
		}
	default:
		return 0
	}
	return stringType
}

func (k keyword) readArray() types {
	s := k.into
	_, tuple := k.siblings.values["items"].([]any) // as before draft 2020-12
	switch {
	case k.name == "minItems":
		s.itemCount.min = asCount(k.value, k.path)
	case k.name == "maxItems":
		s.itemCount.max = asCount(k.value, k.path)
	case k.name == "prefixItems", k.name == "items" && tuple:
		if s.prefix != nil {
			refuse(k.path, `"items" cannot be a list beside "prefixItems"`)
		}
		s.prefix = k.schemas()
	case k.name == "items", k.name == "additionalItems" && tuple:
		s.items = k.schema()
	case k.name == "uniqueItems":
		if as[bool](k.value, k.path, "a boolean") {
			refuse(k.path, `the keyword "uniqueItems" is not supported`)
		}
	default:
		return 0
	}
	return arrayType
}

func (k keyword) readObject() types {
	switch s := k.into; k.name {
	case "minProperties":
		s.propertyCount.min = asCount(k.value, k.path)
	case "maxProperties":
		s.propertyCount.max = asCount(k.value, k.path)
	case "required":
		for _, name := range as[[]any](k.value, k.path, "a list of names") {
			s.required = append(s.required, as[string](name, k.path, "a list of names"))
		}
	case "properties":
		o := as[*object](k.value, k.path, "an object")
		s.names, s.properties = o.keys, map[string]*schema{}
		for _, name := range o.keys {
			s.properties[name] = k.c.read(o.values[name], below(k.path, name))
		}
	case "patternProperties":
		o := as[*object](k.value, k.path, "an object")
		for _, source := range o.keys {
			path := below(k.path, source)
			s.patterned = append(s.patterned, patternProperty{k.c.readPattern(source, path), k.c.read(o.values[source], path)})
		}
	case "additionalProperties":
		s.additional = k.schema()
	case "propertyNames":
		s.named = k.schema()
	default:
		return 0
	}
	return objectType
}

func (c *compiler) readPattern(source, path string) *dfa {
	if c.patterns[source] == nil {
		c.at = path
		d, err := c.pattern(source)
		if err != nil {
			refuse(path, "%w", err)
		}
		c.patterns[source] = d
	}
	return c.patterns[source]
}
