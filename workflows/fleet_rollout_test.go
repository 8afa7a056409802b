package workflows_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

// proxyBuild returns a version of kube-proxy, which has a line of builds for each minor.
func proxyBuild(minor api.Version, build int) string {
	return fmt.Sprintf("v%s.0-eksbuild.%d", minor, build)
}

// withProxies returns clusters on some minors, with no nodes, and kube-proxy at build 1. EKS offers build 2.
func withProxies(minors map[string]api.Version) *clusters {
	c := newClusters()
	for name, minor := range minors {
		state := c.add(name, minor, minor)
		state.NodeGroups = nil
		state.Supported = []api.Version{32, 33, 34, 35}
		state.Addons = append(state.Addons, plantest.Addon("kube-proxy", proxyBuild(minor, 1)))
	}
	c.publishProxy(1)
	c.publishProxy(2)
	return c
}

// publishProxy offers a build for every minor. The first is the default.
func (c *clusters) publishProxy(build int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, state := range c.states {
		for _, minor := range state.Supported {
			offered := plan.AddonBuild{Version: proxyBuild(minor, build), RunsOn: []api.Version{minor}}
			if build == 1 {
				offered.DefaultFor = offered.RunsOn
			}
			state.AddonBuilds["kube-proxy"] = append(state.AddonBuilds["kube-proxy"], offered)
		}
	}
}

// requireProxies requires that some clusters have a build of kube-proxy for their minors.
func (c *clusters) requireProxies(t *testing.T, build int, names ...string) {
	t.Helper()
	for _, name := range names {
		require.Equal(t, proxyBuild(c.states[name].Version, build), c.states[name].Addons[0].Spec.Version, name)
	}
}

func (c *clusters) minors(names ...string) (minors []api.Version) {
	for _, name := range names {
		minors = append(minors, c.states[name].Version)
	}
	return minors
}

// block makes a cluster's plan blocked, and returns the function that repairs it.
func (c *clusters) block(name string) (repair func()) {
	c.states[name].Addons[0].Status = "CREATE_FAILED"
	return func() { c.states[name].Addons[0].Status = plan.StatusActive }
}

// rollOut returns a request with the stages canary, which soaks for an hour, and prod.
func rollOut(target api.Target, canaries, prod string) api.FleetInput {
	in := fleetOf(stage("canary", strings.Fields(canaries)...), stage("prod", strings.Fields(prod)...))
	in.Fleet.Stages[0].Soak = api.Duration(time.Hour)
	in.Fleet.Version = target
	if target == api.Current {
		in.Fleet = in.Fleet.AsPatch()
	}
	return in
}

func day(n int) string { return fmt.Sprintf("2027-02-%02d 00:00", n) }

func soaked(result api.Result) bool { return len(stepsNamed(result, "Stage canary: soak")) > 0 }

func TestPatchFixesEachMinorsVersionsAndSoaksEachPatchOnce(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 33, "test": 34, "shop": 33, "blog": 34})
	in := rollOut(api.Current, "dev test", "shop blog")
	in.AutoApprove = false
	env := c.newEnv(t, day(1))
	env.RegisterDelayedCallback(func() { c.publishProxy(3) }, time.Minute)
	signalAfter(env, time.Hour, api.ApproveUpdate, nil)
	first := runFleet(t, env, in, api.OutcomeDone)
	require.Contains(t, first.Plan.Notes,
		"The latest version of add-on kube-proxy for 1.33 is fixed at v1.33.0-eksbuild.2.")
	c.requireProxies(t, 2, "dev", "test", "shop", "blog")
	require.Equal(t, []api.Version{33, 34, 33, 34}, c.minors("dev", "test", "shop", "blog"))

	// Canaries that were patched on their own have not soaked on that version.
	for _, name := range []string{"dev", "test"} {
		c.states[name].Addons[0].Spec.Version = proxyBuild(c.states[name].Version, 3)
	}
	in.AutoApprove = true
	require.True(t, soaked(runFleet(t, c.newEnv(t, day(2)), in, api.OutcomeDone)))
	c.requireProxies(t, 3, "shop", "blog")

	clear(c.rollouts)
	idle := runFleet(t, c.newEnv(t, day(3)), in, api.OutcomeUnchanged)
	require.Equal(t, "Nothing to do. Fleet all is up to date.", idle.Message)
	require.Len(t, idle.Steps, 1)
	require.Empty(t, c.writes())
}

