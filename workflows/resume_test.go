package workflows_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

var pdbBlocker = api.Finding{
	Check: "pdb", Severity: api.SeverityBlocker, Object: "shop/web", Message: "it allows no eviction",
	Waiver: "pdb:shop/web",
}

const stalledDrain = "still waiting for pod shop/web-1 to be evicted from draining node own-1 after 15m"

func TestBlockOffersForceOnlyIfPodsCouldNotBeEvicted(t *testing.T) {
	for name, test := range map[string]struct {
		activity string
		err      error
		want     []string
	}{
		"EKS could not evict":     {"StartNodeGroupRoll", failure("PodEvictionFailure: max retries"), []string{"web"}},
		"EKS could not launch":    {"StartNodeGroupRoll", failure("NodeCreationFailure: no capacity"), nil},
		"a drain stalled":         {"DrainNodes", failureOf(problem.TimedOut, stalledDrain), []string{"own"}},
		"a new node never joined": {"SurgeNodes", failureOf(problem.TimedOut, "still waiting for a new node"), nil},
		"Fargate pods stalled":    {"RecreateFargatePods", failureOf(problem.TimedOut, stalledDrain), nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusters()
			state := c.add("shop", 33, 33)
			addScalingGroup(state)
			state.HasFargateProfiles = true
			c.failOnce(test.activity, test.err)
			in := upgradeOfShop()
			in.RollSelfManaged = true

			result := runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeFailed)

			require.Contains(t, result.Message, "nobody resumed the run within 168h")
			require.True(t, result.Blocked.Skippable)
			require.Equal(t, test.want, result.Blocked.ForceNodeGroups)
		})
	}
}

func TestResumeRetriesForcesOrSkipsABlockedRoll(t *testing.T) {
	for resume, want := range map[string][]string{
		`{}`:                           {"2027-01-04 10:00 shop nodes"},
		`{"forceNodeGroups": ["web"]}`: {"2027-01-04 10:00 shop nodes, by force"},
		`{"skip": true}`:               {},
	} {
		t.Run(resume, func(t *testing.T) {
			c := newClusters()
			c.failOnce("StartNodeGroupRoll", failure("PodEvictionFailure"))
			env := c.newEnv(t, monday)
			blocked := statusAfter(t, env, 9*time.Hour)
			resumed := updateAfter(env, 10*time.Hour, api.ResumeUpdate, resume)
			outcome := api.OutcomeDone
			if len(want) == 0 {
				outcome = api.OutcomeNeedsAttention
			}

			result := runUpgrade(t, env, upgradeOfShop(), outcome)

			const roll = "Roll node group web from 1.33 to 1.34"
			require.Equal(t, api.PhaseBlocked, blocked.Phase)
			require.Equal(t, roll, blocked.Blocked.Step)
			require.NoError(t, resumed.err)
			require.Equal(t, want, c.log[1:])
			require.Equal(t, len(want) == 0, slices.Contains(result.Skipped, roll))
			require.Nil(t, result.Blocked)
		})
	}
}

func TestBlockerBetweenHopsIsWaivedByNameAndCannotBeSkipped(t *testing.T) {
	c := newClusters()
	c.add("shop", 32, 32)
	c.once("Verify", func() error {
		c.findings = []api.Finding{pdbBlocker}
		return nil
	})
	env := c.newEnv(t, monday)
	early := updateAfter(env, time.Hour, api.ResumeUpdate, `{}`)
	skip := updateAfter(env, 5*time.Hour, api.ResumeUpdate, `{"skip": true}`)
	wrongWaiver := updateAfter(env, 6*time.Hour, api.ResumeUpdate, `{"waive": ["pdb:shop/wbe"]}`)
	wrongGroup := updateAfter(env, 7*time.Hour, api.ResumeUpdate, `{"forceNodeGroups": ["wbe"]}`)
	signalAfter(env, 8*time.Hour, api.ResumeUpdate, nil)
	blockedAgain := statusAfter(t, env, 9*time.Hour)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, api.Resume{Waive: []string{pdbBlocker.Waiver}, By: "ann"})

	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)

	require.ErrorContains(t, early.err, "is not waiting to be resumed")
	require.ErrorContains(t, skip.err, "cannot be skipped")
	require.ErrorContains(t, wrongWaiver.err, "it has: pdb:shop/web")
	require.ErrorContains(t, wrongGroup.err, "it rolls: web")
	require.Equal(t, []api.Finding{pdbBlocker}, blockedAgain.Blocked.Findings)
	require.Equal(t, "2027-01-04 10:00 shop control plane", c.log[2])
	require.Len(t, result.Waivers, 1)
	require.Equal(t, "ann", result.Waivers[0].By)
}

