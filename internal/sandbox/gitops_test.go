package sandbox_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const inArgo = "/apis/argoproj.io/v1alpha1/namespaces/default/"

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

// requireReturns deletes a ConfigMap, and checks whether a controller brings it back.
func (c testCluster) requireReturns(t *testing.T, name string, returns bool) {
	t.Helper()
	path := inDefault + "configmaps/" + name
	c.awaitText(t, path, `"uid"`)
	c.remove(t, path)
	if returns {
		c.awaitText(t, path, `"uid"`)
		return
	}
	twoPasses()
	require.False(t, c.exists(t, path))
}

func (c testCluster) applicationSetUndoesEdits(t *testing.T) {
	const set, app = inArgo + "applicationsets/patched", inArgo + "applications/patched"
	const suspend = `{"metadata":{"finalizers":null},"spec":{"syncPolicy":{"automated":null}}}`
	c.apply(t, applicationSet("patched", `templatePatch: "spec: {syncPolicy: {automated: {}}}"`))
	c.awaitText(t, app, `"finalizers":["resources-finalizer.argocd.argoproj.io"]`)
	c.patch(t, app, suspend)
	c.requireReturns(t, "patched", true)

	c.patch(t, set, `{"spec":{"ignoreApplicationDifferences":[{"jsonPointers":["/spec/syncPolicy"]}]}}`)
	c.patch(t, app, suspend)
	c.requireReturns(t, "patched", false)
	c.awaitText(t, app, `"finalizers":["resources-finalizer.argocd.argoproj.io"]`)

	c.patch(t, set, `{"spec":{"syncPolicy":{"applicationsSync":"create-only"}}}`)
	c.patch(t, app, suspend)
	twoPasses()
	require.NotContains(t, c.text(t, app), `"finalizers":[`)
}

func (c testCluster) rollingSyncSyncsWithoutAutomatedSync(t *testing.T) {
	c.apply(t, applicationSet("rolling", `strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: []}]}}`))
	c.requireReturns(t, "rolling", true)
	c.patch(t, inArgo+"applicationsets/rolling", `{"spec":{"strategy":null}}`)
	twoPasses()
	c.requireReturns(t, "rolling", false)
}

func (c testCluster) resourceSetBringsObjectsBack(t *testing.T) {
	c.apply(t, `
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata:
  name: tenants
  annotations: {sandbox.eksflow.io/manifests: "{apiVersion: v1, kind: ConfigMap, metadata: {name: tenants}}"}`)
	c.requireReturns(t, "tenants", true)
	c.patch(t, "/apis/fluxcd.controlplane.io/v1/namespaces/default/resourcesets/tenants",
		`{"metadata":{"annotations":{"fluxcd.controlplane.io/reconcile":"disabled"}}}`)
	c.requireReturns(t, "tenants", false)
}
