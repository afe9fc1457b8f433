package template

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzRewrite checks that a template's meaning survives what cannot change it:
// Windows line ends, a comment in front, and a branch that is always taken.
func FuzzRewrite(f *testing.F) {
	for _, source := range []string{
		"{% for m in messages %}\n  {{- '<' + m.role | upper + \">\\n\" ~ m['content'].strip() }}\n{% endfor %}",
		"{% set ns = namespace(v=[1]) %}{% for i in range(3) if i %}{% set x = i * 2 %}{% set ns.v = ns.v + [x] %}{% endfor %}{{ ns.v | tojson(indent=1) }}",
		"{% macro f(n, s='-') %}{{ s * n }}{{ caller() }}{% endmacro %}{% call f(2) %}a{% endcall %}{% filter trim %} b {% endfilter %}",
		"{% raw %}{{ a }}{% endraw %} {#- b #}{%+ if 7 // 2 * 2 > 2 ** 2 +%}\n{{ {'a': 'b c'.split()}.a[::-1] | join(', ') }}{% else %}{% endif %}",
		"{% set t %}a\nb{% endset %}{{ t | indent(2) | replace('a', 'bb') }}{{ '{}'.format(t) }}{{ [1, 2] | reverse | batch(1) | list }}",
	} {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		source = newlines.Replace(source[:min(len(source), 1000)]) + "."
		want, err := render(source)
		if err != nil || strings.Contains(source, own) {
			return
		}
		for _, same := range []string{
			strings.ReplaceAll(source, "\n", "\r\n") + "\r\n",
			"{# {{ #}\n" + source,
			"{% if true %}\n" + source + "{% endif %}",
		} {
			got, err := render(same)
			if err != nil && strings.Contains(err.Error(), "limit") {
				return
			}
			require.NoError(t, err, "%q", same)
			require.Equal(t, want, got, "%q", same)
		}
	})
}
