package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/models"
)

func TestRunAppliesAnAdapter(t *testing.T) {
	const base, adapter = "../../models/testdata/llama", "../../models/testdata/adapters/llama"
	greedy := []string{base, "--ids", "3,4,5", "--max-tokens", "8", "--temperature", "0", "--ignore-eos"}
	require.NotEqual(t, runJSON(t, greedy...).IDs, runJSON(t, append(greedy, "--adapter", adapter)...).IDs)
	fails(t.Context(), t, "takes one folder", "run", base, "--ids", "3", "--adapter", adapter, "--adapter", adapter)
	fails(t.Context(), t, "each name once", "serve", base, "--adapter", "a="+adapter, "--adapter", "a="+adapter)
}

func TestServeNamesItsAdapters(t *testing.T) {
	var opt models.Options
	f := adapterFlags{given: []string{"a=org/one", "always", "b=lr=2"}, names: true}
	require.NoError(t, f.apply(&opt))
	require.Equal(t, models.Options{Adapter: "always", Adapters: map[string]string{"a": "org/one", "b": "lr=2"}}, opt)
}
