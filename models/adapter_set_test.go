package models_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

func TestRequestsUnderDifferentAdaptersShareStepsButNoPages(t *testing.T) {
	want, opt := readPEFT(t, "llama"), inFloat32(mesh.Config{Shape: mesh.Shape{3, 2}})
	opt.Adapters = map[string]string{
		"all":  adapterOf("llama"),
		"some": edited(t, "adapters/llama", keys("adapter_config.json", `"lora_alpha": -5, "target_modules": ["v_proj", "down_proj"]`)),
	}
	m := load(t, folder("llama"), opt)
	logits, err := m.Logits(t.Context(), models.Request{IDs: want.Sequences[0], Adapter: "all"})
	require.NoError(t, err)
	require.InDeltaSlice(t, want.Logits, logits[len(logits)-len(want.Logits):], exact)

	request, names := models.Request{IDs: want.Sequences[0], MaxTokens: 12, IgnoreEOS: true}, []string{"some", "", "all"}
	var alone [][]int
	for _, name := range names {
		ids := generate(t, load(t, folder("llama"), models.Options{Adapter: opt.Adapters[name]}), request).IDs
		require.NotContains(t, alone, ids)
		alone = append(alone, ids)
	}
	for round := range 2 {
		var streams []*models.Stream
		for _, name := range names {
			own := request
			own.Adapter = name
			stream, err := m.Generate(t.Context(), own)
			require.NoError(t, err)
			streams = append(streams, stream)
		}
		for i, stream := range streams {
			result, err := stream.Result()
			require.NoError(t, err)
			require.Equal(t, alone[i], result.IDs, names[i])
			require.Equal(t, round > 0, result.CachedTokens > 0, names[i])
		}
	}
	request.Adapter = "other"
	_, err = m.Generate(t.Context(), request)
	require.ErrorContains(t, err, `no adapter named "other"`)
}