func TestRerunOfAPatchGivesProductionWhatTheCanaryProved(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*api.FleetInput)
		build  int
	}{
		"a rerun":          {func(*api.FleetInput) {}, 2},
		"with --fresh":     {func(in *api.FleetInput) { in.Fresh = true }, 3},
		"a schedule's run": {func(in *api.FleetInput) { in.Scheduled = true }, 3},
		"with a pin": {func(in *api.FleetInput) {
			in.Fleet.Upgrade.Addons = map[string]api.AddonChoice{"kube-proxy": {Version: proxyBuild(34, 3)}}
		}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			c := withProxies(map[string]api.Version{"dev": 34, "shop": 34})
			in := rollOut(api.Current, "dev", "shop")
			c.once("StartAddonUpdate", func() error {
				c.failOnce("StartAddonUpdate", failure("EKS said no"))
				return nil
			})
			runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeFailed)
			c.publishProxy(3)

			test.change(&in)
			require.Equal(t, test.build == 3, soaked(runFleet(t, c.newEnv(t, day(2)), in, api.OutcomeDone)))
			c.requireProxies(t, test.build, "dev", "shop")

			c.publishProxy(4)
			in = rollOut(api.Current, "dev", "shop")
			require.True(t, soaked(runFleet(t, c.newEnv(t, day(3)), in, api.OutcomeDone)))
			c.requireProxies(t, 4, "dev", "shop")
		})
	}
}

func TestPatchThatFailedItsCanaryIsNotKept(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 34, "shop": 34})
	in := rollOut(api.Current, "dev", "shop")
	c.sick["dev"] = true
	runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeFailed)
	canaryOnly := in
	canaryOnly.UntilStage = "canary"
	require.True(t, soaked(runFleet(t, c.newEnv(t, day(2)), canaryOnly, api.OutcomeFailed)), "it is not yet proven")

	c.publishProxy(3)
	c.sick["dev"] = false
	require.True(t, soaked(runFleet(t, c.newEnv(t, day(3)), in, api.OutcomeDone)))
	c.requireProxies(t, 3, "dev", "shop")
}

func TestRerunOfAnUpgradeKeepsItsVersions(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 33, "shop": 33})
	in := rollOut(34, "dev", "shop")
	in.UntilStage = "canary"
	stopped := runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeDone)
	require.Equal(t, "Fleet all has been through stage canary, and no further.", stopped.Message)
	require.Equal(t, []api.Version{34, 33}, c.minors("dev", "shop"))

	for _, state := range c.states {
		for i, build := range state.AddonBuilds["kube-proxy"] {
			state.AddonBuilds["kube-proxy"][i].DefaultFor = build.RunsOn // The newest becomes the default.
		}
	}
	in.UntilStage = ""
	require.False(t, soaked(runFleet(t, c.newEnv(t, day(2)), in, api.OutcomeDone)))
	c.requireProxies(t, 1, "dev", "shop")
}

func TestRerunOfAnUpgradeToTheLatestAddonsStillChecksEachStage(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 33, "shop": 33})
	in := rollOut(34, "dev", "shop")
	in.Fleet.Upgrade.AddonVersions = api.Latest
	runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeDone)

	again := runFleet(t, c.newEnv(t, day(2)), in, api.OutcomeUnchanged)

	require.Equal(t, []string{"dev healthy", "shop healthy"}, states(again))
	require.False(t, soaked(again))
}

