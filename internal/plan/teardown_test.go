package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/spec"
)

func runningCluster() plan.Remains {
	r := plan.Remains{Name: "shop"}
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
		"TargetGroupBinding.elbv2.k8s.aws": true, "Gateway.gateway.networking.k8s.io": true, "ScaledObject.keda.sh": true,
		"Application.argoproj.io": true, "HelmRelease.helm.toolkit.fluxcd.io": true, "ExternalSecret.external-secrets.io": true,
		"DBInstance.rds.services.k8s.aws": false, "Bucket.s3.aws.upbound.io": false, "Provider.pkg.crossplane.io": false,
		"PushSecret.external-secrets.io": false, "Workflow.argoproj.io": false, "Widget.example.com": false,
	} {
		ref := guard.Ref{Name: "a"}
		ref.Kind, ref.Group, _ = strings.Cut(kind, ".")
		r := runningCluster()
		r.Records = []plan.Recorded{{ID: "manifest.app", Deletes: []guard.Deletion{{Ref: ref, Data: "it has a finalizer"}}}}
		deletes := func(options spec.TeardownOptions) bool {
			p := plan.ForTeardown(options, r)
			require.Empty(t, p.Blockers(), kind)
			return slices.Contains(deletedBy(p), ref.String())
		}
		require.Equal(t, byDefault, deletes(spec.TeardownOptions{Volumes: spec.DeleteVolumes}), kind)
		require.True(t, deletes(spec.TeardownOptions{ExternalResources: spec.DeleteExternal}), kind)
		require.True(t, deletes(spec.TeardownOptions{Waive: []string{"data-loss:" + ref.String()}}), kind)
	}
}

