package teardown_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

func runningCluster() teardown.State {
	r := teardown.State{Name: "shop"}
	r.Exists, r.Cluster.Status = true, "ACTIVE"
	return r
}

func deletedBy(p *plan.Plan) (deleted []string) {
	for _, action := range p.Actions {
		for _, deletion := range action.Deletes.Objects {
			deleted = append(deleted, deletion.String())
		}
	}
	return deleted
}

func TestTeardownDeletesAFinalizerHolderOnlyIfItOwnsNothingOutsideOrIsNamed(t *testing.T) {
	for kind, byDefault := range map[string]bool{
		"TargetGroupBinding.elbv2.k8s.aws": true, "Gateway.gateway.networking.k8s.io": true,
		"ScaledObject.keda.sh":    true,
		"Application.argoproj.io": true, "HelmRelease.helm.toolkit.fluxcd.io": true,
		"ExternalSecret.external-secrets.io": true,
		"DBInstance.rds.services.k8s.aws":    false, "Bucket.s3.aws.upbound.io": false,
		"Provider.pkg.crossplane.io":     false,
		"PushSecret.external-secrets.io": false, "Workflow.argoproj.io": false, "Widget.example.com": false,
	} {
		ref := api.ResourceRef{Name: "a"}
		ref.Kind, ref.Group, _ = strings.Cut(kind, ".")
		r := runningCluster()
		r.Inventory = []plan.InventoryItem{
			{ID: "manifest.app", Deletes: []api.Deletion{{ResourceRef: ref, Data: "it has a finalizer"}}},
		}
		deletes := func(options api.TeardownOptions) bool {
			p := teardown.Plan(options, r)
			require.Empty(t, p.Blockers(), kind)
			return slices.Contains(deletedBy(p), ref.String())
		}
		require.Equal(t, byDefault, deletes(api.TeardownOptions{Volumes: api.DeleteVolumes}), kind)
		require.True(t, deletes(api.TeardownOptions{ExternalResources: api.DeleteExternal}), kind)
		require.True(t, deletes(api.TeardownOptions{Waive: []string{"data-loss:" + ref.String()}}), kind)
	}
}

func TestNoPolicyDeletesASnapshotOrARetainVolume(t *testing.T) {
	claim := api.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "a", Name: "data"}
	r := runningCluster()
	r.Volumes = []teardown.PersistentVolume{{Name: "pv", Kind: api.AWSVolume, ID: "vol-1", Claim: claim, Retain: true}}
	r.AWSResources = []teardown.AWSResource{
		{Kind: api.AWSVolume, ID: "vol-1", Tags: map[string]string{"ebs.csi.aws.com/cluster-name": "shop"}},
	}
	r.Inventory = []plan.InventoryItem{{ID: "manifest.app", Deletes: []api.Deletion{
		{
			ResourceRef: api.ResourceRef{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot", Name: "nightly"},
			Data:        "it is a snapshot",
		},
		{ResourceRef: plan.RefOf(claim), Data: "it is a claim"},
	}}}
	options := api.TeardownOptions{Volumes: api.DeleteVolumes, ExternalResources: api.DeleteExternal}
	unwaived := teardown.Plan(options, r)
	require.Equal(t, []string{"cluster shop"}, deletedBy(unwaived))

	options.Waive = []string{"data-loss:volume vol-1", "data-loss:volume vol-2"}
	waived := teardown.Plan(options, r)
	require.Equal(t, []string{"cluster shop", "volume vol-1"}, deletedBy(waived))
	require.NotEqual(t, unwaived.Hash, waived.Hash)
	require.Empty(t, waived.Blockers())
	require.Contains(t, waived.Findings[len(waived.Findings)-1].String(), "volume vol-2: a waiver names it")
}

func TestDataThatGoesWithALoadBalancerBlocksATeardown(t *testing.T) {
	ingress := api.ResourceRef{Group: "networking.k8s.io", Kind: "Ingress", Name: "site"}
	zone := api.ResourceRef{Group: "route53.services.k8s.aws", Kind: "HostedZone", Name: "shop"}
	r := runningCluster()
	r.LoadBalancerOwners = []teardown.LoadBalancerOwner{{Deletes: []api.Deletion{
		{ResourceRef: ingress}, {ResourceRef: zone, Via: ingress.String(), Data: "it has a finalizer"},
	}}}
	require.Equal(t, "data-loss:HostedZone shop", teardown.Plan(api.TeardownOptions{}, r).Blockers()[0].Waiver)
	require.Empty(t, teardown.Plan(api.TeardownOptions{ExternalResources: api.DeleteExternal}, r).Blockers())
}