func TestUnfinishedNextTakesNoClusterUpTwice(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 32, "test": 34, "shop": 32, "blog": 33})
	names := []string{"dev", "test", "shop", "blog"}
	in := rollOut(api.Next, "dev test", "shop blog")
	c.broken["shop"] = true
	runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeFailed)
	require.Equal(t, []api.Version{33, 35, 32, 33}, c.minors(names...))

	// The weekly patch comes in between.
	c.broken["shop"] = false
	runFleet(t, c.newEnv(t, day(2)), rollOut(api.Current, "dev test", "shop blog"), api.OutcomeDone)

	in.Fleet.Stages[1].ToleratedFailures = 1
	c.broken["blog"] = true
	runFleet(t, c.newEnv(t, day(3)), in, api.OutcomeNeedsAttention)
	require.Equal(t, []api.Version{33, 35, 33, 33}, c.minors(names...))

	c.broken["blog"] = false
	c.sick["blog"] = true
	in.Fleet.Stages[1].ToleratedFailures = 0
	runFleet(t, c.newEnv(t, day(4)), in, api.OutcomeFailed)
	c.sick["blog"] = false
	in.Fresh = true
	require.Contains(t, runFleet(t, c.newEnv(t, day(5)), in, api.OutcomeUnchanged).Message,
		"has finished the rollout that began at 2027-02-01T00:00:00Z")
	require.Equal(t, []api.Version{33, 35, 33, 34}, c.minors(names...))

	require.Equal(t, "Fleet all is on 1.34 and 1.35.", runFleet(t, c.newEnv(t, day(6)), in, api.OutcomeDone).Message)
	require.Equal(t, []api.Version{34, 35, 34, 35}, c.minors(names...))
}

func TestClusterThatMovedOnItsOwnHasHadItsNextMinor(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 32, "shop": 33, "blog": 32})
	in := rollOut(api.Next, "dev", "shop blog")
	in.UntilStage = "canary"
	runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeDone)
	record := c.rollouts["shop"]
	record.UpgradedAt = time.Date(2027, 2, 2, 0, 0, 0, 0, time.UTC)
	c.rollouts["shop"] = record

	in.UntilStage = ""
	runFleet(t, c.newEnv(t, day(3)), in, api.OutcomeDone)
	require.Equal(t, []api.Version{33, 33, 33}, c.minors("dev", "shop", "blog"))
}

func TestFixedVersionsSurviveContinueAsNew(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 33, "test": 34, "shop": 33})
	in := rollOut(api.Current, "dev test", "shop")
	var state *workflows.FleetState
	for executions := 1; ; executions++ {
		require.Less(t, executions, 28)
		env := c.newEnv(t, day(executions))
		env.SetContinueAsNewSuggested(true)
		if state != nil {
			env.SetContinuedExecutionRunID("earlier")
			if state.Status.Phase != api.PhasePlanning {
				c.publishProxy(2 + executions)
			}
		}
		env.ExecuteWorkflow(api.UpgradeFleetType, in, state)
		continued, ok := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
		if !ok {
			require.NoError(t, env.GetWorkflowError())
			require.Greater(t, executions, 9)
			break
		}
		state = nil
		require.NoError(t, json.Unmarshal(continued.Input.Payloads[1].Data, &state))
	}
	c.requireProxies(t, 2, "dev", "test", "shop")
	require.True(t, c.rollouts["dev"].Finished)
}

func TestBlockedClusterIsSkippedAndDoesNotKeepTheFleetOnOldVersions(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 34, "shop": 34, "blog": 34})
	repair := c.block("shop")
	in := rollOut(api.Current, "dev", "shop blog")
	in.SkipBlocked = true
	dryRun := in
	dryRun.DryRun = true
	in.PlanHash = runFleet(t, c.newEnv(t, day(1)), dryRun, api.OutcomePlanned).PlanHash
	result := runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeNeedsAttention)
	require.Equal(t, []string{"dev healthy", "shop skipped", "blog healthy"}, states(result))
	require.Equal(t, []string{"1 cluster blocked, and skipped: " + account + "/us-west-2/shop"}, result.Attention)
	require.Contains(t, result.Stages[1].Clusters[0].Detail, "CREATE_FAILED")

	c.publishProxy(3)
	in.PlanHash = ""
	runFleet(t, c.newEnv(t, day(2)), in, api.OutcomeNeedsAttention)
	c.requireProxies(t, 3, "dev", "blog")

	repair()
	require.False(t, soaked(runFleet(t, c.newEnv(t, day(3)), in, api.OutcomeDone)), "the canary has proved these")
	c.requireProxies(t, 3, "shop")
}

