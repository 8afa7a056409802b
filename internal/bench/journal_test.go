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

func TestOnlyIndependentAddonsShareAStage(t *testing.T) {
	update := func(name string, from, to int64) operation {
		return operation{
			journal.Event{Time: time.Unix(from, 0), Operation: "UpdateAddon", Resource: name, Version: "v1"},
			time.Unix(to, 0),
		}
	}
	r := tenantJournal{operations: map[string][]operation{
		"shop": {
			update("vpc-cni", 0, 10), update("coredns", 11, 21),
			update("metrics-server", 22, 31), update("aws-ebs-csi-driver", 22, 33),
		},
		"hasty": {update("vpc-cni", 0, 10), update("coredns", 9, 19)},
	}}
	require.Equal(t, (10+10+11)*time.Second, r.criticalPath("shop"))
	require.NoError(t, r.checkStages("shop", []string{
		"UpdateAddon vpc-cni v1", "UpdateAddon coredns v1", "UpdateAddon aws-ebs-csi-driver v1",
		"UpdateAddon metrics-server v1",
	}))
	require.ErrorContains(t, r.checkStages("hasty", nil), "coredns v1 began before UpdateAddon vpc-cni v1 had ended")
}

func TestCheckWaves(t *testing.T) {
	at := func(seconds ...int64) (events []journal.Event) {
		for _, second := range seconds {
			events = append(events, journal.Event{Time: time.Unix(second, 0)})
		}
		return events
	}
	scaledIn := at(15, 25, 35)
	scaledIn[1].Cause = "ScaleIn"
	for want, r := range map[string]tenantJournal{
		"":                        {launches: at(0, 10, 20), terminations: at(15, 25, 35)},
		"before its canary":       {launches: at(0, 1, 20), terminations: at(15, 25, 35)},
		"3 extra instances":       {launches: at(0, 10, 12), terminations: at(15, 25, 35)},
		"launched 4 instances":    {launches: at(0, 10, 20, 30), terminations: at(15, 25, 35)},
		`terminated by "ScaleIn"`: {launches: at(0, 10, 20), terminations: scaledIn},
	} {
		if err := r.checkWaves("shop", 3, 10*time.Second); want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}
