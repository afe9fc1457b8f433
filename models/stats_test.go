package models_test

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft/weft/internal/ranktest"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/models"
)

func TestStatsFollowTheRequests(t *testing.T) {
	m := load(t, long(t), models.Options{MaxBatch: 1, CacheTokens: 40_000})
	generate(t, m, models.Request{IDs: sawtooth(40, 7), MaxTokens: 30, IgnoreEOS: true})
	generate(t, m, models.Request{IDs: sawtooth(40, 7), MaxTokens: 1})
	require.Equal(t, models.Stats{
		MaxBatch: 1, CacheCached: 96, CacheAllocated: 32768, CacheCapacity: 40_000,
		Steps: 31, PromptTokens: 80, CachedTokens: 39, GeneratedTokens: 31,
	}, m.Stats())

	first, second := start(t.Context(), t, m, endless), start(t.Context(), t, m, endless)
	for range first.Tokens() {
		if stats := m.Stats(); m.Err() == nil {
			require.Equal(t, []int{1, 1}, []int{stats.Running, stats.Waiting})
			require.Positive(t, stats.CacheUsed)
			require.NoError(t, m.Close())
		}
	}
	_, err := second.Result()
	<-m.Done()
	require.ErrorIs(t, err, mesh.ErrClosed)
	require.ErrorIs(t, m.Err(), mesh.ErrClosed)
	require.Zero(t, m.Stats().Running+m.Stats().Waiting)
}

func TestAnIdleModelNoticesAPeersDeath(t *testing.T) {
	ranktest.Launches(t, []mesh.Shape{{2}}, func(t *testing.T, config mesh.Config) {
		if !ranktest.Launched() {
			output, err := ranktest.Launch(t, 2)
			require.ErrorContains(t, err, "rank 1 exited with status 7", output)
			require.Regexp(t, "done with: .*rank 1 has died", output)
			return
		}
		signal.Ignore(syscall.SIGTERM) // with which the launcher follows a death
		m, err := models.Load(t.Context(), folder("qwen3"), inFloat32(config))
		require.NoError(t, err)
		if !m.Leads() {
			os.Exit(7)
		}
		<-m.Done()
		fmt.Println("done with:", m.Err())
		_ = m.Close()
	})
}
