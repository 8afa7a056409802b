package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/health/metric"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	twoGates  = []api.HealthCheck{{Name: "errors", Alarm: "errors"}, {Name: "latency", Alarm: "latency"}}
	errFiring = failure("metric gate errors is firing: alarm errors is in ALARM")
)

func (*clusters) WatchMetrics(context.Context, call, metric.Gates, api.Duration) error { return nil }

// onMetricWatch mocks the watches of one length, and of so many gates.
func onMetricWatch(env *testEnv, length time.Duration, gates int) *testsuite.MockCallWrapper {
	count := mock.MatchedBy(func(g metric.Gates) bool { return len(g.Checks) == gates })
	return env.OnActivity("WatchMetrics", mock.Anything, mock.Anything, count, api.Duration(length))
}

// quietGates makes every watch that has no earlier mock pass in its own time.
func quietGates(env *testEnv) {
	for _, length := range []time.Duration{0, 24 * time.Hour, api.MaxDuration} {
		for gates := 1; gates <= len(twoGates); gates++ {
			onMetricWatch(env, length, gates).After(length).Return(nil)
		}
	}
}

// recordGates returns the metric gates of each health gate. It replaces the listener that fills in clusters.calls.
func recordGates(t *testing.T, env *testEnv) *[]metric.Gates {
	var all []metric.Gates
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, args converter.EncodedValues) {
		if info.ActivityType.Name == "AwaitHealth" {
			var gates metric.Gates
			require.NoError(t, args.Get(new(call), new(monitor.Rules), &gates))
			all = append(all, gates)
		}
	})
	return &all
}

func gatedUpgrade() api.UpgradeInput {
	in := soakingUpgrade()
	in.HealthChecks = twoGates
	return in
}

func soakLengths(result api.Result) (lengths []time.Duration) {
	for _, soak := range stepsNamed(result, "Soak") {
		lengths = append(lengths, soak.EndedAt.Sub(soak.StartedAt).Round(time.Minute))
	}
	return lengths
}

func TestMetricGateEndsASoakAndASkipDropsOnlyThatGate(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	onMetricWatch(env, 24*time.Hour, 2).After(time.Hour).Return(errFiring)
	quietGates(env)
	gates := recordGates(t, env)
	status := statusAfter(t, env, 8*time.Hour)
	signalAfter(env, 9*time.Hour, api.ResumeUpdate, api.Resume{Skip: true})
	c.failAlways("AcceptHealth", failure("the workloads' baseline must stay"))
	result := runUpgrade(t, env, gatedUpgrade(), api.OutcomeNeedsAttention)
	require.Contains(t, status.Blocked.Cause, "metric gate errors is firing")
	require.Contains(t, status.Blocked.Cause, "eksflow rollback shop")
	require.Equal(t, []time.Duration{time.Hour, 24 * time.Hour}, soakLengths(result))
	require.Equal(t, twoGates, (*gates)[0].Checks)
	require.Equal(t, twoGates[1:], (*gates)[len(*gates)-1].Checks)
}

func TestMetricGateDuringAnEKSUpdateStopsTheNextAction(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	onMetricWatch(env, api.MaxDuration, 2).After(time.Hour).Return(errFiring).Once()
	quietGates(env)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, nil)
	runUpgrade(t, env, gatedUpgrade(), api.OutcomeDone)
	require.Equal(t, []string{"2027-01-04 00:00 shop control plane", "2027-01-04 10:00 shop nodes"}, c.log)
}

func TestSoakLastsUntilItsGatesWereSeenForItsWholeTime(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	onMetricWatch(env, 24*time.Hour, 2).After(25 * time.Hour).Return(nil)
	quietGates(env)
	require.Equal(t, []time.Duration{25 * time.Hour}, soakLengths(runUpgrade(t, env, gatedUpgrade(), api.OutcomeDone)))

	env = c.newEnv(t, monday)
	onMetricWatch(env, 24*time.Hour, 2).After(25 * time.Hour).Return(nil)
	in := api.CheckInput{Cluster: shop, Version: 34, HealthChecks: twoGates, Watch: api.Duration(24 * time.Hour)}
	require.Equal(t, []time.Duration{25 * time.Hour},
		soakLengths(execute(t, env, api.CheckClusterType, in, api.OutcomeDone)))
	require.Len(t, c.only("WatchMetrics"), 1, "the soak's watch is the only one")
}

