package process

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRanksGetWholeCoresOfOneSocket(t *testing.T) {
	// Two sockets of two cores, numbered as Linux does: the second threads come last.
	var machine []processor
	for id := range 8 {
		machine = append(machine, processor{socket: id / 2 % 2, core: id % 2, id: id})
	}
	for ranks, want := range map[int][][]int{
		2: {{0, 1, 4, 5}, {2, 3, 6, 7}}, 4: {{0, 4}, {1, 5}, {2, 6}, {3, 7}}, 3: {{0, 4}, {1, 5}, {3, 6}}, 9: nil,
	} {
		var got [][]int
		for rank, share := range deal(machine, ranks) {
			got = append(got, nil)
			for id := range 8 {
				if share.IsSet(id) {
					got[rank] = append(got[rank], id)
				}
			}
		}
		require.Equal(t, want, got, "%d ranks", ranks)
	}
}
