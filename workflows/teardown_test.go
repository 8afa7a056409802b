package workflows_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func teardownOfShop() api.TeardownInput {
	return api.TeardownInput{Cluster: shop, Confirm: shop.Name, RunOptions: autoApprove}
}

func runTeardown(t *testing.T, c *clusters, in api.TeardownInput, want api.Outcome) api.Result {
	t.Helper()
	return execute(t, c.newEnv(t, monday), api.TeardownClusterType, in, want)
}

// everyTeardownAction returns one action of each kind, in the order of deletion. Each deletes an object of its own.
func everyTeardownAction() []api.Action {
	order := []api.Action{
		action(teardown.ProtectVolumes, "a"), action(teardown.TagAllVolumes, "a"), action(teardown.SuspendGitOps, "a"),
		action(teardown.DenyRecreation, "a"),
		action(teardown.DeleteLoadBalancers, "a"), action(teardown.AwaitDNS, "a"),
		action(teardown.DeleteFinalized, "a"), action(teardown.DeleteVolumes, "a"),
		action(plan.RemoveItem, "a"), action(teardown.DeleteKarpenterNodes, "a"), action(teardown.RemoveItemLast, "a"),
		action(teardown.MarkCleaned, "a"),
		action(plan.DeleteAddon, "a"), action(teardown.DeleteCapability, "a"), action(teardown.DeleteNodeGroup, "a"),
		action(plan.DeleteFargateProfile, "a"),
		action(plan.DeletePodIdentity, "a"), action(plan.DeleteAccessEntry, "a"),
		action(teardown.DeleteCluster, "a"), action(teardown.SweepAWS, "a"),
	}
	for i, a := range order {
		order[i].Deletes = plan.NewDeletes([]api.Deletion{deletionOf(a.ID)})
	}
	return order
}

func deletionOf(actionID string) api.Deletion {
	return api.Deletion{ResourceRef: api.ResourceRef{Kind: "ConfigMap", Name: actionID}}
}

func TestTeardownDeletesInOrderAndOnlyWhatEachActionNames(t *testing.T) {
	order := everyTeardownAction()
	c := withPlans(reversed(order))

	result := runTeardown(t, c, teardownOfShop(), api.OutcomeDone)

	requireActionOrder(t, order, result)
	require.Equal(t, []string{
		"ProtectVolumes", "TagAllVolumes", "SuspendGitOps", "DenyRecreation",
		"DeleteLoadBalancers", "AwaitDNS", "DeleteFinalized", "DeleteVolumes",
		"RemoveItem", "ProtectVolumes", "DeleteKarpenterNodes", "RemoveItem",
		"ProtectVolumes", "CheckLoadBalancersDeleted", "TagResource",
		"DeleteResource", "DeleteResource", "DeleteResource", "DeleteResource",
		"DeletePodIdentity", "DeleteAccessEntry", "DeleteResource", "Sweep",
	}, c.writes())
	for _, started := range c.calls {
		var want guard.Approval
		if started.Action != "" {
			want.Keys = []string{guard.ApprovalKey(deletionOf(started.Action))}
		}
		require.Equal(t, want, started.Deletes, started.name)
		require.Zero(t, started.StripAfter, "nobody allowed it")
	}
}

func TestTeardownRevokesItsOwnAccessLastAndThenHasNothingToDo(t *testing.T) {
	c := newClusters()
	c.add("shop", 34, 34).Addons = plantest.Live().Addons
	in := teardownOfShop()
	in.StripFinalizers = true

	result := runTeardown(t, c, in, api.OutcomeDone)

	titles := reversed(titlesAfter(result, lockedPlan))
	require.Equal(t, "Delete cluster shop", titles[1])
	require.True(t, strings.HasSuffix(titles[2], workerRole), titles[2])
	require.Equal(t, "vol-1", result.Survivors[0].ID)
	require.Equal(t, api.Duration(5*time.Minute), c.calls[len(c.calls)-1].StripAfter)

	again := runTeardown(t, c, in, api.OutcomeUnchanged)
	require.Contains(t, again.Message, "There is no cluster shop in us-west-2 of account "+account)
	require.Empty(t, c.writes())
}

func TestInterruptedTeardownRemovesItsAdmissionPolicyAndDeletesNoMore(t *testing.T) {
	for outcome, interrupt := range map[api.Outcome]func(*clusters){
		api.OutcomeFailed:    func(c *clusters) { c.failOnce("DeleteLoadBalancers", failure("a finalizer is stuck")) },
		api.OutcomeCancelled: func(c *clusters) { c.cancelDuring("DeleteLoadBalancers") },
	} {
		t.Run(string(outcome), func(t *testing.T) {
			c := newClusters()
			interrupt(c)
			result := runTeardown(t, c, teardownOfShop(), outcome)
			require.Equal(t, []string{
				"ProtectVolumes", "SuspendGitOps", "DenyRecreation", "DeleteLoadBalancers", "AllowRecreation",
				"ListRunningOperations",
			}, c.writes())
			cleanUp := c.calls[len(c.calls)-2]
			require.Equal(t, guard.Approval{Rules: []api.DeleteRule{guard.TeardownPolicy}}, cleanUp.Deletes)
			require.Contains(t, result.Message, "volumes stay Retain and GitOps stays suspended")
			require.Empty(t, result.Survivors)
		})
	}
}

func TestTeardownThatCannotRemoveItsPolicySaysHowTo(t *testing.T) {
	c := newClusters()
	c.failOnce("DeleteLoadBalancers", failure("the API is gone"))
	c.failOnce("AllowRecreation", failure("the API is gone"))
	require.Contains(t, runTeardown(t, c, teardownOfShop(), api.OutcomeFailed).Message, teardown.AllowRecreationCommand)
}

func TestTeardownCleansUpNothingOnceTheClusterIsGone(t *testing.T) {
	c := newClusters()
	c.failOnce("Sweep", failure("throttled"))
	require.Empty(t, runTeardown(t, c, teardownOfShop(), api.OutcomeFailed).Attention)
	require.Empty(t, c.only("AllowRecreation"))
}

func TestTeardownGuardsRefuseBeforeAnyActivity(t *testing.T) {
	for want, change := range map[string]func(*api.TeardownInput){
		"is not the cluster's name": func(in *api.TeardownInput) { in.Confirm = "shoq" },
		"must name its account":     func(in *api.TeardownInput) { in.Cluster.Account = "" },
	} {
		c := newClusters()
		in := teardownOfShop()
		change(&in)
		require.Contains(t, runTeardown(t, c, in, api.OutcomeRefused).Message, want)
		require.Empty(t, c.calls)
	}
}

func TestUnreachableClusterIsDeletedOnlyWithAWSOnly(t *testing.T) {
	c := newClusters()
	c.failAlways("CheckKubernetesAccess", failureOf(problem.TimedOut, "no answer"))
	in := teardownOfShop()
	require.Contains(t, runTeardown(t, c, in, api.OutcomeRefused).Message, "--aws-only")

	in.AWSOnly = true
	require.NotEmpty(t, runTeardown(t, c, in, api.OutcomeDone).Skipped)
	require.Equal(t, []string{"TagAllVolumes", "DeleteAccessEntry", "DeleteAccessEntry", "DeleteResource", "Sweep"},
		c.writes())
}
