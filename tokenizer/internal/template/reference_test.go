package template

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var now = time.Date(2025, 3, 7, 16, 5, 9, 0, time.UTC)

func variablesOf(object json.RawMessage) map[string]value {
	r := renderer{meter: newMeter(Input{})}
	variables, decoded := map[string]value{}, r.fromJSON(object).(*dict)
	for i, name := range decoded.keys {
		variables[name.(str).text] = decoded.values[i]
	}
	return variables
}

func renderWith(source string, variables map[string]value) (Prompt, error) {
	t, err := Compile(source)
	if err != nil {
		return Prompt{}, err
	}
	return t.render(&renderer{meter: newMeter(Input{}), variables: variables, now: now}, func() {})
}

// A reference is what transformers' Jinja made of our templates.
type reference struct {
	Variables json.RawMessage
	Cases     []struct {
		Template string
		Text     *string // nil if Python raised an exception
	}
}

func readReference(t testing.TB) (want reference) {
	data, err := os.ReadFile("testdata/jinja.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &want))
	require.NotEmpty(t, want.Cases)
	return want
}

func TestMatchesJinja(t *testing.T) {
	want := readReference(t)
	variables := variablesOf(want.Variables)
	for _, c := range want.Cases {
		got, err := renderWith(c.Template, variables)
		if c.Text == nil {
			assert.Error(t, err, "%s\ngave %q", c.Template, got.Text)
		} else if assert.NoError(t, err, c.Template) {
			assert.Equal(t, *c.Text, got.Text, c.Template)
		}
	}
}
