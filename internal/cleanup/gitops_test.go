package cleanup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

const kustomization = `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {namespace: ops, ` +
	`name: apps}, spec: {prune: true}}`

func TestGitOpsObjectsAreSuspendedParentsFirstAndCanBeRestored(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, kustomization,
		`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {namespace: ops, name: paused}, spec: `+
			`{suspend: true}}`,
		`{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSet, metadata: {namespace: ops, name: tenants}}`,
		`{apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {syncPolicy: {automated: {prune: true}}},
		  metadata: {namespace: ops, name: web,
		    finalizers: [resources-finalizer.argocd.argoproj.io/background, example.com/other]}}`,
		`{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {namespace: ops, name: all},
		  spec: {strategy: {type: RollingSync}, ignoreApplicationDifferences: [{name: theirs}],
		    template: {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]},
		      spec: {syncPolicy: {automated: {}}}}}}`)
	order := []string{
		"ResourceSet ops/tenants", "ApplicationSet ops/all", "Application ops/web", "Kustomization ops/apps",
	}
	originals := map[string]*kube.Object{}
	var patches []string
	for _, name := range order {
		originals[name] = cluster.Get(name)
		patches = append(patches, "patch "+name)
	}
	cleaner := newCleaner(t, cluster, guard.Approval{})

	requireWaiting(t, cleaner.SuspendGitOps(t.Context()), "to stay suspended")
	require.NoError(t, cleaner.SuspendGitOps(t.Context()))

	require.Equal(t, patches, cluster.Writes())
	require.Equal(t, true, cluster.Field("Kustomization ops/apps", "spec", "suspend"))
	require.Equal(t, "disabled",
		cluster.Get("ResourceSet ops/tenants").GetAnnotations()["fluxcd.controlplane.io/reconcile"])
	require.Equal(t, []string{"example.com/other"}, cluster.Get("Application ops/web").GetFinalizers())
	require.Nil(t, cluster.Field("Application ops/web", "spec", "syncPolicy", "automated"))
	require.Nil(t, cluster.Field("ApplicationSet ops/all", "spec", "strategy"))
	require.Len(t, cluster.Field("ApplicationSet ops/all", "spec", "ignoreApplicationDifferences"), 2)
	for name, original := range originals {
		requireRestorable(t, cluster, name, original)
	}
}
