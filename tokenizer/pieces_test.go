package tokenizer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBytesJoinToWhatPythonDecoded(t *testing.T) {
	for _, family := range families {
		t.Run(family, func(t *testing.T) {
			tok, checked := load(t, family), 0
			for _, r := range decodeFixture[[]recording](t, family, "expected.json") {
				if r.Text == nil || r.Chat != nil || r.Error != "" {
					continue
				}
				var joined []byte
				for _, id := range r.IDs {
					if tok.visible(id) != "" {
						joined = append(joined, tok.Bytes(id)...)
					}
				}
				// Only the start of a text loses its space.
				assert.Contains(t, []string{r.Decoded, " " + r.Decoded}, string(joined))
				checked++
			}
			require.NotZero(t, checked)
		})
	}
}

func TestBytesOfSingleTokens(t *testing.T) {
	for _, c := range []struct {
		family, token, want string
		control             bool
	}{
		{"llama2", "<0xE2>", "\xe2", false},
		{"llama2", "▁", " ", false},
		{"llama2", "</s>", "</s>", true},
		{"gpt2", "Ġ", " ", false},
		{"gpt2", "â", "\xe2", false},
		{"qwen3", "<|im_end|>", "<|im_end|>", true},
		{"qwen3", "<think>", "<think>", true},
	} {
		tok := load(t, c.family)
		id := int(tok.model.id(c.token))
		if added, ok := tok.added.byContent[c.token]; ok {
			id = added.id
		}
		assert.Equal(t, c.want, string(tok.Bytes(id)), c.token)
		assert.Equal(t, c.control, tok.IsControl(id), c.token)
		assert.Nil(t, tok.Bytes(-1))
		assert.Nil(t, tok.Bytes(maxIDs))
	}
}
