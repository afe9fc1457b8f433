package grammar

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustPattern(t *testing.T, source string) *dfa {
	t.Helper()
	work := budget(math.MaxInt)
	d, err := work.pattern(source)
	require.NoError(t, err, source)
	return d
}

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

func randomPattern(random *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(random, "a", "b", "é", ".", `\d`, `\W`, `\s`, `[^a]`, `[a-é]`, `\p{Lu}`, "^", "$", `\b`, `\B`, `(?i:a)`, `(?m:$)`, `\n`)
	}
	x, y := randomPattern(random, depth-1), randomPattern(random, random.IntN(depth))
	return pick(random, x+y, y+x, "("+x+"|"+y+")", "(?:"+x+")"+pick(random, "*", "+?", "?", "{2}", "{1,3}"))
}

func TestPatternsMatchAsGosDo(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		source := randomPattern(random, 3)
		d, reference := mustPattern(t, source), regexp.MustCompile(source)
		for range 100 {
			text := ""
			for range random.IntN(6) {
				text += pick(random, "a", "b", "A", "é", "1", " ", "\n", "😀")
			}
			require.Equal(t, reference.MatchString(text), d.matches(text), "%q in %q", source, text)
		}
	}
}

// Go's patterns lack these, or read them otherwise.
func TestPatternsAreECMAScripts(t *testing.T) {
	for _, c := range []struct {
		source    string
		good, bad texts
	}{
		{`^.$`, texts{"\t", "😀"}, texts{"\r", "\u2028"}},
		{`^\s[\s]$`, texts{"\v\u00a0"}, texts{"a "}},
		{`^\S[\S]$`, texts{"a😀"}, texts{"\ufeffa", "a\u3000"}},
		{`^[^][]?[[][\b]$`, texts{"\n[\b"}, texts{"a][\b"}},
		{`^\u00e9\ud83d\ude00[\u{1F600}-\u{1F602}]\/$`, texts{"é😀😂/"}, texts{"é😀a/"}},
		{`^(?<name>\p{Script=Greek})$`, texts{"α"}, texts{"a"}},
		{`^(?=.*[A-Z])(?=.*(\d|!)).{4,}$`, texts{"a1bC"}, texts{"a1bc", "abcD", "A1"}},
		{`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, texts{"-1.5", ".5"}, texts{"", "-.", "a"}},                                                                          // pydantic's Decimal
		{`^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$`, texts{"a.b@c.de"}, texts{".a@c.de", "a..b@c.de"}}, // zod's email
	} {
		d := mustPattern(t, c.source)
		for _, text := range c.good {
			assert.True(t, d.matches(text), "%q in %q", c.source, text)
		}
		for _, text := range c.bad {
			assert.False(t, d.matches(text), "%q in %q", c.source, text)
		}
	}
}

func TestFormats(t *testing.T) {
	v := testVocabulary()
	for name, good := range map[string]texts{
		"date": {"2000-02-29"}, "time": {"23:59:59.5+01:00"}, "date-time": {"1815-12-10T08:00:00Z"}, "duration": {"P1Y2M3DT4H5M6S", "PT5M", "P2W"},
		"email": {"a.b+c@d-e.org"}, "hostname": {"localhost", "a.example"}, "ipv4": {"192.0.2.255"}, "ipv6": {"::", "2001:db8::1", "1:2:3:4:5:6:7:8"},
		"uri": {"https://a.example:8080/b%20c/?d=e#f", "mailto:a@b.example", "file:///a"}, "uri-reference": {"../a?b", "#c"}, "iri": {"urn:a:b"},
		"json-pointer": {"", "/a~1b/0"}, "relative-json-pointer": {"1/a", "0#"}, "uuid": {"123e4567-e89b-12d3-a456-426614174000"},
	} {
		schema := `{"type":"string","format":"` + name + `"}`
		reference, err := validator(schema)
		require.NoError(t, err)
		start := v.Start(mustCompile(t, schema))
		for _, text := range good {
			assert.True(t, accepts(start, quote(text)), text)
		}
		assert.Greater(t, requireValidWalks(t, start, schema, reference, 60), 30, name)
	}
}

func TestDatesAreTheCalendars(t *testing.T) {
	for _, year := range []int{1, 4, 100, 400, 1900, 1996, 2000, 2023, 2024, 2100, 9999} {
		for i := range 14 * 33 {
			text := fmt.Sprintf("%04d-%02d-%02d", year, i/33, i%33)
			_, err := time.Parse(time.DateOnly, text)
			require.Equal(t, err == nil, formats["date"].strings().matches(text), text)
		}
	}
}

func TestNumbersAreExactlyTheValidOnes(t *testing.T) {
	v, random := testVocabulary(), rand.New(rand.NewPCG(7, 8))
	number := func() string {
		text := pick(random, "", "-") + pick(random, "0", "1", "2", "9", "10", "11", "19", "99", "100", "105") + pick(random, "", "", ".5", ".05", ".25", ".10", ".999")
		if text == "-0" {
			return "0"
		}
		return text
	}
	for range 200 {
		kind := pick(random, "integer", "number")
		schema := `{"type":"` + kind + `"`
		for _, keyword := range []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"} {
			if random.IntN(3) == 0 {
				schema += `,"` + keyword + `":` + number()
			}
		}
		schema += pick(random, "", "", `,"multipleOf":3`, `,"multipleOf":0.25`, `,"multipleOf":0.15`) + "}"
		reference, err := validator(schema)
		require.NoError(t, err)
		g, err := JSONSchema([]byte(schema))
		if err != nil {
			require.ErrorContains(t, err, "no value fits")
			g = nothing
		}
		for range 60 {
			text := number()
			require.Equal(t, validate(reference, text) == nil, accepts(v.Start(g), text), "%s in %s", text, schema)
		}
		if g.live {
			requireValidWalks(t, v.Start(g), schema, reference, 5)
		}
	}
}
