package grammar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// randomSchema mixes keywords with no regard for sense, to try how they combine.
func randomSchema(random *rand.Rand, depth int) string {
	sub := func() string { return randomSchema(random, depth-1) }
	child := func() string { return pick(random, sub, sub, sub, func() string { return `{"$ref":"#"}` })() }
	keywords := map[string]string{}
	for range random.IntN(4) {
		leaf := pick(random,
			`type:"object"`, `type:"array"`, `type:"string"`, `type:["integer","null"]`, `type:"number"`, `required:["a"]`, `required:["b","c"]`,
			`enum:[1,"a",null,{"a":1},[1,2]]`, `const:"ab"`, `const:2`, `minimum:2`, `exclusiveMaximum:2`, `multipleOf:2`, `minLength:2`, `maxLength:1`,
			`pattern:"^a"`, `minItems:1`, `maxItems:1`, `minProperties:1`, `maxProperties:1`, `additionalProperties:false`, `items:false`)
		name, value, _ := strings.Cut(leaf, ":")
		if depth > 0 && random.IntN(3) > 0 {
			switch name = pick(random, "allOf", "anyOf", "oneOf", "oneOf", "prefixItems", "properties", "patternProperties", "items", "additionalProperties", "propertyNames"); name {
			case "allOf", "anyOf", "oneOf", "prefixItems":
				value = "[" + sub() + "," + sub() + "]"
			case "properties", "patternProperties":
				value = `{"a":` + child() + `,"` + pick(random, "b", "c") + `":` + sub() + "}"
			default:
				value = child()
			}
		}
		if keywords[name] == "" {
			keywords[name] = value
			keywords[""] += fmt.Sprintf(",%q:%s", name, value)
		}
	}
	return "{" + strings.TrimPrefix(keywords[""], ",") + "}"
}

func TestRandomSchemas(t *testing.T) {
	v, random, ended := testVocabulary(), rand.New(rand.NewPCG(9, 10)), 0
	for range 600 {
		schema := randomSchema(random, 3)
		g, err := JSONSchema([]byte(schema))
		if err != nil {
			require.Regexp(t, `no value fits|"oneOf" is supported only|"minProperties"`, err.Error(), schema)
			continue
		}
		reference, err := validator(schema)
		require.NoError(t, err)
		ended += requireValidWalks(t, v.Start(g), schema, reference, 4)
	}
	require.Greater(t, ended, 1200)
}

func FuzzJSONSchema(f *testing.F) {
	for _, c := range schemaCases {
		f.Add(c.schema)
	}
	v := testVocabulary()
	f.Fuzz(func(t *testing.T, schema string) {
		g, err := JSONSchema([]byte(schema))
		if err != nil {
			return
		}
		walk(t, v.Start(g), rand.New(rand.NewPCG(1, 1)), nil)
		// The validator's patterns are Go's, in which these mean something else.
		if reference, err := validator(schema); err == nil && !strings.Contains(strings.ToLower(schema), `\s`) && !strings.Contains(schema, "[]") {
			requireValidWalks(t, v.Start(g), schema, reference, 2)
		}
	})
}