func TestWaiverFromAResumeReachesTheDrainOfAFargateProfile(t *testing.T) {
	const workload = "Deployment shop/web"
	const waiver = plan.CheckFargateProfile + ":" + workload
	prune := []api.Action{action(plan.DeleteFargateProfile, "old"), action(plan.TagResource, "tag")}
	c := withPlans(prune, prune, nil)
	c.nodeChanges.Remove = &plan.PreflightScope{}
	c.once("TagResource", func() error {
		c.findings = []api.Finding{{Check: plan.CheckFargateProfile, Severity: api.SeverityBlocker, Waiver: waiver}}
		return nil
	})
	env := c.newEnv(t, monday)
	force := updateAfter(env, time.Hour, api.ResumeUpdate, `{"forceNodeGroups": ["web"]}`)
	signalAfter(env, 2*time.Hour, api.ResumeUpdate, api.Resume{Waive: []string{waiver}})

	runApply(t, env, api.OutcomeDone)

	require.ErrorContains(t, force.err, "there is nothing here to force")
	require.Equal(t, []string{workload}, c.evictionWaivers)
}

func TestSkippedVerificationNeedsAttention(t *testing.T) {
	c := newClusters()
	c.failAlways("Verify", failureOf(problem.TimedOut, "a node is not Ready"))
	env := c.newEnv(t, monday)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, api.Resume{Skip: true})
	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeNeedsAttention)
	require.Equal(t, []string{"the verification on 1.34 failed, and was skipped"}, result.Attention)
}

func TestSkippedRollThatStaysOnItsMinorNeedsAttention(t *testing.T) {
	c := newClusters()
	c.add("shop", 34, 34).NodeGroups[0].Spec.LaunchTemplate = api.LaunchTemplate{ID: "lt-1", Version: "1"}
	c.failAlways("StartNodeGroupRoll", failure("PodEvictionFailure"))
	in := upgradeOfShop()
	in.NodeGroups = map[string]api.NodeGroupChoice{"web": {LaunchTemplateVersion: "2"}}
	env := c.newEnv(t, monday)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, api.Resume{Skip: true})
	result := runUpgrade(t, env, in, api.OutcomeNeedsAttention)
	require.Len(t, result.Attention, 1)
	require.Regexp(t, `node group web.*failed, and was skipped`, result.Attention[0])
}

func TestPauseLetsTheUpdateFinishAndResumeChecksAndPlansAgain(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	pause := updateAfter(env, time.Hour, api.PauseUpdate, `{"by": "ann"}`)
	pausing := statusAfter(t, env, 90*time.Minute)
	paused := statusAfter(t, env, 3*time.Hour)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, nil)

	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)

	require.NoError(t, pause.err)
	require.Equal(t, api.PhaseRunning, pausing.Phase)
	require.True(t, pausing.PauseRequested)
	require.Equal(t, api.PhasePaused, paused.Phase)
	require.Equal(t, []string{"2027-01-04 00:00 shop control plane", "2027-01-04 10:00 shop nodes"}, c.log)
	after := titlesAfter(result, "Wait for resume (paused)")
	require.Contains(t, after[0], "Check health after")
	require.Equal(t, "Check again, and plan what is left", after[1])
}

func TestResumeBeforeTheSafePointWithdrawsThePause(t *testing.T) {
	env := newClusters().newEnv(t, monday)
	signalAfter(env, time.Minute, api.PauseUpdate, nil)
	signalAfter(env, time.Hour, api.ResumeUpdate, nil)
	require.Empty(t, stepsNamed(runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone), "Wait for resume"))
}

func TestParallelStepsShareOneWaitForResume(t *testing.T) {
	env := withPlans([]api.Action{
		action(plan.ConfigureCluster, "logging"), action(plan.CreateNodeGroup, "a"), action(plan.CreateNodeGroup, "b"),
		action(plan.CreateNodeGroup, "c"),
	}).newEnv(t, monday)
	began := env.Now()
	signalAfter(env, time.Hour, api.PauseUpdate, nil)
	require.Contains(t, runApply(t, env, api.OutcomeFailed).Message, "nobody resumed the run within 168h")
	require.Less(t, env.Now().Sub(began), 180*time.Hour)
}
