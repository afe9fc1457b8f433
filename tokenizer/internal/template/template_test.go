package template

import (
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func render(source string, in Input) (Prompt, error) {
	t, err := Compile(source)
	if err != nil {
		return Prompt{}, err
	}
	return t.Render(in)
}

func chat(content string) Input {
	return Input{Messages: []Message{{Role: "user", Content: content}}, Now: now}
}

func TestFaultsAreNamed(t *testing.T) {
	for source, want := range map[string]string{
		"{{ raise_exception('no ' ~ messages[0].role) }}": "^no user$",

		"a\n{{ 'b\nc' }}\n{% include 'x' %}":                    `^line 4: the statement "include" is not supported$`,
		"{% if false %}\n{% elif nope.a %}{% endif %}":          `^line 2: "nope" is undefined$`,
		"{% macro f() %}\n{{ 1 }}{% endmacro %}\n{{ f() + 1 }}": `^line 3: \+ cannot be applied to str and int$`,
		"{% macro f() %}\n{{ 1 / 0 }}{% endmacro %}\n{{ f() }}": `^line 2: division by zero$`,
		"\n{% for m in messages %}\n\n":                         `^line 2: for has no endfor$`,
		"\n{{ a ? b }}":                                         `^line 2: unexpected "\?"$`,
		"{{ messages[0].name + '' }}":                           `dict has no attribute or item "name"`,
		"{{ messages.append(1) }}":                              "list.append is refused, as in transformers",
		"{{ 'a'.split(1) }}":                                    "a separator must be str, not int",
		"{{ messages | tojson(tabs=1) }}":                       `tojson cannot take the argument "tabs"`,
		"\xff":                                                  "not UTF-8",
		"{% for x in y recursive %}{% endfor %}":                "a recursive loop is not supported",
		"{{ 'a' | wordwrap }}":                                  `the filter "wordwrap" is not supported`,
		"{{ 'a' is filter }}":                                   `the test "filter" is not supported`,
		"{{ 'a'.encode() }}":                                    "str.encode is not supported",
		"{{ (1).real }}":                                        "int.real is not supported",
		"{{ range.name }}":                                      `"name" of a function is not supported`,
		"{{ cycler(1) }}":                                       "cycler is not supported",
		"{{ '{:,}'.format(1) }}":                                `the format "," is not supported`,
		"{{ '%c' % 55296 }}":                                    "%c of 55296 is not supported",
		"{{ '%a' % 1 }}":                                        `the format "%a" is not supported`,
		"{{ strftime_now('%Q') }}":                              "%Q in strftime_now is not supported",
		"{{ '\\ud800' }}":                                       `the escape .ud800 is not supported`,
		"{{ messages | select }}":                               "printing a generator is not supported",
		"{{ ('a' | safe).strip() }}":                            "strip of markup is not supported",
		"{{ 'a' | safe % () }}":                                 "% on markup is not supported",
		"{{ {(1, 2): 3} }}":                                     "tuple as a key is not supported",
		"{{ 'a' is sameas 'a' }}":                               "sameas on two equal values of type str is not supported",
		"{{ {}.keys() == {}.keys() }}":                          "comparing the views of dicts is not supported",
		"{{ 2 ** 0.5 }}":                                        `2 \*\* 0.5 is not supported`,
		"{{ 12 | round(-1) }}":                                  "precision -1 is not supported",
		"{{ '1' | int(base=3) }}":                               "base 3 is not supported",
		"{{ 2 ** 63 }}":                                         "more than 64 bits is not supported",
		"{{ 2 ** 62 * 2 }}":                                     "more than 64 bits is not supported",
		"{{ 2 ** 62 + 2 ** 62 }}":                               "more than 64 bits is not supported",
		"{{ -2 - 9223372036854775807 }}":                        "more than 64 bits is not supported",
		"{{ 9223372036854775808 }}":                             "more than 64 bits is not supported",
	} {
		_, err := render(source, chat("Hello"))
		if assert.Error(t, err, source) {
			assert.Regexp(t, want, err.Error(), source)
		}
	}
}

// tight returns limits that a faulty template reaches quickly.
func tight() meter { return meter{maxSteps: 1 << 17, maxMade: 1 << 22, longest: 1 << 17} }

func TestLimitsStopFaultyTemplates(t *testing.T) {
	const (
		steps, large, made, deep = "limit of 131072 steps", "value larger than the limit", "in all its values", "nests deeper"

		ns      = "{% set ns = namespace(v='a', w='a') %}"
		long    = "{% set a = 'a' * 50000 %}"
		doubled = ns + "{% for i in range(60) %}{% set ns.v, ns.w = [ns.v, ns.v], [ns.w, ns.w] %}{% endfor %}"
	)
	often := func(x string) string { return long + "{% for i in range(999) %}{% set b = " + x + " %}{% endfor %}" }
	for source, want := range map[string]string{
		"{% for i in range(999) %}{% for j in range(999) %}{% endfor %}{% endfor %}": steps,
		"{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}":    steps,
		doubled + "{{ ns.v == ns.w }}":                                               steps,
		doubled + "{{ ns.v }}":                                                       steps,
		doubled + "{{ ns.v | tojson }}":                                              steps,
		often("'b' in a"):                                                            steps,
		often("a[49999]"):                                                            steps,
		often("a | length"):                                                          steps,
		often("a.strip('a')"):                                                        steps,
		often("a.rsplit()"):                                                          steps,
		often("a is lower"):                                                          steps,
		often("1e308 % 3"):                                                           steps,
		often("{a: 1}"):                                                              steps,
		often("a[1:] ~ 'b'"):                                                         made,
		ns + "{% for i in range(99) %}{% set ns.v = ns.v + ns.v %}{% endfor %}": large,
		long + "{% for i in range(3) %}{{ a }}{% endfor %}":                     large,
		long + "{{ a.replace('a', a) }}":                                        large,
		long + "{{ range(9) | join(a) }}":                                       large,
		long + "{{ a | list }}":                                                 large,
		"{{ 'a' * 99999999999 }}":                                               large,
		"{{ [1] * 99999999999 }}":                                               large,
		"{{ 'a\\nb' | indent(9999999999) }}":                                    large,
		"{{ [1] | tojson(indent=9999999999) }}":                                 large,
		"{{ '%99999999999s' % 1 }}":                                             large,
		"{{ '%.99999999999f' % 1 }}":                                            large,
		"{{ [1] | batch(9999999999, 0) | list }}":                               large,
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":                       deep,
		"{% macro f(x=f()) %}{% endmacro %}{{ f() }}":                           deep,
		ns + "{% set ns.v = [ns] %}{{ ns }}":                                    deep,
		ns + "{% for i in range(2000) %}{% set ns.v = ns.v | select %}{% endfor %}{{ ns.v | list }}": deep,
		"{{ " + strings.Repeat("(", maxDepth) + strings.Repeat(")", maxDepth) + " }}":                deep,
		"{{ " + strings.Repeat("not ", maxDepth) + " }}":                                             deep,
		"{{ 1" + strings.Repeat("+1", maxDepth) + " }}":                                              deep,
		strings.Repeat("{% if 1 %}", maxDepth):                                                       deep,
		"{{ range(999999) }}":                                                                        "limit of 100000 items",
		"{{ " + strings.Repeat("a", maxNameBytes+1) + " }}":                                          "limit of 256 bytes",
		strings.Repeat("a", maxSourceBytes+1):                                                        "the limit is 262144",
	} {
		compiled, err := Compile(source)
		if err == nil {
			_, err = compiled.render(&renderer{meter: tight()}, func() {})
		}
		if assert.Error(t, err, "%.200s", source) {
			assert.Regexp(t, want, err.Error(), "%.200s", source)
		}
	}
}

func TestLimitsGrowWithTheChat(t *testing.T) {
	const gathers = "{% set ns = namespace(v='') %}{% for m in messages %}{% set ns.v = ns.v + m.role + m.content %}{% endfor %}{{ ns.v }}"
	var in Input
	for range 2000 {
		in.Messages = append(in.Messages, Message{Role: "user", Content: strings.Repeat("a", 2996)})
	}
	prompt, err := render(gathers, in)
	require.NoError(t, err)
	assert.Len(t, prompt.Text, 6_000_000)
	assert.Greater(t, newMeter(in).maxSteps, 16*2000*2000, "for a template that looks at every pair of messages")

	_, err = render("{{ ('a' * 1000) * 6000 }}", chat("Hello"))
	assert.ErrorContains(t, err, "larger than the limit")
}

func TestLongMessageIsRefusedBeforeItIsCopied(t *testing.T) {
	in := chat(strings.Repeat("a b\n", 2<<20))
	in.MaxBytes = 1 << 20
	for _, x := range []string{"'<' + text + '>'", "text | trim", "text | tojson", "text | upper", "'%s' % text", "[text]"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := render("{% set text = messages[0].content %}{{ "+x+" }}", in)
		runtime.ReadMemStats(&after)
		assert.ErrorIs(t, err, ErrTooLong, x)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20), x)
	}
	prompt, err := render("{{ messages[0].content.rsplit(none, 1)[-1] }}", in)
	require.NoError(t, err, "what the template drops does not count")
	assert.Equal(t, "b", prompt.Text)
}

