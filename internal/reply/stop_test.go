package reply

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStopperAgreesWithSearchingTheWholeText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(longest int) (w string) {
		for range 1 + random.IntN(longest) {
			w += []string{"a", "b", "é", "è"}[random.IntN(4)]
		}
		return w
	}
	for range 3000 {
		s := Stopper{Stops: []string{word(5), word(2) + word(3)}}
		var all, given string
		for range 8 {
			piece := word(3)
			before, found := s.Add(piece)
			all, given = all+piece, given+before
			begins := func(at int, relation func(rest, stop string) bool) bool {
				return slices.ContainsFunc(s.Stops, func(stop string) bool { return relation(all[at:], stop) })
			}
			whole, partial := len(all), len(all)
			for at := len(all) - 1; at >= 0; at-- {
				if begins(at, strings.HasPrefix) {
					whole = at
				} else if begins(at, func(rest, stop string) bool { return strings.HasPrefix(stop, rest) }) {
					partial = at
				}
			}
			require.Equal(t, whole < len(all), found)
			if found {
				all = all[:whole]
				break
			}
			require.Equal(t, all[:partial], given)
		}
		require.Equal(t, all, given+s.Flush())
	}
}
