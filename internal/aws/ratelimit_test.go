package aws

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPollsYieldToOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perSecond = 10
		limiter := newRateLimiter(perSecond)
		began := time.Now()
		var polls sync.WaitGroup
		for range 20 * perSecond {
			polls.Go(func() { _ = limiter.wait(t.Context(), true) })
		}
		synctest.Wait()
		require.NoError(t, limiter.wait(t.Context(), false))
		require.LessOrEqual(t, time.Since(began), (maxQueuedPolls+1)*time.Second/perSecond)
		polls.Wait()
		require.InDelta(t, 19, time.Since(began).Seconds(), 0.2, "polls use the whole remaining rate")
	})
}
