package sandbox_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const argoPath = "/apis/argoproj.io/v1alpha1/namespaces/default/"

// applicationSet generates one Application, which deploys one ConfigMap. All three have the same name.
func applicationSet(name, moreSpec string) string {
	return fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: %[1]s}
spec:
  goTemplate: true
  generators: [{list: {elements: [{app: %[1]s}]}}]
  template:
    metadata:
      name: "{{.app}}"
      annotations: {sandbox.eksflow.io/manifests: "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{.app}} }}"}
    spec: {project: default}
  %[2]s`, name, moreSpec)
}

// requireRecreated deletes a ConfigMap, and checks whether a controller recreates it.
func (c testCluster) requireRecreated(t *testing.T, name string, wantRecreated bool) {
	t.Helper()
	path := defaultNamespacePath + "configmaps/" + name
	c.waitForText(t, path, `"uid"`)
	c.remove(t, path)
	if wantRecreated {
		c.waitForText(t, path, `"uid"`)
		return
	}
	sleepTwoReconciles()
	require.False(t, c.exists(t, path))
}

func (c testCluster) applicationSetUndoesEdits(t *testing.T) {
	const set, app = argoPath + "applicationsets/patched", argoPath + "applications/patched"
	const suspend = `{"metadata":{"finalizers":null},"spec":{"syncPolicy":{"automated":null}}}`
	c.apply(t, applicationSet("patched", `templatePatch: "spec: {syncPolicy: {automated: {}}}"`))
	c.waitForText(t, app, `"finalizers":["resources-finalizer.argocd.argoproj.io"]`)
	c.patch(t, app, suspend)
	c.requireRecreated(t, "patched", true)

	c.patch(t, set, `{"spec":{"ignoreApplicationDifferences":[{"jsonPointers":["/spec/syncPolicy"]}]}}`)
	c.patch(t, app, suspend)
	c.requireRecreated(t, "patched", false)
	c.waitForText(t, app, `"finalizers":["resources-finalizer.argocd.argoproj.io"]`)

	c.patch(t, set, `{"spec":{"syncPolicy":{"applicationsSync":"create-only"}}}`)
	c.patch(t, app, suspend)
	sleepTwoReconciles()
	require.NotContains(t, c.getJSON(t, app), `"finalizers":[`)
}

func (c testCluster) rollingSyncSyncsWithoutAutomatedSync(t *testing.T) {
	c.apply(t,
		applicationSet("rolling", `strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: []}]}}`))
	c.requireRecreated(t, "rolling", true)
	c.patch(t, argoPath+"applicationsets/rolling", `{"spec":{"strategy":null}}`)
	sleepTwoReconciles()
	c.requireRecreated(t, "rolling", false)
}

func (c testCluster) resourceSetRecreatesObjects(t *testing.T) {
	c.apply(t, `
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata:
  name: tenants
  annotations: {sandbox.eksflow.io/manifests: "{apiVersion: v1, kind: ConfigMap, metadata: {name: tenants}}"}`)
	c.requireRecreated(t, "tenants", true)
	c.patch(t, "/apis/fluxcd.controlplane.io/v1/namespaces/default/resourcesets/tenants",
		`{"metadata":{"annotations":{"fluxcd.controlplane.io/reconcile":"disabled"}}}`)
	c.requireRecreated(t, "tenants", false)
}
