package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

func stage(name string, clusters ...string) api.Stage {
	s := api.Stage{Name: name}
	for _, cluster := range clusters {
		s.Clusters = append(s.Clusters, api.Member{ClusterRef: api.ClusterRef{Name: cluster, Region: "us-west-2"}})
	}
	return s
}

func fleetOf(stages ...api.Stage) api.FleetInput {
	return api.FleetInput{
		Fleet: api.Fleet{Name: "all", Version: 34, Stages: stages}, RunOptions: api.RunOptions{AutoApprove: true},
	}
}

func runFleet(t *testing.T, env *testEnv, in api.FleetInput, want api.Outcome) api.Result {
	t.Helper()
	return execute(t, env, api.UpgradeFleetType, in, want)
}

func states(result api.Result) (all []string) {
	for _, stage := range result.Stages {
		for _, row := range stage.Clusters {
			all = append(all, row.Name+" "+string(row.State))
		}
	}
	return all
}

func TestWindowsAndSoaksHoldAcrossDaylightSaving(t *testing.T) {
	// Berlin's clocks change at 01:00 UTC on 28 March and 31 October 2027.
	for name, test := range map[string]struct {
		start string
		log   []string
	}{
		"in spring the night is too short for the nodes, which wait a week": {"2027-03-26 12:00", []string{
			"2027-03-26 12:00 dev control plane", "2027-03-26 14:00 dev nodes", "2027-03-27 16:00 dev checked",
			"2027-03-28 00:00 shop control plane", "2027-04-03 23:00 shop nodes", "2027-04-05 01:00 shop checked",
		}},
		"in autumn it is long enough, and the soak is still 24 hours": {"2027-10-29 12:00", []string{
			"2027-10-29 12:00 dev control plane", "2027-10-29 14:00 dev nodes", "2027-10-30 16:00 dev checked",
			"2027-10-30 23:00 shop control plane", "2027-10-31 01:00 shop nodes", "2027-11-01 03:00 shop checked",
		}},
		"a soak through the change is 24 hours, and misses that night": {"2027-03-27 12:00", []string{
			"2027-03-27 12:00 dev control plane", "2027-03-27 14:00 dev nodes", "2027-03-28 16:00 dev checked",
			"2027-04-03 23:00 shop control plane", "2027-04-04 01:00 shop nodes", "2027-04-05 03:00 shop checked",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusters()
			canary := stage("canary", "dev")
			prod := stage("prod", "shop")
			canary.Soak = api.Duration(24 * time.Hour)
			prod.Soak = api.Duration(24 * time.Hour)
			prod.Windows = []api.Window{
				{Days: []api.Day{"Sun"}, Start: "01:00", End: "03:30", TimeZone: "Europe/Berlin"},
			}
			runFleet(t, c.newEnv(t, test.start), fleetOf(canary, prod), api.OutcomeDone)
			require.Equal(t, test.log, c.log)
		})
	}
}

func TestRerunRepeatsEachCheckAndAnyUnprovenSoak(t *testing.T) {
	c := newClusters()
	stages := []api.Stage{stage("one", "a"), stage("two", "b"), stage("three", "c")}
	stages[0].Soak = api.Duration(time.Hour)
	stages[1].Soak = api.Duration(time.Hour)
	c.sick["b"] = true
	failed := runFleet(t, c.newEnv(t, monday), fleetOf(stages...), api.OutcomeFailed)
	require.Equal(t, []string{"a healthy", "b failed", "c planned"}, states(failed))
	require.Contains(t, failed.Message, "a workload is down")

	c.sick["b"] = false
	runFleet(t, c.newEnv(t, "2027-01-05 00:00"), fleetOf(stages...), api.OutcomeDone)
	require.Equal(t, []string{
		"2027-01-05 00:00 a checked", "2027-01-05 01:00 b checked", "2027-01-05 01:00 c control plane",
		"2027-01-05 03:00 c nodes", "2027-01-05 05:00 c checked",
	}, c.log)

	runFleet(t, c.newEnv(t, "2027-01-06 00:00"), fleetOf(stages...), api.OutcomeUnchanged)
	require.Equal(t,
		[]string{"2027-01-06 00:00 a checked", "2027-01-06 00:00 b checked", "2027-01-06 00:00 c checked"}, c.log)
}

func TestFailedStageStopsItsClustersAtASafePoint(t *testing.T) {
	c := newClusters()
	prod := stage("prod", "quick", "slow", "broken", "next")
	prod.MaxParallel = 2
	c.broken["broken"] = true
	// The broken cluster starts when the quick one ends, and fails while the slow one has a hop to go.
	c.add("quick", 34, 33)
	c.add("slow", 32, 32)

	result := runFleet(t, c.newEnv(t, monday), fleetOf(prod, stage("last", "later")), api.OutcomeFailed)

	require.Equal(t, []string{"quick upgraded", "slow stopped", "broken failed", "next planned", "later planned"},
		states(result))
	require.NotContains(t, c.log, "2027-01-04 06:00 slow nodes")
}

