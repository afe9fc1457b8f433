package template

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// FuzzRender checks that no template crashes the interpreter or gives a user's text
// as its own, and that its meaning survives Windows line ends and a comment in front.
func FuzzRender(f *testing.F) {
	const tracer = "ꙮ" // has no case, and no template makes it without an escape
	reference := readReference(f)
	for _, c := range reference.Cases {
		if c.Text != nil {
			f.Add(c.Template)
		}
	}
	variables := variablesOf(reference.Variables)
	variables["s"] = userText("a " + tracer + ",b" + tracer)
	render := func(source string) (Prompt, error) {
		t, err := Compile(source)
		if err != nil {
			return Prompt{}, err
		}
		return t.render(&renderer{meter: tight(), variables: variables, now: now}, func() {})
	}
	f.Fuzz(func(t *testing.T, source string) {
		source = newlines.Replace(source) + "."
		want, err := render(source)
		if err != nil || len(source) > maxSourceBytes/4 {
			return
		}
		require.True(t, utf8.ValidString(want.Text))
		done := -1
		for _, s := range append(want.User, Span{len(want.Text) + 1, len(want.Text) + 2}) {
			require.True(t, done < s.Start && s.Start < s.End, "%v", want.User)
			if !strings.Contains(source, tracer) && !strings.Contains(strings.ToLower(source), "a66e") {
				require.NotContains(t, want.Text[max(done, 0):min(s.Start, len(want.Text))], tracer)
			}
			done = s.End
		}
		got, err := render("{# {{ #}\r\n" + strings.ReplaceAll(source, "\n", "\r\n") + "\r\n")
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

// Text outside tags, and a message of any content, must come out as they went in.
func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"", `" }}{{ 1 }}\`, "{% raw %}", "a\\n'\t\r", "{ { %} }}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?") + "."
		got, err := render("{{ messages[0].content }}", chat(text))
		require.NoError(t, err)
		require.Equal(t, Prompt{text, []Span{{0, len(text)}}}, got)

		if len(text) <= maxSourceBytes && !tagStart.MatchString(text) {
			got, err = render(text, chat(""))
			require.NoError(t, err)
			require.Equal(t, Prompt{Text: newlines.Replace(text)}, got)
		}
	})
}
