package estimate_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	march        = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	controlPlane = api.Resource{Kind: api.ResourceControlPlane}
	web          = api.Resource{Kind: api.ResourceNodeGroup, Name: "web"}
)

// withGroups returns a cluster whose managed groups have some sizes, in two zones. The first is web.
func withGroups(version api.Version, sizes ...int32) plan.State {
	s := plantest.State(version)
	for i, size := range sizes {
		group := plantest.NodeGroup("web"+strings.Repeat("x", i), version, types.AMITypesAl2023X8664Standard)
		group.Spec.Subnets = []string{"a", "b"}
		s.NodeGroups = append(s.NodeGroups, plantest.WithSize(group, size))
	}
	return s
}

// planTo34 plans an upgrade whose gates take no time.
func planTo34(t *testing.T, s plan.State, strategy api.UpgradeStrategy) *plan.Plan {
	t.Helper()
	strategy.Steady = new(api.Duration(0))
	request := upgrade.Request{Version: 34, UpgradeOptions: api.UpgradeOptions{UpgradeStrategy: strategy}}
	p, err := upgrade.Plan(request, s)
	require.NoError(t, err)
	return p
}

func total(p *plan.Plan) time.Duration { return time.Duration(p.Estimate.Total) }

func details(p *plan.Plan) string { return strings.Join(p.Estimate.Details, "\n") }

func past(of api.Resource, at time.Time, version string) plan.PastUpdate {
	return plan.PastUpdate{Operation: api.Operation{Resource: of, Version: version}, CreatedAt: at, Succeeded: true}
}

func TestPlanSaysHowLongAGroupsOwnSettingTakes(t *testing.T) {
	p := planTo34(t, withGroups(33, 96), api.UpgradeStrategy{})
	require.Subset(t, plan.Lines(&p.Plan), []string{
		"Estimated time: about 8h20m, not counting any wait for approval or a window.",
		"  Control plane: 10m a hop, by default.",
		"  Node group web: 8h10m a roll, for 96 nodes, 1 at a time by its own updateConfig. " +
			"A batch takes 5m, by default. With --max-surge 33%: 25m.",
	})

	surged := planTo34(t, withGroups(33, 96), api.UpgradeStrategy{MaxSurge: api.SurgePercent(33)})
	require.Equal(t, 35*time.Minute, total(surged))
	require.NotContains(t, details(surged), "--max-surge")
	require.NotContains(t, details(planTo34(t, withGroups(33, 4), api.UpgradeStrategy{})), "--max-surge")
}

func TestHopsSoaksAndParallelGroupsAddUp(t *testing.T) {
	s := withGroups(32, 10, 4, 4) // They take 60, 30 and 30 minutes.
	require.Equal(t, 2*130*time.Minute, total(planTo34(t, s, api.UpgradeStrategy{})))
	require.Equal(t, 2*130*time.Minute,
		total(planTo34(t, s, api.UpgradeStrategy{MaxParallelNodeGroups: 2, Soak: api.Duration(time.Hour)})))
	require.Nil(t, planTo34(t, withGroups(34, 3), api.UpgradeStrategy{}).Estimate)
}

func TestWavesFollowACanary(t *testing.T) {
	s := plantest.State(33)
	own := plan.ScalingGroup{Name: "own", TemplateVersion: "1"}
	own.Image.Parameter, own.Image.Version = "/eks/%s/amazon-linux-2023/image_id", 33
	for i := range 96 {
		id := fmt.Sprint("i-", i)
		own.Instances = append(own.Instances, id)
		s.Nodes = append(s.Nodes, plan.Node{Name: id, Instance: id, Kind: plan.SelfManagedNode, Kubelet: 33})
	}
	s.ScalingGroups, s.HasFargateProfiles, s.LargestFargateWorkload = []plan.ScalingGroup{own}, true, 4

	p := planTo34(t, s, api.UpgradeStrategy{MaxSurge: api.SurgePercent(33)})
	require.Contains(t, details(p), "Auto Scaling group own: 14m a roll, for 96 nodes in 4 waves.")
	require.Contains(t, details(p), "Fargate pods: 4m30s a hop, for the largest workload's 4 pods in 3 waves.")
	require.Contains(t, details(planTo34(t, s, api.UpgradeStrategy{})), "in 11 waves")
}

// rolledInMarch gives web the nodes of a roll that created 4 after 3 minutes, and then a batch every 2 minutes.
func rolledInMarch(size, batch int) plan.State {
	s := withGroups(33, int32(size))
	s.Past.Updates = []plan.PastUpdate{past(web, march, "1.33")}
	for i := range size {
		created := march.Add(3*time.Minute + time.Duration(max(i-4+batch, 0)/batch)*2*time.Minute)
		s.Nodes = append(s.Nodes, plan.Node{Kind: plan.ManagedNode, Group: "web", Kubelet: 33, CreatedAt: created})
	}
	return s
}

