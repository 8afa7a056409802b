package autoscaling

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestCapacityRunsOutAndOnlyTheQuotaComesBack(t *testing.T) {
	var c Capacity
	requireTakes := func(group, zone string, count, want int, why *launchError) {
		t.Helper()
		granted, shortage := c.take(group, zone, count)
		require.Equal(t, want, granted)
		require.Equal(t, why, shortage)
	}
	const a, b = "us-west-2a", "us-west-2b"
	requireTakes("web", a, 100, 100, nil)

	c.Set(scenario.Capacity{Group: "web", Zones: map[string]int{"a": 2}, Quota: new(3)})
	requireTakes("api", a, 5, 5, nil)
	requireTakes("web", a, 5, 2, noCapacityIn(a))
	requireTakes("web", b, 5, 1, overQuotaIn(b))
	c.release("api")
	requireTakes("web", b, 1, 0, overQuotaIn(b))
	c.release("web")
	requireTakes("web", a, 1, 0, noCapacityIn(a))
	requireTakes("web", b, 1, 1, nil)
}
