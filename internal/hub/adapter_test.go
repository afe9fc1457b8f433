package hub

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFetchesAnAdapterOnce(t *testing.T) {
	for name, want := range map[string]files{
		"alone":         {adapterFile: "{}", adapterWeightsFile: weights, tokenizerFile: "t"},
		"with a config": {adapterFile: "{}", adapterWeightsFile: weights, configFile: "{ }"},
	} {
		t.Run(name, func(t *testing.T) {
			served := files{weightsFile: "x"}
			maps.Copy(served, want)
			h := newHub(t, served)
			dir := mustFetch(t, testRepo, Options{Adapter: true})
			require.Equal(t, want, readFolder(t, dir))
			require.NotEmpty(t, h.requests())
			require.Equal(t, dir, mustFetch(t, testRepo, Options{Adapter: true}))
			require.Empty(t, h.requests(), "a cached adapter needs no request")
		})
	}
}