func TestRollsPaceComesFromTheAgesOfItsNodes(t *testing.T) {
	const measured, unknown = "A batch takes 2m, going by the ages of the nodes from its roll of 2026-03-02",
		"A batch takes 5m, by default"
	configured := func(after time.Duration, surge api.Surge) plan.PastUpdate {
		update := past(web, march.Add(after), "")
		update.Surge = surge
		return update
	}
	surged, reconfigured, grown, churned, failed := rolledInMarch(12, 4), rolledInMarch(12, 4), rolledInMarch(12, 1),
		rolledInMarch(12, 1), rolledInMarch(12, 1)
	surged.Past.Updates = []plan.PastUpdate{
		configured(-time.Minute, 4), past(web, march, "1.33"), configured(time.Hour, 1),
	}
	reconfigured.Past.Updates = surged.Past.Updates[1:]
	grown.Nodes[11].CreatedAt = march.AddDate(0, 1, 0)
	for i := range 6 {
		churned.Nodes[2*i].CreatedAt = march.AddDate(0, 1, i)
	}
	failed.Past.Updates[0].Succeeded = false
	for name, test := range map[string]struct {
		state plan.State
		want  string
	}{
		"one at a time":                {rolledInMarch(12, 1), "29m a roll"},
		"at a surge that was restored": {surged, measured},
		"grown by an autoscaler":       {grown, measured},
		"at a setting that is unknown": {reconfigured, unknown},
		"half replaced since":          {churned, unknown},
		"all launched together":        {rolledInMarch(4, 1), unknown},
		"a failed roll":                {failed, unknown},
	} {
		require.Contains(t, details(planTo34(t, test.state, api.UpgradeStrategy{})), test.want, name)
	}
}

func TestUpdatesEndWhenSomethingFollowsThemClosely(t *testing.T) {
	coredns := api.Resource{Kind: api.ResourceAddon, Name: "coredns"}
	s := withGroups(33)
	s.Addons = append(s.Addons, plantest.Addon("coredns", "v1.11.4-eksbuild.10"))
	before := planTo34(t, s, api.UpgradeStrategy{})
	planAfter := func(gap, modified time.Duration) *plan.Plan {
		s.Past = plan.Past{
			Updates:        []plan.PastUpdate{past(controlPlane, march, "1.33"), past(coredns, march.Add(gap), "v1")},
			AddonsModified: map[string]time.Time{"coredns": march.Add(gap + modified)},
		}
		return planTo34(t, s, api.UpgradeStrategy{})
	}
	p := planAfter(7*time.Minute, 20*time.Second)
	require.Equal(t, 7*time.Minute+20*time.Second, total(p))
	require.Contains(t, details(p), "Add-on coredns: 20s an update, going by its update of 2026-03-02.")
	require.Equal(t, before.Hash, p.Hash)
	require.Equal(t, before.Estimate, planAfter(24*time.Hour, time.Hour).Estimate)
}

func TestPlanOfMoreThanAMonthStillDecodes(t *testing.T) {
	p := planTo34(t, withGroups(32, 3), api.UpgradeStrategy{Soak: api.Duration(api.MaxDuration)})
	require.NoError(t, json.Unmarshal(plan.MustEncode(p), new(plan.Plan)))
	require.Contains(t, plan.EstimateLine(p.Estimate), "30 days or more")
}

func TestTimeLeftFollowsTheSteps(t *testing.T) {
	// Each hop has 10 minutes of control plane, a roll of 30, and a soak of 60.
	p := planTo34(t, withGroups(32, 4), api.UpgradeStrategy{Soak: api.Duration(time.Hour)})
	s := &api.Status{Phase: api.PhaseRunning, Result: api.Result{Plan: &p.Plan}}
	for _, action := range p.Actions {
		s.Steps = append(s.Steps, &api.Step{Action: action.ID, Title: action.Title, State: api.StepPending})
	}
	at := func(minutes int) time.Time { return march.Add(time.Duration(minutes) * time.Minute) }
	requireLeft := func(want, now int) {
		t.Helper()
		left, known := estimate.Left(s, at(now))
		require.True(t, known)
		require.Equal(t, time.Duration(want)*time.Minute, left.Round(time.Second))
	}
	requireLeft(200, 0)
	s.Steps[0].State, s.Steps[0].StartedAt = api.StepRunning, at(0)
	requireLeft(196, 4)
	requireLeft(190, 15) // It has overrun.
	s.Steps[0].State, s.Steps[0].EndedAt = api.StepDone, at(20)
	requireLeft(200, 20) // The next control plane takes 20 minutes too.
	*s.Steps[1] = api.Step{Action: p.Actions[1].ID, State: api.StepDone, StartedAt: at(20), EndedAt: at(50)}
	requireLeft(155, 65) // It has soaked for 15 minutes.
	require.Equal(t, at(220), estimate.ExpectedEnd(s, at(65)))

	s.Steps[3].State, s.Skipped = api.StepFailed, []string{s.Steps[3].Title}
	requireLeft(80, 200)
	s.Phase = api.PhaseBlocked
	require.Zero(t, estimate.ExpectedEnd(s, at(200)))
}

func TestFleetAddsUpItsStages(t *testing.T) {
	hours := func(n int) api.Duration { return api.Duration(time.Duration(n) * time.Hour) }
	member := func(n int) upgrade.MemberPlan { return upgrade.MemberPlan{Hash: "a", Estimate: hours(n)} }
	p := upgrade.PlanFleet(
		api.Fleet{Stages: []api.Stage{{Name: "canary", Soak: hours(24)}, {Name: "prod", MaxParallel: 2}}},
		upgrade.FleetPlans{Stages: []upgrade.StagePlan{
			{Members: []upgrade.MemberPlan{member(1)}},
			{Members: []upgrade.MemberPlan{member(3), member(1), member(1)}},
		}})
	require.Equal(t, 28*time.Hour, total(p))
	require.Contains(t, p.Estimate.Details, "Stage prod: 3h, for 3 clusters of up to 3h.")

	s := &api.Status{Phase: api.PhaseRunning, Result: api.Result{Plan: &p.Plan, Stages: []*api.StageStatus{
		{Name: "canary", SoakUntil: march.Add(time.Hour)},
		{Name: "prod", Clusters: []*api.FleetCluster{
			{State: api.ClusterPlanned, Estimate: hours(3)}, {State: api.ClusterSkipped, Estimate: hours(9)},
		}},
	}}}
	require.Equal(t, march.Add(4*time.Hour), estimate.ExpectedEnd(s, march))
}
