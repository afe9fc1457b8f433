package serve_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/models"
	"github.com/weft/weft/serve"
)

func TestEmbeddings(t *testing.T) {
	for _, dir := range []string{llama, fixtures + "encoders/bert"} {
		s, inputs := start(t, load(t, dir, models.Options{}), serve.Options{}), []string{"the warp", "and the weft"}
		want := ranktest.Must(s.model.Embed(t.Context(), models.EmbedRequest{Texts: inputs}))
		floats := s.ok(embeddings, object{"input": inputs, "dimensions": len(want[0].Values)})
		packed := s.ok(embeddings, object{"input": inputs, "encoding_format": "base64"})
		for i, e := range want {
			var got []float32
			require.NoError(t, json.Unmarshal([]byte(floats.Get("data.#.embedding").Array()[i].Raw), &got))
			require.Equal(t, e.Values, got)
			require.Equal(t, ranktest.Must(binary.Append(nil, binary.LittleEndian, e.Values)),
				ranktest.Must(base64.StdEncoding.DecodeString(packed.Get("data.#.embedding").Array()[i].Str)))
		}
		require.Equal(t, []int{0, 1}, ints(floats.Get("data.#.index").Array()))
		require.EqualValues(t, want[0].Tokens+want[1].Tokens, floats.Get("usage.total_tokens").Int())
		require.Equal(t, floats.Get("data.0").Raw, s.ok(embeddings, object{"input": inputs[0]}).Get("data.0").Raw)

		if dir != llama {
			s.refuses(completions, object{"prompt": "the warp"}, "model", "encoder")
			s.refuses(chats, object{"messages": says("the warp")}, "model", "encoder")
		}
	}
}
