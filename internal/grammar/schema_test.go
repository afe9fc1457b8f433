package grammar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type texts = []string

// Of each schema's texts, the good are generated, the bad are invalid, and the
// unwritten are valid and yet never generated.
var schemaCases = []struct {
	name, schema         string
	good, bad, unwritten texts
}{
	{
		name: "anything", schema: `true`,
		good:      texts{`null`, `-0.0`, `1.5E-7`, `"\ud83d\ude00\u00E9\/日😀"`, `[1, {"a":[],"":{ }}]`, "{\n  \"a\": [\n\t1\n  ]\n}"},
		bad:       texts{``, `01`, `1.`, `-`, `[1,]`, `{"a"}`, `{,}`, "\"\n\"", `"\x"`, `"\u12g4"`, `nul`, `[]]`},
		unwritten: texts{`[]  `, `[  1]`, "[\n\n1]", "[\n" + strings.Repeat(" ", maxIndent+1) + "1]", `"\ud83d"`, `"\ude00"`, "\"\xff\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"", `1e100`, `12345678901234567890`},
	},
	{name: "json_object", schema: `{"type":"object"}`, good: texts{`{}`, `{"a":{"b":[null]},"c":1}`}, bad: texts{`[]`, `"a"`}},
	{name: "type list", schema: `{"type":["integer","null","boolean"]}`, good: texts{`-3`, `null`, `false`}, bad: texts{`1.5`, `""`}},
	{
		name: "properties", schema: `{"properties":{"b":{"type":"integer"},"a":{"type":"string"},"x\"é":{"const":1},"never":false},"required":["a"]}`,
		good: texts{`{"b":1,"a":""}`, `{"a":"","x\"é":1}`, `{ "a": "" }`}, bad: texts{`{}`, `{"b":1}`, `{"a":1}`, `{"a":"","never":1}`},
		unwritten: texts{`{"a":"","b":1}`, `{"a":"","c":1}`, `7`},
	},
	{
		name: "additional", schema: `{"type":"object","properties":{"a":{"type":"string"},"ab":{"type":"null"}},"required":["z"],"additionalProperties":{"type":"integer"}}`,
		good: texts{`{"a":"","z":1,"":2,"abc":3}`}, bad: texts{`{"z":1,"a":2}`, `{"z":1,"\u0061":2}`, `{"z":""}`, `{"z":1,"q":""}`},
	},
	{
		name: "names", schema: `{"type":"object","propertyNames":{"anyOf":[{"enum":["long one",1]},{"maxLength":2}]},"patternProperties":{"^a":{"type":"integer"},"b$":{"minimum":5}},"additionalProperties":{"type":"null"},"minProperties":1,"maxProperties":3}`,
		good: texts{`{"a":1,"ab":5,"long one":null}`}, bad: texts{`{}`, `{"ab":4}`, `{"abc":1}`, `{"a":1,"b":5,"c":null,"d":null}`},
	},
	{
		name: "property count", schema: `{"type":"object","properties":{"a":true,"b":true,"c":true,"d":true},"required":["d"],"minProperties":2,"maxProperties":3}`,
		good: texts{`{"b":1,"d":1}`, `{"a":1,"c":1,"d":1}`}, bad: texts{`{"d":1}`, `{"a":1,"b":1,"c":1,"d":1}`},
	},
	{name: "no parameters", schema: `{"type":"object","properties":{}}`, good: texts{`{}`}, unwritten: texts{`{"a":1}`}},
	{name: "items", schema: `{"type":"array","items":{"type":"boolean"},"minItems":2,"maxItems":3}`, good: texts{`[true,false]`, `[true,true,true]`}, bad: texts{`[]`, `[true]`, `[true,true,true,true]`}},
	{name: "no items", schema: `{"type":"array","items":false}`, good: texts{`[]`}, bad: texts{`[1]`}},
	{name: "tuple", schema: `{"type":"array","prefixItems":[{"type":"null"},{"const":2},{"const":3}],"items":{"type":"string"},"minItems":2}`, good: texts{`[null,2]`, `[null,2,3,"",""]`}, bad: texts{`[null]`, `[null,2,""]`}},
	{
		name: "draft 4", schema: `{"$schema":"http://json-schema.org/draft-04/schema#","type":"array","items":[{"type":"integer","minimum":1,"exclusiveMinimum":true}],"additionalItems":false}`,
		good: texts{`[]`, `[2]`}, bad: texts{`[1]`, `[2,2]`},
	},
	{
		name: "enum", schema: `{"enum":["a","ab","",1,10,1.50,null,[1,"x"],{"k":[true]},"<\n>"]}`,
		good: texts{`"a"`, `"ab"`, `""`, `1`, `10`, `1.5`, `null`, `[1, "x"]`, `{"k": [true]}`, `"<\n>"`}, bad: texts{`"b"`, `11`, `[1]`, `{}`, `{"k":[true],"j":1}`},
	},
	{name: "narrowed enum", schema: `{"type":["string","integer"],"enum":["a","bbb",2,2.5,9,true],"maxLength":2,"maximum":5}`, good: texts{`"a"`, `2`}, bad: texts{`"bbb"`, `2.5`, `9`, `true`}},
	{name: "length", schema: `{"type":"string","minLength":2,"maxLength":4}`, good: texts{`"日😀"`, `"\ud83d\ude00\n\u0041é"`}, bad: texts{`"😀"`, `"\ud83d\ude00"`, `"abcde"`}},
	{name: "long", schema: `{"type":"string","minLength":15,"maxLength":20}`, good: texts{`"aaaaaaaaaaaaaaaa"`}},
	{name: "pattern", schema: `{"type":"string","pattern":"^[A-Z]{2}-\\d+(é|\")?$"}`, good: texts{`"AB-1"`, `"\u0041B-12\""`, `"AB-1é"`}, bad: texts{`"AB-"`, `"xAB-1"`}},
	{name: "search", schema: `{"pattern":"@.:|^c"}`, good: texts{`"x@日:y"`, `"cx"`}, bad: texts{`"xc"`, `"@\n:"`}},
	{name: "pattern and length", schema: `{"type":"string","pattern":"^(abc)*$","minLength":4,"maxLength":10}`, good: texts{`"abcabc"`, `"abcabcabc"`}, bad: texts{`"abc"`, `"abcabcabcabc"`}},
	{name: "letters", schema: `{"type":"string","pattern":"^[\\p{L} ]+$","maxLength":30}`, good: texts{`"Zoë 日本"`}, bad: texts{`"a1"`, `"😀"`}},
	{name: "longer", schema: `{"type":"string","pattern":"^[a-z]*@[a-z]+$","maxLength":150}`, good: texts{`"` + strings.Repeat("a", 140) + `@a"`}},
	{name: "line", schema: `{"type":"string","pattern":"^.*$","maxLength":3}`, good: texts{`"a\tb"`}, bad: texts{`"\n"`}},
	{name: "range", schema: `{"type":"number","exclusiveMinimum":0,"exclusiveMaximum":1}`, good: texts{`0.5`, `0.00000001`, `0.9999999999999999`}, bad: texts{`0`, `0.0`, `1.0`, `-0.5`}, unwritten: texts{`0.99999999999999999999`, `5e-1`}},
	{name: "wide range", schema: `{"type":"number","minimum":1e25,"maximum":1.7976931348623157e308}`, good: texts{`10000000000000000000000000.5`}, bad: texts{`9999999999999999999999999`}},
	{name: "cents", schema: `{"type":"number","multipleOf":0.05,"minimum":-1}`, good: texts{`-0.95`, `3`, `12.1`}, bad: texts{`0.01`, `-1.05`}},
	{name: "uint8", schema: `{"type":"integer","format":"uint8"}`, good: texts{`0`, `255`}, unwritten: texts{`-1`, `256`}},
	{
		name: "allOf", schema: `{"$defs":{"base":{"type":"object","properties":{"a":{"type":"integer","minimum":0}},"required":["a"]}},"properties":{"b":{"type":"null"}},"allOf":[{"$ref":"#/$defs/base"},{"properties":{"a":{"maximum":5,"multipleOf":2}}}]}`,
		good: texts{`{"a":4,"b":null}`}, bad: texts{`{"a":6}`, `{"a":3}`, `{"b":null}`},
	},
	{
		name: "closed allOf", schema: `{"allOf":[{"properties":{"a":{}},"additionalProperties":false},{"properties":{"b":{}}}]}`,
		good: texts{`{"a":1}`}, bad: texts{`{"b":1}`},
	},
	{
		name: "tree", schema: `{"type":"object","properties":{"name":{"type":"string"},"children":{"type":"array","items":{"$ref":"#"}}},"required":["name","children"],"additionalProperties":false}`,
		good: texts{`{"name":"a","children":[{"name":"b","children":[{"name":"c","children":[]}]}]}`}, bad: texts{`{"name":"a","children":[{}]}`},
	},
	{
		name: "endless branch", schema: `{"anyOf":[{"$ref":"#/definitions/a~1b%20c"},{"type":"null"}],"definitions":{"a/b c":{"type":"object","properties":{"x":{"$ref":"#/definitions/a~1b%20c"}},"required":["x"]},"unused":{"if":true}}}`,
		good: texts{`null`}, bad: texts{`{"x":{}}`},
	},
	{
		name: "ambiguous", schema: `{"anyOf":[{"prefixItems":[{"type":"string","maxLength":3},{"const":"+"}],"minItems":2},{"prefixItems":[{"pattern":"^[a-z]*$"},{"const":"*"}],"minItems":2},{"prefixItems":[{"const":"Zoë 日"}]}]}`,
		good: texts{`["abc","+"]`, `["abc","*"]`, `["abcd","*"]`, `["Zoë 日"]`}, bad: texts{`["abcd","+"]`},
	},
	{
		name: "pydantic", schema: `{"$defs":{"Cat":{"properties":{"kind":{"const":"cat","default":"cat","title":"Kind","type":"string"},"age":{"anyOf":[{"type":"integer"},{"type":"null"}],"default":null}},"title":"Cat","type":"object"},
		"Dog":{"properties":{"kind":{"const":"dog","default":"dog","type":"string"},"born":{"format":"date","type":"string"}},"type":"object"}},
		"properties":{"pet":{"discriminator":{"mapping":{"cat":"#/$defs/Cat","dog":"#/$defs/Dog"},"propertyName":"kind"},"oneOf":[{"$ref":"#/$defs/Cat"},{"$ref":"#/$defs/Dog"}],"description":"A pet","x-note":{"if":1}}},"required":["pet"],"type":"object"}`,
		good: texts{`{"pet":{"kind":"cat","age":null}}`, `{"pet":{"kind":"dog","born":"2024-02-29"}}`}, bad: texts{`{"pet":{}}`, `{"pet":{"kind":"dog","born":"2023-02-29"}}`},
	},
	{
		name: "zod", schema: `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","properties":{"n":{"type":"integer","minimum":-9007199254740991,"maximum":9007199254740991},
		"o":{"anyOf":[{"not":{}},{"type":"string","format":"starts_with","pattern":"^x.*"}]},"r":{"type":"object","propertyNames":{"type":"string"},"additionalProperties":{"type":"number"}}},"required":["n"],"additionalProperties":false}`,
		good: texts{`{"n":-9007199254740991,"o":"xy","r":{"k":1e3}}`}, bad: texts{`{"n":9007199254740992}`},
	},
	{
		name: "oneOf", schema: `{"oneOf":[{"const":"a"},{"type":"string","minLength":2},{"type":"number","maximum":0},{"type":"integer","exclusiveMinimum":0},
		{"type":"object","properties":{"a":{}},"required":["a"]},{"type":"object","properties":{"b":{}},"required":["b"]},{"type":"array","items":{"type":"null"},"minItems":1},{"type":"array","items":{"type":"string"}}]}`,
		good: texts{`"a"`, `"aa"`, `0`, `1`, `{"a":1}`, `{"b":1}`, `[]`, `[null]`}, bad: texts{`"b"`, `{"a":1,"b":1}`},
	},
}

func TestSchemas(t *testing.T) {
	v := testVocabulary()
	for _, c := range schemaCases {
		t.Run(c.name, func(t *testing.T) {
			g := mustCompile(t, c.schema)
			require.NoError(t, v.Check(g))
			reference, err := validator(c.schema)
			require.NoError(t, err)
			start, random := v.Start(g), rand.New(rand.NewPCG(3, 4))
			for _, text := range c.good {
				require.NoError(t, validate(reference, text), text)
				for range 5 {
					requireAcceptedInRandomTokens(t, start, text, random)
				}
			}
			for _, text := range c.bad {
				assert.Error(t, validate(reference, text), text)
				assert.False(t, accepts(start, text), text)
			}
			for _, text := range c.unwritten {
				assert.NoError(t, validate(reference, text), text)
				assert.False(t, accepts(start, text), text)
			}
			require.Greater(t, requireValidWalks(t, start, c.schema, reference, 40), 10)
			checked := map[State]bool{}
			for range 5 {
				walk(t, start, random, func(s State) {
					if !checked[s] {
						checked[s] = true
						requireExactMask(t, s)
					}
				})
			}
		})
	}
}

func requireAcceptedInRandomTokens(t *testing.T, s State, text string, random *rand.Rand) {
	t.Helper()
	for rest := text; rest != ""; {
		var ids []int
		for id, piece := range s.v.pieces {
			if piece != nil && strings.HasPrefix(rest, string(piece)) {
				require.True(t, has(s.Allowed(), id), "%q at %q in %q", piece, rest, text)
				ids = append(ids, id)
			}
		}
		id := ids[random.IntN(len(ids))]
		s, _ = s.Next(id)
		rest = rest[len(s.v.pieces[id]):]
	}
	require.True(t, has(s.Allowed(), endID), text)
}

func TestRefusals(t *testing.T) {
	chain := `{"$ref":"#/$defs/0","$defs":{`
	for i := range maxDepth {
		chain += fmt.Sprintf(`"%d":{"$ref":"#/$defs/%d"},`, i, i+1)
	}
	for _, c := range [][2]string{
		{``, "not JSON"},
		{`{} {}`, "not JSON"},
		{`[]`, "#: must be a schema"},
		{`{"type":"str"}`, `#/type: "str" is not a type`},
		{`{"type":"null","type":"null"}`, `"type" twice`},
		{`{"minLength":-1}`, "#/minLength: must be a whole number"},
		{`{"required":true}`, "#/required: must be a list"},
		{`{"multipleOf":0}`, "#/multipleOf: must be above 0"},
		{`{"maximum":1e999999999}`, "#/maximum: a number may have"},
		{`{"properties":{"a/b":{"items":{"uniqueItems":true}}}}`, `#/properties/a~1b/items/uniqueItems: the keyword "uniqueItems"`},
		{`{"anyOf":[{"if":{},"then":false}]}`, `#/anyOf/0/if: the keyword "if"`},
		{`{"not":{"type":"null"}}`, `#/not: the keyword "not"`},
		{`{"format":"regex"}`, `#/format: the format "regex"`},
		{`{"pattern":"(a)\\1"}`, "#/pattern: error parsing regexp"},
		{`{"pattern":"a(?=b)"}`, "#/pattern: a lookbehind"},
		{`{"pattern":"^(?!a).|b"}`, "#/pattern: a lookbehind"},
		{`{"minProperties":2}`, `"minProperties" is supported up to`},
		{`{"$ref":"other.json"}`, "#/$ref: a reference must be a JSON pointer"},
		{`{"$ref":"#/$defs/a"}`, `#/$ref: the schema has no "#/$defs/a"`},
		{`{"items":{"$id":"urn:a","items":{"$ref":"#"}}}`, `#/items/items/$ref: a reference within a nested "$id"`},
		{`{"anyOf":[{"type":"null"},{"$ref":"#"}]}`, "leads back to it"},
		{`{"oneOf":[{"type":"integer"},{"type":"number"}]}`, "#/oneOf: \"oneOf\" is supported only if no value can fit two branches, but one may fit 0 and 1"},
		{`{"oneOf":[{"properties":{"a":{}}},{"properties":{"b":{}}}]}`, "#/oneOf: "},
		{`false`, "#: no value fits"},
		{`{"enum":[]}`, "#: no value fits"},
		{`{"type":"integer","minimum":0.2,"maximum":0.8}`, "#: no value fits"},
		{`{"type":"string","pattern":"^(aa)*$","minLength":3,"maxLength":3}`, "#: no value fits"},
		{`{"properties":{"a":false,"b":{"type":"array","minItems":2,"maxItems":1}},"required":["b"]}`, "#/properties/b: no value fits"},
		{`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`, "no value fits"},
		{`{"description":"` + strings.Repeat("a", maxSchemaBytes) + `"}`, "the limit is 1048576"},
		{strings.Repeat(`{"items":`, maxNesting) + "{}" + strings.Repeat("}", maxNesting), "nested more than 128"},
		{chain + `"":{}}}`, "nested more than 10000"},
		{`{"items":{"pattern":"a.{30}$"}}`, "#/items/pattern: the schema is too complex"},
		{`{"items":{"minLength":1000000000}}`, "#/items: the schema is too complex"},
		{`{"allOf":[` + strings.Repeat(`{"anyOf":[{},{}]},`, 11) + `{}]}`, "more than 1024 branches"},
		{`{"allOf":[` + strings.Repeat(`{"anyOf":[{},{}]},`, 40) + `{"anyOf":[false]}]}`, "too complex"},
	} {
		_, err := JSONSchema([]byte(c[0]))
		assert.ErrorContains(t, err, c[1], "%.200s", c[0])
	}
}

// These are the most that OpenAI takes.
func TestLargeSchemasFit(t *testing.T) {
	var properties, values []string
	for i := range 5000 {
		properties = append(properties, fmt.Sprintf(`"property_%d":{"type":["string","null"],"description":"A property."}`, i))
		values = append(values, fmt.Sprintf(`"value %d"`, i))
	}
	g := mustCompile(t, `{"properties":{`+strings.Join(properties, ",")+`,"e":{"enum":[`+strings.Join(values, ",")+`]}}}`)
	requireAcceptedInRandomTokens(t, testVocabulary().Start(g), `{"property_7":null,"property_4999":"","e":"value 42"}`, rand.New(rand.NewPCG(1, 1)))
}

func TestAWideUnionCostsBoundedWork(t *testing.T) {
	var branches []string
	for i := range maxBranches {
		branches = append(branches, fmt.Sprintf(`{"maxLength":%d}`, i))
	}
	v := testVocabulary()
	_, ended := walk(t, v.Start(mustCompile(t, `{"anyOf":[`+strings.Join(branches, ",")+`]}`)), rand.New(rand.NewPCG(1, 1)), func(s State) {
		s.Allowed()
		require.Less(t, v.work, 2*maxMaskWork)
	})
	require.True(t, ended)
}

// A parser that kept each reading apart would have 2^60 of them.
func TestAmbiguityCostsLittle(t *testing.T) {
	v := testVocabulary()
	start := v.Start(mustCompile(t, `{"anyOf":[{"const":0},{"prefixItems":[{"$ref":"#"},{"const":"+"}],"minItems":2},
		{"prefixItems":[{"$ref":"#"},{"const":"*"},{"$ref":"#"}],"minItems":3}]}`))
	requireAcceptedInRandomTokens(t, start, strings.Repeat("[", 60)+"0"+strings.Repeat(`,"+"],"*",0]`, 30), rand.New(rand.NewPCG(1, 1)))
	assert.False(t, accepts(start, `[[0,"*"],"+"]`))
	assert.Less(t, len(v.stacks), 100_000)
}
