package guard_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestOnlyWhatWasApprovedPasses(t *testing.T) {
	namespace := api.Deletion{ResourceRef: api.ResourceRef{Kind: "Namespace", Name: "shop"}}
	claim := api.Deletion{
		ResourceRef: api.ResourceRef{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data"},
		Data:        "it is a claim",
	}
	job := api.Deletion{ResourceRef: api.ResourceRef{Group: "batch", Kind: "Job", Namespace: "shop", Name: "migrate"}}
	database := api.Deletion{ResourceRef: api.ResourceRef{Group: "example.com", Kind: "Database", Name: "shop"}}
	finalized, otherGroup := database, database
	finalized.Data = "it has a finalizer"
	otherGroup.Group = "example.org"
	volume := api.Deletion{ResourceRef: guard.AWSRef("volume", "vol-1")}
	hook := map[string]string{"helm.sh/hook": "pre-upgrade"}

	type all = []api.Deletion
	for name, test := range map[string]struct {
		approved all
		rule     api.DeleteRule
		request  guard.Request
		withheld string
	}{
		"a named object": {
			approved: all{database}, request: guard.Request{Deletions: all{database}},
		},
		"nothing approved": {
			request: guard.Request{Deletions: all{job}}, withheld: "Job shop/migrate",
		},
		"the same name in another group": {
			approved: all{database}, request: guard.Request{Deletions: all{otherGroup}}, withheld: "Database shop",
		},
		"an object that has gained data": {
			approved: all{database}, request: guard.Request{Deletions: all{finalized}}, withheld: "it has a finalizer",
		},
		"an object that has lost its data": {
			approved: all{finalized}, request: guard.Request{Deletions: all{database}},
		},
		"a named cascade": {
			approved: all{namespace, claim}, request: guard.Request{Deletions: all{namespace, claim}},
		},
		"a cascade that has grown": {
			approved: all{namespace}, request: guard.Request{Deletions: all{namespace, claim}},
			withheld: "also delete PersistentVolumeClaim shop/data",
		},
		"a hook's Job": {
			rule: guard.Hooks, request: guard.Request{Deletions: all{job}, Annotations: hook},
		},
		"a Job that is no hook": {
			rule: guard.Hooks, request: guard.Request{Deletions: all{job}}, withheld: "Job shop/migrate",
		},
		"a hook's claim": {
			rule: guard.Hooks, request: guard.Request{Deletions: all{claim}, Annotations: hook}, withheld: "shop/data",
		},
		"data that would go with a hook": {
			rule: guard.Hooks, request: guard.Request{Deletions: all{job, claim}, Annotations: hook},
			withheld: "shop/data",
		},
		"a delete where evictions are approved": {
			rule: guard.Evictions, request: guard.Request{Deletions: all{job}}, withheld: "Job shop/migrate",
		},
		"a volume, by any rule": {
			rule: guard.ControllerCreated, request: guard.Request{Deletions: all{volume}}, withheld: "volume vol-1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			approval := guard.Approval{Rules: []api.DeleteRule{test.rule}}
			for _, d := range test.approved {
				approval.Keys = append(approval.Keys, guard.ApprovalKey(d))
			}
			ctx := guard.WithApproval(t.Context(), approval)
			err := guard.Check(ctx, test.request)
			require.Equal(t, err, guard.Withheld(ctx))
			if test.withheld == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.withheld)
			}
		})
	}
}

func TestNothingPassesWithoutAnApproval(t *testing.T) {
	require.Error(t, guard.Check(t.Context(), guard.Request{
		Deletions: []api.Deletion{{ResourceRef: guard.AWSRef("cluster", "shop")}},
	}))
}

func TestEachRuleApprovesOnlyItsOwnTargets(t *testing.T) {
	request := func(group, kind, namespace, name string, labels map[string]string) guard.Request {
		ref := api.ResourceRef{Group: group, Kind: kind, Namespace: namespace, Name: name}
		return guard.Request{Deletions: []api.Deletion{{ResourceRef: ref}}, Labels: labels}
	}
	inventory := map[string]string{"eksflow.io/inventory": "true"}
	const admission = "admissionregistration.k8s.io"
	for rule, test := range map[api.DeleteRule]struct{ allowed, withheld guard.Request }{
		guard.Records: {
			request("", "ConfigMap", "kube-system", "a", inventory), request("", "ConfigMap", "shop", "a", inventory),
		},
		guard.ReplacedNodes: {
			request(guard.AWS, "instance", "", "i-1", nil), request(guard.AWS, "load balancer", "", "a", nil),
		},
		guard.ControllerCreated: {
			request(guard.AWS, "target group", "", "a", nil), request(guard.AWS, "snapshot", "", "a", nil),
		},
		guard.ACMESolvers: {
			request("", "Service", "shop", "a", map[string]string{guard.SolverLabel: "true"}),
			request("", "Service", "shop", "a", nil),
		},
		guard.MountingPods: {
			request("", "Pod", "shop", "a", nil), request("", "PersistentVolumeClaim", "shop", "a", nil),
		},
		guard.KarpenterNodes: {
			request("karpenter.sh", "NodeClaim", "", "a", nil), request("karpenter.sh", "NodePool", "", "a", nil),
		},
		guard.TeardownPolicy: {
			request(admission, "ValidatingAdmissionPolicy", "", guard.TeardownPolicyName, nil),
			request(admission, "ValidatingAdmissionPolicy", "", "theirs", nil),
		},
	} {
		ctx := guard.WithApproval(t.Context(), guard.Approval{Rules: []api.DeleteRule{rule}})
		require.NoError(t, guard.Check(ctx, test.allowed), rule)
		require.Error(t, guard.Check(ctx, test.withheld), rule)
	}
}

func TestApprovalCoversOnlyASubset(t *testing.T) {
	approval := guard.Approval{Keys: []string{"a", "b"}, Rules: []api.DeleteRule{guard.Hooks}}
	require.True(t, approval.Covers(guard.Approval{Keys: []string{"b"}}))
	require.False(t, approval.Covers(guard.Approval{Keys: []string{"c"}}))
	require.False(t, approval.Covers(guard.Approval{Rules: []api.DeleteRule{guard.Evictions}}))
}