func TestSoaksGatesAreWatchedThroughAPause(t *testing.T) {
	for name, verdict := range map[string]error{"quiet": nil, "firing": errFiring} {
		t.Run(name, func(t *testing.T) {
			env := newClusters().newEnv(t, monday)
			onMetricWatch(env, 24*time.Hour, 2).After(24 * time.Hour).Return(verdict).Once()
			quietGates(env)
			signalAfter(env, 10*time.Hour, api.PauseUpdate, nil)
			signalAfter(env, 30*time.Hour, api.ResumeUpdate, nil)
			status := statusAfter(t, env, 31*time.Hour)
			signalAfter(env, 32*time.Hour, api.ResumeUpdate, nil)
			lengths := soakLengths(runUpgrade(t, env, gatedUpgrade(), api.OutcomeDone))
			if verdict == nil {
				require.Equal(t, []time.Duration{6 * time.Hour, 0}, lengths)
				return
			}
			require.Contains(t, status.Blocked.Cause, "metric gate errors is firing")
			require.Equal(t, []time.Duration{6 * time.Hour, 0, 24 * time.Hour}, lengths)
		})
	}
}

func TestGatesAreTriedAgainWhenTheWindowOpens(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	onMetricWatch(env, 0, 2).Return(nil).Once()
	onMetricWatch(env, 0, 2).Return(errFiring)
	in := gatedUpgrade()
	in.Windows = []api.Window{{Start: "22:00", End: "23:00", TimeZone: "UTC"}}
	result := runUpgrade(t, env, in, api.OutcomeFailed)
	require.Contains(t, result.Blocked.Cause, "metric gate errors is firing")
	require.NotContains(t, result.Blocked.Cause, "rollback")
	require.Empty(t, c.log)
}

func TestWaivedGateIsNotWatchedAndNodesAreGatedByTheRest(t *testing.T) {
	c := newClusters()
	addScalingGroup(c.add("shop", 33, 33))
	env := c.newEnv(t, monday)
	quietGates(env)
	gates := recordGates(t, env)
	in := upgradeOfShop()
	in.HealthChecks = twoGates
	in.RollSelfManaged = true
	in.Waive = []string{"metric-gate:errors"}
	runUpgrade(t, env, in, api.OutcomeDone)
	require.GreaterOrEqual(t, len(*gates), 5, "after the control plane, each group and each node")
	for _, gate := range *gates {
		require.Equal(t, twoGates[1:], gate.Checks)
	}
}

func TestRollbackMeetsItsMetricGatesOnlyAtItsEnd(t *testing.T) {
	c := newClusters()
	addScalingGroup(c.add("shop", 34, 34))
	env := c.newEnv(t, monday)
	c.failAlways("WatchMetrics", errFiring)
	gates := recordGates(t, env)
	in := api.RollbackInput{Cluster: shop, RunOptions: autoApprove}
	in.HealthChecks = twoGates
	in.RollSelfManaged = true
	execute(t, env, api.RollbackClusterType, in, api.OutcomeDone)
	require.Empty(t, (*gates)[0].Checks)
	last := (*gates)[len(*gates)-1]
	require.Equal(t, twoGates, last.Checks)
	require.True(t, last.MayRecover)
}

func TestSkippedMetricGateDoesNotSkipAnApplysWorkloads(t *testing.T) {
	c := withPlans([]api.Action{disruptive(action(plan.ConfigureNodeGroup, "a"))})
	env := c.newEnv(t, monday)
	c.once("AwaitHealth", func() error {
		c.failAlways("AwaitHealth", failure("a workload is down"))
		return errFiring
	})
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, api.Resume{Skip: true})
	in := api.ApplyInput{Spec: api.Cluster{Name: shop.Name, Region: shop.Region}, RunOptions: autoApprove}
	in.HealthChecks = twoGates
	result := execute(t, env, api.ApplyClusterType, in, api.OutcomeFailed)
	require.Contains(t, result.Blocked.Cause, "a workload is down")
	require.Len(t, stepsNamed(result, "Check health after the change"), 2)
}

func TestMetricGateFailsAFleetsSoakAndNeedsNoLock(t *testing.T) {
	c := newClusters()
	in := api.CheckInput{Cluster: shop, Version: 33, HealthChecks: twoGates, Stage: "canary"}
	execute(t, c.newEnv(t, monday), api.CheckClusterType, in, api.OutcomeDone)
	require.Empty(t, c.started(func(a startedActivity) bool { return a.Locked || a.name == "RunHealthCheck" }))

	env := c.newEnv(t, monday)
	onMetricWatch(env, 24*time.Hour, 2).After(time.Hour).Return(errFiring)
	in.Watch = api.Duration(24 * time.Hour)
	result := execute(t, env, api.CheckClusterType, in, api.OutcomeFailed)
	require.Contains(t, result.Message, "metric gate errors is firing")
	require.Equal(t, []time.Duration{time.Hour}, soakLengths(result))
}
