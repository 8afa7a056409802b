package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

func TestJournalMetrics(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	roll := func(group, version string, from, to int64) operation {
		return operation{
			journal.Event{Time: at(from), Operation: "UpdateNodegroupVersion", Resource: group, Version: version},
			at(to),
		}
	}
	poll := func(group string, second int64) journal.Call {
		return journal.Call{Time: at(second), Operation: "DescribeUpdate", Cluster: "shop", Resource: group}
	}
	r := tenantJournal{
		operations: map[string][]operation{
			"shop": {roll("web", "1.33", 0, 10), roll("api", "1.33", 1, 13), roll("web", "1.34", 20, 25)},
		},
		calls: []journal.Call{
			poll("web", 9), poll("web", 11), poll("api", 12), poll("api", 16), poll("web", 21), poll("web", 27),
		},
		requests: []journal.KubeRequest{{Time: at(30)}},
	}

	require.Equal(t, (12+5)*time.Second, r.criticalPath("shop"), "groups that roll together count once")
	require.Equal(t, 21*time.Second, r.span())
	mean, worst := r.detectionLag("shop")
	require.InDelta(t, 2, mean.Seconds(), 1e-6)
	require.Equal(t, 3*time.Second, worst)
	require.Equal(t, 3, maxCallsIn(r.calls, 4*time.Second))
	require.Equal(t, 2, maxCallsIn(r.calls, 3*time.Second))
	require.ErrorContains(t, r.checkStages("shop", []string{
		"UpdateNodegroupVersion 1.33", "UpdateNodegroupVersion 1.34",
	}), "other work")
}
