package aws

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestConcurrentMissesShareALoadThatOutlivesTheFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(1, time.Minute)
		release := make(chan struct{})
		var loads atomic.Int32
		results := make(chan error)
		get := func(ctx context.Context) {
			_, err := getOrLoad(ctx, c, []string{"key"}, func(ctx context.Context) (int32, error) {
				<-release
				return loads.Add(1), ctx.Err()
			})
			results <- err
		}
		first, cancel := context.WithCancel(t.Context())
		go get(first)
		synctest.Wait()
		go get(t.Context())
		synctest.Wait()
		cancel()
		require.ErrorIs(t, <-results, context.Canceled)
		close(release)
		require.NoError(t, <-results)
		require.EqualValues(t, 1, loads.Load())
	})
}

func TestCacheDropsErrorsAndExpiredOrEvictedValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(1, time.Minute)
		loads := 0
		get := func(key string, loadErr error) int {
			value, err := getOrLoad(t.Context(), c, []string{key}, func(context.Context) (int, error) {
				loads++
				return loads, loadErr
			})
			require.Equal(t, loadErr, err)
			return value
		}
		get("a", errors.New("throttled"))
		require.Equal(t, 2, get("a", nil))
		require.Equal(t, 2, get("a", nil))
		<-time.After(2 * time.Minute)
		require.Equal(t, 3, get("a", nil), "expired")
		get("b", nil)
		require.Equal(t, 5, get("a", nil), "evicted")
	})
}