func TestNoPolicyDeletesASnapshotOrARetainVolume(t *testing.T) {
	claim := spec.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "a", Name: "data"}
	r := runningCluster()
	r.Volumes = []plan.PersistentVolume{{Name: "pv", Kind: plan.Volume, ID: "vol-1", Claim: claim, Retain: true}}
	r.Assets = []plan.Asset{{Kind: plan.Volume, ID: "vol-1", Tags: map[string]string{"ebs.csi.aws.com/cluster-name": "shop"}}}
	r.Records = []plan.Recorded{{ID: "manifest.app", Deletes: []guard.Deletion{
		{Ref: guard.Ref{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot", Name: "nightly"}, Data: "it is a snapshot"},
		{Ref: plan.RefOf(claim), Data: "it is a claim"},
	}}}
	options := spec.TeardownOptions{Volumes: spec.DeleteVolumes, ExternalResources: spec.DeleteExternal}
	unwaived := plan.ForTeardown(options, r)
	require.Equal(t, []string{"cluster shop"}, deletedBy(unwaived))

	options.Waive = []string{"data-loss:volume vol-1", "data-loss:volume vol-2"}
	waived := plan.ForTeardown(options, r)
	require.Equal(t, []string{"cluster shop", "volume vol-1"}, deletedBy(waived))
	require.NotEqual(t, unwaived.Hash, waived.Hash)
	require.Empty(t, waived.Blockers())
	require.Contains(t, waived.Findings[len(waived.Findings)-1].String(), "volume vol-2: a waiver names it")
}

func TestDataThatGoesWithALoadBalancerBlocksATeardown(t *testing.T) {
	ingress := guard.Ref{Group: "networking.k8s.io", Kind: "Ingress", Name: "site"}
	zone := guard.Ref{Group: "route53.services.k8s.aws", Kind: "HostedZone", Name: "shop"}
	r := runningCluster()
	r.Exposed = []plan.Exposed{{Deletes: []guard.Deletion{
		{Ref: ingress}, {Ref: zone, Via: ingress.String(), Data: "it has a finalizer"},
	}}}
	require.Equal(t, "data-loss:HostedZone shop", plan.ForTeardown(spec.TeardownOptions{}, r).Blockers()[0].Waiver)
	require.Empty(t, plan.ForTeardown(spec.TeardownOptions{ExternalResources: spec.DeleteExternal}, r).Blockers())
}

func TestItemsThatNodesNeedOutliveThemAndHooksDoNot(t *testing.T) {
	workload := func(name string) guard.Ref { return guard.Ref{Group: "apps", Kind: "Deployment", Name: name} }
	r := runningCluster()
	r.HasKarpenter = true
	r.Hooked = []string{"kyverno", "tigera-operator"}
	r.Essential = []guard.Ref{workload("karpenter"), workload("tigera-operator")}
	for _, names := range [][]string{
		{"certs"}, {"kyverno"}, {"tigera-operator"}, {"karpenter", "certs", "kyverno"}, {"app", "karpenter"},
	} {
		r.Records = append(r.Records, plan.Recorded{
			ID: names[0], Name: names[0], DependsOn: names[1:], Deletes: []guard.Deletion{{Ref: workload(names[0])}},
		})
	}
	// Both are in Karpenter's own item, and the first has its controller on Karpenter's nodes.
	scaler := guard.Ref{Group: "keda.sh", Kind: "ScaledObject", Name: "a"}
	network := guard.Ref{Group: "operator.tigera.io", Kind: "Installation", Name: "default"}
	for _, ref := range []guard.Ref{scaler, network} {
		r.Records[3].Deletes = append(r.Records[3].Deletes, guard.Deletion{Ref: ref, Data: "it has a finalizer"})
	}
	p := plan.ForTeardown(spec.TeardownOptions{}, r)
	waves, err := plan.DeleteFinalized.IntentOf(p.Actions[slices.IndexFunc(p.Actions, plan.DeleteFinalized.Is)])
	require.NoError(t, err)
	require.Equal(t, [][]guard.Ref{{scaler}}, waves)
	require.NotContains(t, deletedBy(p), network.String())

	removed := map[plan.Kind][]string{}
	for _, action := range p.Actions {
		removed[action.Kind] = append(removed[action.Kind], action.Target.Name)
	}
	require.Equal(t, []string{"app", "kyverno"}, removed[plan.Kind(plan.RemoveItem)])
	require.Equal(t, []string{"karpenter", "certs"}, removed[plan.Kind(plan.RemoveItemLast)])
	require.Contains(t, p.Teardown.Skipped[0], "the delete hooks of tigera-operator")
}

func TestRecordIsALeakOnlyIfExternalDNSWasToDeleteIt(t *testing.T) {
	r := runningCluster()
	r.Exposed = []plan.Exposed{{}}
	r.Assets = []plan.Asset{{Kind: plan.LoadBalancer, Name: "LB.example", Tags: map[string]string{
		"elbv2.k8s.aws/cluster": "shop", "service.k8s.aws/stack": "a/b",
	}}}
	for policy, deletes := range map[string]bool{"sync": true, "upsert-only": false} {
		r.DNS = plan.DNS{
			Hosts: []string{"lb.example"}, Names: []string{"www.shop.test"},
			Controllers: []plan.DNSController{{Policy: policy, Interval: 1}},
		}
		p := plan.ForTeardown(spec.TeardownOptions{}, r)
		require.Equal(t, deletes, slices.ContainsFunc(p.Actions, plan.AwaitDNS.Is), policy)
		require.Equal(t, deletes, len(p.Findings) == 0, policy)
		require.Equal(t, deletes, !r.DNS.Record("www.shop.test", "lb.example").Intended, policy)
		require.True(t, r.DNS.Record("legacy.shop.test", "lb.example").Intended, policy)
	}
}

func TestCleanedTagCountsOnlyWhileAWSShowsNoUse(t *testing.T) {
	r := runningCluster()
	r.Blind = true
	r.Cluster.Tags = map[string]string{plan.CleanedTag: "true"}
	r.Assets = []plan.Asset{{Kind: plan.Volume, ID: "vol-1", Tags: map[string]string{"ebs.csi.aws.com/cluster-name": "shop"}}}
	options := spec.TeardownOptions{Volumes: spec.DeleteVolumes}
	p := plan.ForTeardown(options, r)
	require.Empty(t, p.Findings)
	require.Equal(t, []string{"cluster shop"}, deletedBy(p))

	r.Groups = []plan.Held[spec.NodeGroup]{{ID: "web"}}
	require.Contains(t, plan.ForTeardown(options, r).Blockers()[0].Message, "node group web")

	options.AWSOnly = true
	p = plan.ForTeardown(options, r)
	require.Empty(t, p.Blockers())
	require.True(t, slices.ContainsFunc(p.Actions, plan.TagAllVolumes.Is))
	require.NotEmpty(t, p.Teardown.Skipped)
}

func TestTeardownDoesNotMarkForgettingAsOneWay(t *testing.T) {
	r := runningCluster()
	r.Records = []plan.Recorded{
		{ID: "release.shop.theirs", Name: "theirs", Removal: "Forget release shop/theirs", OnlyForgets: true},
		{ID: "release.shop.ours", Name: "ours", Removal: "Uninstall release shop/ours"},
	}
	printed := strings.Join(plan.ForTeardown(spec.TeardownOptions{}, r).Lines(), "\n")
	require.Contains(t, printed, "Forget release shop/theirs\n")
	require.Contains(t, printed, "Uninstall release shop/ours [one-way]\n")
}

func TestTeardownHashIgnoresLoadBalancersAndRelatedResources(t *testing.T) {
	hash := func(name string) string {
		r := runningCluster()
		r.Issuer = name
		r.Exposed = []plan.Exposed{{}}
		r.DNS = plan.DNS{Hosts: []string{name}, Controllers: []plan.DNSController{{Policy: "sync", Interval: 1}}}
		tags := map[string]string{"elbv2.k8s.aws/cluster": "shop", "service.k8s.aws/stack": "a/b"}
		r.Assets = []plan.Asset{{Kind: plan.LoadBalancer, ID: name, Name: name, Tags: tags}}
		p := plan.ForTeardown(spec.TeardownOptions{}, r)
		require.Equal(t, []plan.Balancers{{name}}, plantest.Intents(t, p, plan.DeleteLoadBalancers))
		require.Len(t, plantest.Intents(t, p, plan.AwaitDNS), 1)
		return p.Hash
	}
	require.Equal(t, hash("a.example"), hash("b.example"))
}
