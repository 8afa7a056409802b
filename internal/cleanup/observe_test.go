package cleanup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

func deletionNames(deletions []api.Deletion) (names []string) {
	for _, deletion := range deletions {
		names = append(names, deletion.String())
	}
	return names
}

func TestObservingReadsWhatATeardownWouldActOnAndWritesNothing(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, webIngress, apiService, internalService, userBinding, controllerBinding, kustomization,
		nodePool, bucket("data"),
		`{kind: Ingress, metadata: {namespace: shop, name: solver, labels: `+
			`{acme.cert-manager.io/http01-solver: "true"}}}`,
		volume("db", "Delete", "Bound"), claim("db"), volume("logs", "Delete", "Bound"), claim("logs"),
		`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: nightly}, status: `+
			`{snapshotHandle: snap-1}}`,
		`{kind: Deployment, metadata: {namespace: ops, name: dns}, spec: {template: {spec: {containers: [{image: `+
			`"example.com/external-dns:v1"}]}}}}`,
		`{kind: Deployment, metadata: {namespace: ops, name: external-dns}, spec: {replicas: 0}}`,
		`{kind: Deployment, metadata: {namespace: kube-system, name: karpenter}}`,
		`{kind: StatefulSet, metadata: {namespace: shop, name: kafka},
		  spec: {template: {spec: {volumes: [{name: v, hostPath: {path: /kafka-logs}}],
		    containers: [{volumeMounts: [{name: v}]}]}}}}`)
	options := api.TeardownOptions{Waive: []string{"data-loss:PersistentVolume logs"}}

	state, err := newCleaner(t, cluster, guard.Approval{}).Observe(t.Context(), options)
	require.NoError(t, err)
	require.Empty(t, cluster.Writes())

	protectedBy := map[string]string{}
	for _, exposed := range state.LoadBalancerOwners {
		protectedBy[exposed.Ref.String()] = exposed.ProtectedBy
	}
	require.Equal(t, map[string]string{
		"Ingress shop/web": "alb.ingress.kubernetes.io/load-balancer-attributes", "Service shop/api": "",
		"TargetGroupBinding shop/mine": "",
	}, protectedBy)
	require.Equal(t, []string{"api.example.com", "shop.example.com", "v2.example.com"}, state.DNS.Names)
	require.Equal(t, []string{"alb.example.com"}, state.DNS.Hosts)
	require.Len(t, state.DNS.Controllers, 1)
	require.Equal(t, "Deployment ops/dns", state.DNS.Controllers[0].Name)

	require.Empty(t, state.Volumes[0].ClaimDeletes)
	require.Equal(t, []string{"PersistentVolumeClaim shop/logs-claim", "PersistentVolume logs"},
		deletionNames(state.Volumes[1].ClaimDeletes))
	require.Equal(t, []string{"StatefulSet shop/kafka"}, deletionNames(state.HostPaths))
	require.Len(t, state.Referenced, 2)
	require.Equal(t, []string{"tg-1", "snap-1"}, []string{state.Referenced[0].ID, state.Referenced[1].ID})

	require.Equal(t, []string{"NodePool default"}, deletionNames(state.Karpenter))
	require.NotEmpty(t, state.Karpenter[0].Data)
	require.Equal(t,
		[]api.ResourceRef{{Group: "apps", Kind: "Deployment", Namespace: "kube-system", Name: "karpenter"}},
		state.Essential)
	require.Len(t, state.Reconcilers, 1)
	require.Subset(t, state.RestorableKinds, []string{
		"kustomization.kustomize.toolkit.fluxcd.io", "persistentvolume", "deployment",
	})
	require.Equal(t,
		[]teardown.ExternalResource{{Ref: api.ResourceRef{Group: "s3.example.com", Kind: "Bucket", Name: "data"}}},
		state.External)
}
