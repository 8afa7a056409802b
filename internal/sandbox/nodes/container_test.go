package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASlowPodThatBreaksLoopsThroughItsBackOff(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	s := script{
		breaks: true, readyAfter: 2 * time.Second, breaksAfter: 15 * time.Second, restartsAfter: 10 * time.Second,
	}
	c := container{started: at(100)}
	for _, step := range []struct {
		now, next int64
		ready     bool
		restarts  int32
	}{
		{now: 100, next: 102},
		{now: 102, next: 117, ready: true},
		{now: 117, next: 127, restarts: 1},
		{now: 120, next: 127, restarts: 1},
		{now: 127, next: 129, restarts: 2},
		{now: 129, next: 144, ready: true, restarts: 2},
	} {
		require.Equal(t, at(step.next), c.advance(s, at(step.now)), step)
		require.Equal(t, step.ready, c.ready, step)
		require.Equal(t, step.restarts, c.restarts, step)
	}
	require.Equal(t, at(100), c.lastExit.StartedAt.Time)
	require.Equal(t, at(117), c.lastExit.FinishedAt.Time)
}