func TestStageWithNoClusterLeftStopsTheLaterOnes(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 33, "test": 33, "qa": 33, "shop": 33})
	c.block("test")
	run := func(want api.Outcome, stages ...api.Stage) api.Result {
		in := fleetOf(stages...)
		in.SkipBlocked = true
		return runFleet(t, c.newEnv(t, monday), in, want)
	}
	refused := run(api.OutcomeRefused, stage("canary", "test"), stage("prod", "shop"))
	require.Contains(t, refused.Message, "would leave none")
	require.Empty(t, c.writes())

	stopped := run(api.OutcomeNeedsAttention, stage("canary", "dev"), stage("staging", "test"), stage("prod", "shop"))
	require.Equal(t, []string{"dev healthy", "test skipped", "shop planned"}, states(stopped))
	require.Len(t, stopped.Plan.Actions, 1)
	require.Contains(t, stopped.Attention[1], "stage staging has no cluster left")

	tolerant := stage("staging", "test", "qa")
	tolerant.ToleratedFailures = 1
	c.broken["qa"] = true
	require.Equal(t, []string{"test skipped", "qa failed", "shop planned"},
		states(run(api.OutcomeNeedsAttention, tolerant, stage("prod", "shop"))))
}

func TestFreezeHoldsAClusterBetweenItsStepsAndAStageBeforeItsFirst(t *testing.T) {
	c := newClusters()
	in := fleetOf(stage("canary", "dev"), stage("prod", "shop"))
	in.Fleet.Freezes = []api.Freeze{{Start: "2027-01-04 01:00", End: "2027-01-05", TimeZone: "UTC"}}
	in.Fleet.Stages[1].Freezes = []api.Freeze{
		{Start: "2027-01-01", End: "2027-01-31", TimeZone: "Europe/Berlin", Reason: "winter sale"},
	}
	env := c.newEnv(t, monday)
	waiting := statusAfter(t, env, 10*24*time.Hour)
	runFleet(t, env, in, api.OutcomeDone)
	require.Equal(t, []string{
		"2027-01-04 00:00 dev control plane", "2027-01-06 00:00 dev nodes", "2027-01-06 02:00 dev checked",
		"2027-01-31 23:00 shop control plane", "2027-02-01 01:00 shop nodes", "2027-02-01 03:00 shop checked",
	}, c.log)
	require.Contains(t, stepsNamed(waiting.Result, "Wait for the end of a freeze")[0].WaitingFor,
		"(winter sale); work continues at 2027-01-31T23:00:00Z")
}

func TestPatchTakesAFileThatHasChartsOnlyForItsUpgrade(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 33, "shop": 33})
	in := rollOut(api.Current, "dev", "shop")
	in.Fleet.Upgrade.Releases = []api.Release{{
		Item: api.Item{Name: "karpenter"}, Namespace: "kube-system", Chart: "oci://registry.invalid/karpenter",
		Versions: map[api.Version]string{34: "1.8.0"},
	}}
	runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeDone)
	c.requireProxies(t, 2, "dev", "shop")
}

func TestPatchWithNothingToDoLeavesAnUnfinishedUpgradeAlone(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 33, "shop": 33})
	in := rollOut(api.Next, "dev", "shop")
	in.UntilStage = "canary"
	runFleet(t, c.newEnv(t, day(1)), in, api.OutcomeDone)
	for _, state := range c.states {
		state.Addons[0].Spec.Version = proxyBuild(state.Version, 2)
	}
	runFleet(t, c.newEnv(t, day(2)), rollOut(api.Current, "dev", "shop"), api.OutcomeUnchanged)
	require.Empty(t, c.writes())
}

func TestScheduleStartsANewRolloutOnlyForNewVersions(t *testing.T) {
	c := withProxies(map[string]api.Version{"dev": 34, "shop": 34})
	in := rollOut(api.Current, "dev", "shop")
	in.Scheduled = true
	in.Fleet.Stages[1].Approval = true
	fire := func(on int) api.Result { return runFleet(t, c.newEnv(t, day(on)), in, api.OutcomeFailed) }
	require.Contains(t, fire(1).Message, "nobody approved")
	first := c.rollouts["dev"]

	require.False(t, soaked(runFleet(t, c.newEnv(t, day(8)), in, api.OutcomeRefused)))
	require.Equal(t, first.ChangedIn, c.rollouts["dev"].ID.Began, "the canary is held to the same baseline")

	c.publishProxy(3)
	fire(15)
	require.True(t, c.rollouts["dev"].ID.Began.After(first.ChangedIn))
	c.requireProxies(t, 3, "dev")
	c.requireProxies(t, 1, "shop")
}
