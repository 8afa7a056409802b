package workflows_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func applyInput(t *testing.T, file string) api.ApplyInput {
	in := api.ApplyInput{Spec: api.Cluster{Name: shop.Name, Region: shop.Region}, RunOptions: autoApprove}
	require.NoError(t, json.Unmarshal([]byte(file), &in.Spec))
	return in
}

func TestApplyCreatesAClusterAndGrantsAccessBeforeItLogsIn(t *testing.T) {
	c := newClusters()
	c.absent = true
	in := applyInput(t, `{"version": "1.34", "roleArn": "`+workerRole+`",
		"resourcesVpcConfig": {"subnetIds": ["a", "b"]},
		"accessEntries": [{"principalArn": "`+workerRole+`-admin"}],
		"addons": [{"name": "coredns"}, {"name": "vpc-cni"}],
		"nodeGroups": [{"name": "web", "nodeRole": "`+workerRole+`-node"}]}`)

	result := execute(t, c.newEnv(t, monday), api.ApplyClusterType, in, api.OutcomeDone)

	require.Equal(t, []string{
		"PlanApply", "CreateCluster", "PutAccessEntry", "CheckKubernetesAccess", "CreateAddon", "CreateNodeGroup",
		"CreateAddon", "PlanApply",
	}, c.started(func(a startedActivity) bool { return a.Locked }))
	require.Contains(t, result.Plan.Actions[2].Title, "vpc-cni", "nodes need it to become Ready")
	require.Equal(t, c.states["shop"].Identity.ARN, c.calls[len(c.calls)-1].Identity.ARN, "later calls pin it")
}

func TestApplyThatRaisesTheVersionUpgradesAndThenHasNothingToDo(t *testing.T) {
	c := newClusters()
	in := applyInput(t, `{"version": "1.34"}`)
	result := execute(t, c.newEnv(t, monday), api.ApplyClusterType, in, api.OutcomeDone)
	require.Equal(t, []string{
		"Take the health baseline",
		"Upgrade the control plane from 1.33 to 1.34", "Check health after the control plane's update to 1.34",
		"Roll node group web from 1.33 to 1.34", "Verify server, nodes and add-ons on 1.34",
		"Check health after the update of node group web to 1.34",
		"Plan again, to verify that no changes remain",
	}, titlesAfter(result, lockedPlan))

	execute(t, c.newEnv(t, monday), api.ApplyClusterType, in, api.OutcomeUnchanged)
	require.Empty(t, c.writes())
}

func TestApplyGrantsAccessFirstAndRevokesItLast(t *testing.T) {
	early := action(plan.ApplyManifest, "early")
	early.BeforeUpgrade = true
	order := []api.Action{
		action(plan.EnableAccessEntries, "a"), action(plan.PutAccessEntry, "a"),
		action(plan.ConfigureCluster, "a"), action(plan.MergeMappings, "a"), action(plan.DisableAwsAuth, "a"),
		action(plan.PutPodIdentity, "a"), early,
		action(plan.DeleteFailed, "a"), action(plan.InstallNetworkAddon, "a"), action(plan.CreateFargateProfile, "a"),
		action(plan.CreateNodeGroup, "a"), action(plan.ConfigureNodeGroup, "a"), action(plan.MoveCoreDNS, "a"),
		action(plan.InstallAddon, "a"), action(plan.ConfigureAddon, "a"), action(plan.TagResource, "a"),
		action(plan.DeployRelease, "a"),
		action(plan.RemoveItem, "a"), action(plan.RetireNodeGroup, "a"), action(plan.DeleteFargateProfile, "a"),
		action(plan.DeleteAddon, "a"),
		action(plan.DeletePodIdentity, "a"), action(plan.RemoveMappings, "a"), action(plan.DeleteAccessEntry, "a"),
		action(plan.RestrictEndpoint, "a"),
	}
	c := withPlans(reversed(order), reversed(order), order[len(order)-1:])

	result := runApply(t, c.newEnv(t, monday), api.OutcomeDone)

	requireActionOrder(t, order, result)
	closingPlan := result.Steps[len(result.Steps)-2]
	require.Equal(t, "Plan again, to verify that no changes remain", closingPlan.Title, "it needs the endpoint")
}

