package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/checkpoint"
	"github.com/weft/weft/internal/core"
	"github.com/weft/weft/internal/device"
	"github.com/weft/weft/internal/engine"
	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/layers"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

// small is a device with so many bytes left.
type small struct {
	device.Device
	available *int
}

func (s small) Available() int { return *s.available }

func TestTheCacheShrinksToTheSmallestRank(t *testing.T) {
	ckpt, err := checkpoint.Open("../../models/testdata/gpt2", checkpoint.Options{})
	require.NoError(t, err)
	defer ckpt.Close()
	var config struct {
		Layers int `json:"n_layer"`
		Width  int `json:"n_embd"`
	}
	require.NoError(t, ckpt.Config(&config))
	// Axis 1 does not split the cache.
	const least, most = 1000, 1_000_000
	tokenBytes := config.Layers * 2 * config.Width * 4
	for _, c := range []struct {
		room, low, high int
		share           float64
	}{{2 * most, most, most, 1}, {most, most / 3, most / 2, 0.5}, {0, least, least, 1}} {
		require.NoError(t, ranktest.Run(t, mesh.Config{Shape: mesh.Shape{1, 2}}, func(r *mesh.Rank) {
			network, rank := ranktest.Must(models.NewNetwork(r, ckpt, layers.Precision{})), core.Inside(r)
			rank.Device = small{rank.Device, new(64<<20 + c.room*tokenBytes*(1+9*r.Index(mesh.All)))}
			w := engine.NewWorker(r, network, layers.CacheConfig{Context: least, Sequences: most / least, Tokens: most, Initial: least})
			got := ranktest.Must(w.CacheRoom(least, most, c.share))
			ranktest.Check(c.low <= got && got <= c.high, "with room for %d tokens, the cache has %d", c.room, got)
		}))
	}
}