func TestItemsThatNodesNeedOutliveThemAndHooksDoNot(t *testing.T) {
	workload := func(name string) api.ResourceRef {
		return api.ResourceRef{Group: "apps", Kind: "Deployment", Name: name}
	}
	r := runningCluster()
	r.HasKarpenter = true
	r.WithDeleteHooks = []string{"kyverno", "tigera-operator"}
	r.Essential = []api.ResourceRef{workload("karpenter"), workload("tigera-operator")}
	for _, names := range [][]string{
		{"certs"}, {"kyverno"}, {"tigera-operator"}, {"karpenter", "certs", "kyverno"}, {"app", "karpenter"},
	} {
		r.Inventory = append(r.Inventory, plan.InventoryItem{
			ID: names[0], Name: names[0], DependsOn: names[1:],
			Deletes: []api.Deletion{{ResourceRef: workload(names[0])}},
		})
	}
	// Both are in Karpenter's own item, and the first has its controller on Karpenter's nodes.
	scaler := api.ResourceRef{Group: "keda.sh", Kind: "ScaledObject", Name: "a"}
	network := api.ResourceRef{Group: "operator.tigera.io", Kind: "Installation", Name: "default"}
	for _, ref := range []api.ResourceRef{scaler, network} {
		r.Inventory[3].Deletes = append(r.Inventory[3].Deletes, api.Deletion{
			ResourceRef: ref, Data: "it has a finalizer",
		})
	}
	p := teardown.Plan(api.TeardownOptions{}, r)
	waves, err := teardown.DeleteFinalized.IntentOf(p.Actions[slices.IndexFunc(p.Actions, teardown.DeleteFinalized.Is)])
	require.NoError(t, err)
	require.Equal(t, [][]api.ResourceRef{{scaler}}, waves)
	require.NotContains(t, deletedBy(p), network.String())

	removed := map[api.ActionKind][]string{}
	for _, action := range p.Actions {
		removed[action.Kind] = append(removed[action.Kind], action.Target.Name)
	}
	require.Equal(t, []string{"app", "kyverno"}, removed[api.ActionKind(plan.RemoveItem)])
	require.Equal(t, []string{"karpenter", "certs"}, removed[api.ActionKind(teardown.RemoveItemLast)])
	require.Contains(t, p.Teardown.Skipped[0], "the delete hooks of tigera-operator")
}

func TestRecordIsALeakOnlyIfExternalDNSWasToDeleteIt(t *testing.T) {
	r := runningCluster()
	r.LoadBalancerOwners = []teardown.LoadBalancerOwner{{}}
	r.AWSResources = []teardown.AWSResource{{Kind: api.AWSLoadBalancer, Name: "LB.example", Tags: map[string]string{
		"elbv2.k8s.aws/cluster": "shop", "service.k8s.aws/stack": "a/b",
	}}}
	for policy, deletes := range map[string]bool{"sync": true, "upsert-only": false} {
		r.DNS = teardown.DNS{
			Hosts: []string{"lb.example"}, Names: []string{"www.shop.test"},
			Controllers: []teardown.DNSController{{Policy: policy, Interval: 1}},
		}
		p := teardown.Plan(api.TeardownOptions{}, r)
		require.Equal(t, deletes, slices.ContainsFunc(p.Actions, teardown.AwaitDNS.Is), policy)
		require.Equal(t, deletes, len(p.Findings) == 0, policy)
		require.Equal(t, deletes, !r.DNS.RecordSurvivor("www.shop.test", "lb.example").Intended, policy)
		require.True(t, r.DNS.RecordSurvivor("legacy.shop.test", "lb.example").Intended, policy)
	}
}

func TestCleanedTagCountsOnlyWhileAWSShowsNoUse(t *testing.T) {
	r := runningCluster()
	r.NoKubeAccess = true
	r.Cluster.Tags = map[string]string{teardown.CleanedTag: "true"}
	r.AWSResources = []teardown.AWSResource{
		{Kind: api.AWSVolume, ID: "vol-1", Tags: map[string]string{"ebs.csi.aws.com/cluster-name": "shop"}},
	}
	options := api.TeardownOptions{Volumes: api.DeleteVolumes}
	p := teardown.Plan(options, r)
	require.Empty(t, p.Findings)
	require.Equal(t, []string{"cluster shop"}, deletedBy(p))

	r.NodeGroups = []plan.Observed[api.NodeGroup]{{ID: "web"}}
	require.Contains(t, teardown.Plan(options, r).Blockers()[0].Message, "node group web")

	options.AWSOnly = true
	p = teardown.Plan(options, r)
	require.Empty(t, p.Blockers())
	require.True(t, slices.ContainsFunc(p.Actions, teardown.TagAllVolumes.Is))
	require.NotEmpty(t, p.Teardown.Skipped)
}

func TestTeardownDoesNotMarkAnInventoryOnlyStepAsOneWay(t *testing.T) {
	r := runningCluster()
	r.Inventory = []plan.InventoryItem{
		{ID: "release.shop.theirs", Name: "theirs", RemovalTitle: "Drop release shop/theirs", InventoryOnly: true},
		{ID: "release.shop.ours", Name: "ours", RemovalTitle: "Uninstall release shop/ours"},
	}
	printed := strings.Join(plan.Lines(&teardown.Plan(api.TeardownOptions{}, r).Plan), "\n")
	require.Contains(t, printed, "Drop release shop/theirs\n")
	require.Contains(t, printed, "Uninstall release shop/ours [one-way]\n")
}

func TestTeardownHashIgnoresLoadBalancersAndRelatedResources(t *testing.T) {
	hash := func(name string) string {
		r := runningCluster()
		r.Issuer = name
		r.LoadBalancerOwners = []teardown.LoadBalancerOwner{{}}
		r.DNS = teardown.DNS{
			Hosts: []string{name}, Controllers: []teardown.DNSController{{Policy: "sync", Interval: 1}},
		}
		tags := map[string]string{"elbv2.k8s.aws/cluster": "shop", "service.k8s.aws/stack": "a/b"}
		r.AWSResources = []teardown.AWSResource{{Kind: api.AWSLoadBalancer, ID: name, Name: name, Tags: tags}}
		p := teardown.Plan(api.TeardownOptions{}, r)
		require.Equal(t, []teardown.LoadBalancerIDs{{name}}, plantest.Intents(t, p, teardown.DeleteLoadBalancers))
		require.Len(t, plantest.Intents(t, p, teardown.AwaitDNS), 1)
		return p.Hash
	}
	require.Equal(t, hash("a.example"), hash("b.example"))
}