func TestApplyRemovesNothingUntilEverythingIsReady(t *testing.T) {
	for _, activity := range []string{"CreateNodeGroup", "CreateAddon", "DeployRelease"} {
		t.Run(activity+" fails", func(t *testing.T) {
			c := withPlans([]api.Action{
				action(plan.RemoveItem, "old"), action(plan.RetireNodeGroup, "old"), action(plan.DeleteAddon, "old"),
				action(plan.DeleteAccessEntry, "old"),
				action(plan.CreateNodeGroup, "new"), action(plan.InstallAddon, "new"),
				action(plan.DeployRelease, "new"),
			})
			c.failOnce(activity, failure("it is not ready"))
			runApply(t, c.newEnv(t, monday), api.OutcomeFailed)
			require.Empty(t, c.started(func(a startedActivity) bool { return a.Step == "old" }))
		})
	}
}

func TestRetiredGroupIsDeletedOnlyAfterItsPodsAreHealthyOnItsSuccessor(t *testing.T) {
	intent := plan.Retirement{Name: "old", Successor: "new"}
	retire := []api.Action{plan.RetireNodeGroup.New(api.Resource{Name: "old"}, intent, api.Change{Disruptive: true})}
	c := withPlans(retire, retire, nil)
	runApply(t, c.newEnv(t, monday), api.OutcomeDone)
	require.Equal(t, []string{
		"CheckCascade", "AwaitNodes", "CopyAttachments", "CordonNodeGroup", "SizeSuccessor", "DrainNodes",
		"AwaitHealth", "CordonNodeGroup", "FinishDrain", "DeleteResource",
	}, c.started(func(a startedActivity) bool { return a.Action != "" }))
}

func TestActionThatNoStageTakesStopsTheRunBeforeAnyChange(t *testing.T) {
	c := withPlans([]api.Action{action(plan.TagResource, "tag"), action(teardown.DeleteCluster, "shop")})
	result := runApply(t, c.newEnv(t, monday), api.OutcomeFailed)
	require.Contains(t, result.Message, "cluster.delete/shop")
	require.Contains(t, result.Message, "Nothing was changed")
	require.Empty(t, c.writes())
}

func TestApplyMatchesItsFileOnlyIfAFreshPlanIsEmpty(t *testing.T) {
	tag := []api.Action{action(plan.TagResource, "Tag the cluster")}
	left := runApply(t, withPlans(tag).newEnv(t, monday), api.OutcomeNeedsAttention)
	require.NotContains(t, left.Message, "matches its file")
	require.Equal(t, []string{"the cluster still differs from its file: Tag the cluster"}, left.Attention)

	lagging := runApply(t, withPlans(tag, tag, tag, nil).newEnv(t, monday), api.OutcomeDone)
	require.Equal(t, "Cluster shop matches its file.", lagging.Message, "a read that lags is no difference")
}

func TestApplyGoesOnWithoutALoginOnlyIfItWasRefusedAndTheFileGrantsAccess(t *testing.T) {
	const admin = `{"accessEntries": [{"principalArn": "` + workerRole + `", "accessPolicies": [{
		"policyArn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
		"accessScope": {"type": "cluster"}}]}]}`
	for name, test := range map[string]struct {
		file  string
		login problem.Kind
		want  api.Outcome
	}{
		"refused, and granted":     {admin, problem.BadInput, api.OutcomeUnchanged},
		"refused, and not granted": {`{}`, problem.BadInput, api.OutcomeBadInput},
		"unreachable":              {admin, problem.TimedOut, api.OutcomeBadInput},
	} {
		t.Run(name, func(t *testing.T) {
			c := withPlans(nil)
			c.failOnce("CheckKubernetesAccess", failureOf(test.login, "no login"))
			execute(t, c.newEnv(t, monday), api.ApplyClusterType, applyInput(t, test.file), test.want)
		})
	}
}