func TestToleratedFailureIsNotPlainSuccess(t *testing.T) {
	c := newClusters()
	prod := stage("prod", "broken", "fine")
	prod.ToleratedFailures = 1
	c.broken["broken"] = true
	result := runFleet(t, c.newEnv(t, monday), fleetOf(prod, stage("last", "later")), api.OutcomeNeedsAttention)
	require.Equal(t, []string{"broken failed", "fine healthy", "later healthy"}, states(result))
	require.Contains(t, result.Attention[0], "us-west-2/broken")
}

func TestStageWhoseOnlyTriedClusterFailedStopsTheFleet(t *testing.T) {
	c := newClusters()
	canary := stage("canary", "idle", "broken")
	canary.ToleratedFailures = 1
	canary.Clusters[0].Skip = true
	c.broken["broken"] = true
	result := runFleet(t, c.newEnv(t, monday), fleetOf(canary, stage("prod", "shop")), api.OutcomeNeedsAttention)
	require.Equal(t, []string{"idle skipped", "broken failed", "shop planned"}, states(result))
	require.Contains(t, result.Message, "has stopped at stage canary")
}

func TestFleetIsPausedSkippedAndApprovedByStage(t *testing.T) {
	c := newClusters()
	prod := stage("prod", "running", "pending", "last")
	prod.Approval = true
	env := c.newEnv(t, monday)
	signalAfter(env, time.Hour, api.PauseUpdate, nil)
	signalAfter(env, 2*time.Hour, api.ApproveUpdate, nil) // Too early to count for the second stage.
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, nil)
	signalAfter(env, 20*time.Hour, api.ApproveUpdate, nil)
	signalAfter(env, 21*time.Hour, api.SkipUpdate, "running")
	signalAfter(env, 21*time.Hour, api.SkipUpdate, "us-west-2/pending")

	result := runFleet(t, env, fleetOf(stage("canary", "dev"), prod), api.OutcomeNeedsAttention)

	require.Equal(t, []string{
		"2027-01-04 00:00 dev control plane", "2027-01-04 10:00 dev nodes", "2027-01-04 12:00 dev checked",
		"2027-01-04 20:00 running control plane", "2027-01-04 22:00 last control plane", "2027-01-05 00:00 last nodes",
		"2027-01-05 02:00 last checked",
	}, c.log)
	require.Equal(t, []string{"dev healthy", "running skipped", "pending skipped", "last healthy"}, states(result))
}

func TestAddonVersionsAreFixedForTheWholeFleet(t *testing.T) {
	c := newClusters()
	prod := stage("prod", "ahead", "behind")
	for i, standard := range []string{"v3.0.0", "v2.0.0"} {
		c.with(call{Cluster: prod.Clusters[i].ClusterRef}, "", func(s *plan.State) {
			s.Version = 34
			s.NodeGroups = nil
			s.Addons = plantest.Live().Addons
			s.AddonBuilds = map[string][]plan.AddonBuild{
				"coredns": {
					{Version: "v2.0.0", RunsOn: []api.Version{34}}, {Version: "v3.0.0", RunsOn: []api.Version{34}},
				},
			}
			for j, build := range s.AddonBuilds["coredns"] {
				if build.Version == standard {
					s.AddonBuilds["coredns"][j].DefaultFor = build.RunsOn
				}
			}
		})
	}
	env := c.newEnv(t, monday)
	in := fleetOf(prod)
	in.AutoApprove = false
	env.RegisterDelayedCallback(func() {
		builds := c.states["behind"].AddonBuilds["coredns"]
		builds[0].DefaultFor, builds[1].DefaultFor = nil, builds[1].RunsOn
		env.SignalWorkflow(api.ApproveUpdate, nil)
	}, time.Hour)

	runFleet(t, env, in, api.OutcomeDone)
	require.Subset(t, c.log, []string{
		"2027-01-04 01:00 ahead coredns v2.0.0", "2027-01-04 01:00 behind coredns v2.0.0",
	})
}

func TestOneBlockedClusterRefusesTheWholeFleet(t *testing.T) {
	c := newClusters()
	c.failOnce("CheckKubernetesAccess", failure("no login"))
	result := runFleet(t, c.newEnv(t, monday), fleetOf(stage("canary", "dev"), stage("prod", "shop")),
		api.OutcomeRefused)
	require.Contains(t, result.Message, "no login")
	require.Empty(t, c.writes())
}

func TestFleetsClusterFailsWhereALoneUpgradeWouldBlock(t *testing.T) {
	c := newClusters()
	c.failOnce("StartNodeGroupRoll", failure("PodEvictionFailure"))
	env := c.newEnv(t, monday)
	began := env.Now()
	result := runFleet(t, env, fleetOf(stage("canary", "dev"), stage("prod", "shop")), api.OutcomeFailed)
	require.Equal(t, []string{"dev failed", "shop planned"}, states(result))
	require.Less(t, env.Now().Sub(began), 3*time.Hour)
}
