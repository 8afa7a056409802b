package nodes

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/step"
)

func TestSlowDriftIsNotAStallButChurnIs(t *testing.T) {
	var clock step.StallClock
	stalled := func(old, draining, pods string) bool {
		clock = clock.After(time.Hour,
			driftProgress(strings.Fields(old), strings.Fields(draining), strings.Fields(pods), nil))
		return clock.Stalled > 0
	}
	require.False(t, stalled("a b", "", ""))
	require.False(t, stalled("a b", "a", "web db"), "a drain has begun")
	require.False(t, stalled("a b", "a", "db"), "a pod has gone")
	require.True(t, stalled("a b", "a", "db-again"), "a pod took another's place")
	require.True(t, stalled("a b", "", ""), "the replacement failed, and the drain was called off")
	require.False(t, stalled("b", "", ""), "a node has gone")
}
