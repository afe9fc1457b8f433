package safetensors

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTooManyTensors(t *testing.T) {
	for want, files := range map[string]folder{
		"131072 tensors": {singleName: encode(`{`+strings.Repeat(`"__metadata__":{},`, maxTensors)+`"a":{}}`, 0)},
		"524288 tensors": {indexName: index(`{` + strings.Repeat(`"a":"1",`, maxIndexed) + `"b":"1"}`)},
	} {
		_, err := Open(files.write(t))
		require.ErrorContains(t, err, want)
	}
}

func TestAShardIsMappedOnceHoweverItIsSpelled(t *testing.T) {
	s := open(t, folder{indexName: index(`{"a":"1","b":"./1","c":"x/../1"}`), "1": holding("a", "b", "c")}.write(t))
	require.Len(t, s.files, 1)
}