// bracketed shows the user's parts of a prompt in «».
func bracketed(p Prompt) string {
	var text strings.Builder
	done := 0
	for _, s := range p.User {
		text.WriteString(p.Text[done:s.Start] + "«" + p.Text[s.Start:s.End] + "»")
		done = s.End
	}
	return text.String() + p.Text[done:]
}

func TestUserTextIsTracked(t *testing.T) {
	in := Input{Messages: []Message{{Role: "user", Content: " a,\"ß\n"}, {Role: "end", Content: "%s{}%y"}}, Tokens: map[string]string{"bos_token": "<s>"}, Now: now}
	for source, want := range map[string]string{
		"{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{% endfor %}": "<s><|user|><|«end»|>",

		"{{ '<' + u + u ~ '>' }}":                          "<« a,\"ß\n a,\"ß\n»>",
		"{{ x | trim }}|{{ x.strip('<> ') }}":              "<« a,\"ß\n»>|«a,\"ß\n»",
		"{{ x[0] }}{{ x[2] }}{{ x[-3:] }}":                 "<«aß\n»>",
		"{{ x[::-1] }}":                                    ">«\nß\",a »<",
		"{{ x.split(',') | join('+') }}":                   "<« a»+«\"ß\n»>",
		"{{ x.rsplit() | join('+') }}":                     "<+«a,\"ß»+>",
		"{{ '+'.join(x.partition(',')) }}":                 "<« a»+«,»+«\"ß\n»>",
		"{{ x.splitlines() | join('+') }}":                 "<« a,\"ß»+>",
		"{{ 'ab' | join(u[1]) }}":                          "a«a»b",
		"{{ x.replace(',', '+') }}":                        "<« a»+«\"ß\n»>",
		"{{ 'a+b' | replace('+', u[1]) }}":                 "a«a»b",
		"{{ x.removeprefix('< ').removesuffix('>') }}":     "«a,\"ß\n»",
		"{{ (x ~ 'ß') | upper }}":                          "<« A,\"SS\n»>SS",
		"{{ ('Σ' ~ u[1] ~ 'Σ') | lower }}":                 "σ«a»ς",
		"{{ x.title() }}{{ u[1:] | capitalize }}":          "<« A,\"Ss\n»>«A,\"ß\n»",
		"{{ x | title }}":                                  "<« A,\"ß\n»>",
		"{{ {u[1]: x} | tojson(true) }}":                   `{"«a»": "<« a,\"\u00df\n»>"}`,
		"{{ [x] }}":                                        `['<« a,"ß\n»>']`,
		"{{ x | e }}":                                      "&lt;« a,&#34;ß\n»&gt;",
		"{{ x | indent(1) }}":                              "<« a,\"ß»\n >",
		"{{ x[:3] * 2 }}{{ u[1].center(3, '+') }}":         "<« a»<« a»+«a»+",
		"{{ '<%3.2s>' % u }}{{ '<{:+>2}>'.format(u[1]) }}": "< « a»><+«a»>",
		"{{ f[:4] % '+' }}|{{ f.format('+') }}":            "+«{}»|«%s»+«%y»",
		"{{ '%c%c' % (60, '>') }}":                         "«<»>",
		"{{ strftime_now('%y' ~ f[4:]) }}":                 "25«25»",
		"{{ x[:3] | list | sort | unique | join }}":        "« »<«a»",
		"{{ {u[1]: 1} | first }}{{ u | length }}":          "«a»6",

		"{% macro m(a) %}({{ a }}){% endmacro %}{% set b %}{{ m(u[1]) }}{% endset %}{% filter upper %}{{ b }}{% endfilter %}": "(«A»)",
		"{% set a = '<' ~ u[1] %}{% set b = a ~ u[2] %}{% set c = a ~ '>' %}{{ a }}+{{ b }}{{ c }}":                           "<«a»+<«a,»<«a»>",
	} {
		prompt, err := render("{% set u, f = messages[0].content, messages[1].content %}{% set x = '<' ~ u ~ '>' %}"+source, in)
		require.NoError(t, err, source)
		assert.Equal(t, want, bracketed(prompt), source)
	}
}

func TestRenderingsShareNothing(t *testing.T) {
	compiled, err := Compile("{% set a = '<' ~ '|' %}{{ a ~ messages[0].content ~ '>' }}")
	require.NoError(t, err)
	var wg sync.WaitGroup
	for _, content := range []string{"a", "b", "c", "d"} {
		wg.Go(func() {
			prompt, err := compiled.Render(chat(content))
			assert.NoError(t, err)
			assert.Equal(t, "<|«"+content+"»>", bracketed(prompt))
		})
	}
	wg.Wait()
}

func BenchmarkRender(b *testing.B) {
	compiled, err := Compile("{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content | trim + '<|im_end|>\n' }}{% endfor %}")
	require.NoError(b, err)
	var in Input
	for range 20 {
		in.Messages = append(in.Messages, Message{Role: "user", Content: strings.Repeat("word ", 100)})
	}
	for b.Loop() {
		_, err = compiled.Render(in)
	}
	require.NoError(b, err)
}
