package template

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// What templates render is compared with Python in package tokenizer.

func render(source string) (string, error) {
	t, err := Compile(source)
	if err != nil {
		return "", err
	}
	t.patience = time.Hour // so that a busy machine meets the same limit first
	return t.Render(Input{Messages: []Message{{"user", "Hello"}}, Now: time.Date(2025, 3, 7, 16, 5, 9, 0, time.UTC)})
}

func TestFaultsAreNamed(t *testing.T) {
	const ns = "{% set ns = namespace(v='a') %}"
	for source, want := range map[string]string{
		"{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}": "it took more than the limit of 1048576 steps",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":                                   "nested deeper",
		"{% for c in 'a' * 4000000 %}{% break %}{% endfor %}":                               "1048576 steps",
		"{% for c in if true %}{% endfor %}":                                                "only loops",
		"{% macro f(x=f()) %}{% endmacro %}{{ f() }}":                                       "default value",
		ns + "{% for i in range(99) %}{% set ns.v = ns.v + ns.v %}{% endfor %}":             "made more than",
		ns + "{% for i in range(99) %}{% set ns.v = [ns.v] %}{% endfor %}":                  "nested deeper",
		ns + "{% set ns.v = [ns] %}{{ ns ~ '' }}":                                           "cannot hold itself",
		"{% for i in range(2) %}{{ 'a' * 3000000 }}{% endfor %}":                            "made more than",
		"{{ 'a' * 99999 * 99999999 }}":                                                      "made more than",
		"{{ 'a\\nb' | indent(9999999999) }}":                                                "made more than",
		"{{ [1] | tojson(indent=9999999999) }}":                                             "made more than",
		"{{ ('a' * 99999).replace('a', 'a' * 99999) }}":                                     "made more than",
		"{{ range(99999) | join('a' * 99999) }}":                                            "made more than",
		"{{ ('a' * 999999) | list | length }}":                                              "made more than",
		"{% set a = 'a' * 999999 %}{{ [" + strings.Repeat("a,", 999) + "a] ~ '' }}":         "made more than",
		"{% set a = 'a' * 999999 %}{{ [" + strings.Repeat("a,", 999) + "a] | string }}":     "made more than",
		"{{ [' a'] | map('trim') | join }}":                                                 "only as map.attribute",
		"{{ '{:>3}'.format(1) }}":                                                           "supports only",
		"{{ 1 / 1 - 'a' * 9999999999 }}":                                                    "made more than",
		"{% set a = 'a' * 4000000 %}{{ [" + strings.Repeat("a[:],", 99) + "a] | length }}":  "in all its values",
		"{{ 'a' * 999999 }}":                                                                "the limit for this chat",
		"{{ " + strings.Repeat("'a'", maxTagTokens+1) + " }}":                               "8192 words and signs",
		"{{ range(9999999999) }}":                                                           "limit of 100000 items",
		"{{ " + strings.Repeat("(", 65) + " }}":                                             "brackets nest",
		strings.Repeat("{{ 1 }}", maxTags+1):                                                "limit of 4096 tags",
		strings.Repeat("a", maxSourceBytes+1):                                               "the limit is 262144",
		"{{ messages.append(1) }}":                                                          "refused, as in transformers",
		"{{ messages.strip() }}":                                                            "wrong kind of value",
		"{{ raise_exception('no ' ~ messages[0].role) }}":                                   "^no user$",
		"{{ strftime_now('%Q') }}":                                                          "%Q",
		"{% set a, b = 1, 2 %}":                                                             "only for one variable",
		"{% for x in y recursive %}{% endfor %}":                                            "only loops",
		"{% filter indent(2) %}{% endfilter %}":                                             "no arguments",
		"a\n{{ 'b\nc' }}\n{% include 'x' %}":                                                `line 4: unknown statement "include"`,
		"\n{{ a ? b }}":                                                                     "line 2: unexpected",
		"{{ a":                                                                              "not closed",
		"{# a":                                                                              "not closed",
		"{% 6 %}lost":                                                                       "cannot start with 6",
		"{{ }}":                                                                             "empty",
		"{% raw %}":                                                                         "no endraw",
		"{% if a %}":                                                                        "unclosed if",
	} {
		_, err := render(source)
		if assert.Error(t, err, "%.80s", source) {
			assert.Regexp(t, want, err.Error(), "%.80s", source)
		}
	}
}

func TestMeterStopsAtTheDeadline(t *testing.T) {
	m := &meter{deadline: time.Now().Add(-time.Second)}
	_, err := m.functions()["step"](nil, nil)
	assert.ErrorContains(t, err, "ran longer")
}

func TestMeterCountsValuesThatAreEachWithinTheLimit(t *testing.T) {
	m := &meter{limit: maxBytes}
	for range maxMadeBytes / maxBytes {
		require.NoError(t, m.spend(maxBytes))
	}
	assert.ErrorContains(t, m.spend(1), "in all its values")
}

// The texts are Jinja's.
func TestMeteredOperationsKeepTheirMeaning(t *testing.T) {
	for source, want := range map[string]string{
		"{{ -1 + 2 * 3 + -2 }} {{ 1 + 2 > 2 }} {{ 1 + 7 // 2 * 2 }} {{ (1 + 2) is odd }}":                  "3 True 7 True",
		"{{ 'a' ~ nope ~ 'b' | upper ~ [1, 2][1] if 1 + 1 else 'c' + 'd' }}":                               "aB2",
		"{{ ([1] + [2]) | join('+') | replace('+', '-') }}{{ 'aa'.replace('a', 'b', 1) }}":                 "1-2ba",
		"{{ 'abc'[1:].upper()[::-1] | lower }}{{ [3, 1, 2][:2] | sort | first }}{{ 7 // -2 * 0 - 2 * 2 }}": "cb1-4",
		"{{ messages | map(attribute='role') | list | tojson() }}":                                         `["user"]`,
		"{{ '{} {{{}}} {n}'.format('{}', 2, n='c') }}{{ '{1}{0}'.format('{1}', 'b') }}":                    "{} {2} cb{1}",
	} {
		got, err := render(source)
		require.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestStrftime(t *testing.T) {
	text, err := render("{{ strftime_now('%d %b %Y|%A, %B %-d|%y-%m %H:%M:%S %I%p|%j') }}")
	require.NoError(t, err)
	assert.Equal(t, "07 Mar 2025|Friday, March 7|25-03 16:05:09 04PM|066", text)
}

// Text outside tags, and a message of any content, must come out as they went in.
func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"", `" }}{{ 1 }}\`, "{% raw %}", "a\\n'\t", "{{ (1] * }}", "{% set a.b = c * - %}"} {
		f.Add(text)
	}
	echo, err := Compile("{{ messages[0].content }}")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := echo.Render(Input{Messages: []Message{{"user", text}}})
		require.NoError(t, err)
		require.Equal(t, text, got)

		if len(text) > 1000 {
			return
		}
		got, err = render(text + ".")
		if !tagStart.MatchString(text) {
			require.NoError(t, err)
			require.Equal(t, newlines.Replace(text)+".", got)
		}
	})
}
