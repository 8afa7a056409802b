package deploy

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/problem"
)

func hookJob(name, event, deletePolicy string) string {
	annotations := "helm.sh/hook: " + event
	if deletePolicy != "" {
		annotations += ", helm.sh/hook-delete-policy: " + deletePolicy
	}
	return object("batch/v1", "Job", name, annotations, "spec: {}")
}

func TestHooksRunAroundTheObjectsAndFollowTheirDeletePolicy(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t, configMap("a", "k: {{ .Values.k }}"), hookJob("before", "'pre-install,pre-upgrade'", ""),
		hookJob("after", "post-install", "hook-succeeded"))
	require.Equal(t, []string{
		"create Job default/before", "create ConfigMap default/a", "create Job default/after",
		"delete Job default/after",
	}, c.mustApply(withValues(request, "{k: one}")))
	require.Equal(t, []string{
		"delete Job default/before", "create Job default/before", "patch ConfigMap default/a",
	}, c.mustApply(withValues(request, "{k: two}")))
}

func TestRetryWaitsForARunningHookAndRunsNoneTwice(t *testing.T) {
	c := newCluster(t)
	c.SetJobResult("second", "Running")
	request := releaseOf(t, configMap("a", ""), hookJob("first", "pre-install", ""),
		hookJob("second", "pre-install", ""))
	requireWaiting(t, c.apply(request), "Job default/second")
	c.onWait = func(string) { c.SetJobResult("second", "Complete") }
	require.Equal(t, []string{"create ConfigMap default/a"}, c.mustApply(request))
	require.Equal(t, []string{"deployed"}, c.revisions())
}

func TestWaitForAHookNamesItsPodAndReason(t *testing.T) {
	c := newCluster(t)
	c.SetJobResult("migrate", "Running")
	c.onWait = func(string) { c.createStuckPod("migrate") }
	err := c.apply(releaseOf(t, hookJob("migrate", "pre-install", "")))
	requireWaiting(t, err, "Job default/migrate, a pre-install hook of release default/web", "migrate-x1",
		"ImagePullBackOff")
}

func TestFailedHookFailsTheRevisionAndRunsAgainNextTime(t *testing.T) {
	c := newCluster(t)
	c.SetJobResult("migrate", "Failed")
	request := releaseOf(t, configMap("a", ""), hookJob("migrate", "pre-install", "hook-failed"))
	requirePermanent(t, c.apply(request), problem.Failed, "Nothing was rolled back")
	require.Equal(t, []string{"create Job default/migrate", "delete Job default/migrate"}, c.takeWrites())
	require.Equal(t, []string{"failed"}, c.revisions())

	c.SetJobResult("migrate", "Complete")
	require.Equal(t, []string{"create Job default/migrate", "create ConfigMap default/a"}, c.mustApply(request))
}

func TestHookThatIsDeletedWhileRunningFails(t *testing.T) {
	c := newCluster(t)
	c.SetJobResult("migrate", "Running")
	c.onWait = func(string) { c.Delete("Job default/migrate") }
	requirePermanent(t, c.apply(releaseOf(t, hookJob("migrate", "pre-install", ""))), problem.Failed,
		"deleted before its result")
}

func TestHookGetsItsTTLOnlyAfterItsResultIsStored(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t,
		object("batch/v1", "Job", "migrate", "helm.sh/hook: pre-install", "spec: {ttlSecondsAfterFinished: 0}"))
	require.Equal(t, []string{"create Job default/migrate", "patch Job default/migrate"}, c.mustApply(request))
	require.Nil(t, c.Get("Job default/migrate"))
}

func TestHookDoesNotReplaceAnObjectThatNoHookCreated(t *testing.T) {
	c := newCluster(t, object("batch/v1", "Job", "migrate", "", "spec: {}"))
	request := releaseOf(t, hookJob("migrate", "pre-install", ""))
	require.Equal(t, []string{ownerCheck}, checksOf(c.plan(request).Findings))
	requirePermanent(t, c.apply(request), problem.Refused, "no hook created")
	require.Empty(t, c.takeWrites())
}

func TestClaimThatAHookReplacesIsPlannedAsData(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t,
		object("v1", "PersistentVolumeClaim", "db", "helm.sh/hook: 'pre-install,pre-upgrade'", "spec: {}"))
	c.mustApply(request)
	deletes := c.plan(withValues(request, "{changed: true}")).Deletes
	require.Equal(t, []string{"PersistentVolumeClaim default/db"}, namesOf(deletes))
	require.NotEmpty(t, deletes[0].Data)
}

func TestUninstallRunsItsHooksBetweenTheStages(t *testing.T) {
	c := newCluster(t, widgetCRD)
	request := releaseOf(t, namespace("extra"), configMap("a", ""), widget("w"),
		object("v1", "ConfigMap", "kept", keepPolicy, "data: {}"),
		hookJob("before", "pre-delete", ""), hookJob("after", "post-delete", ""))
	c.mustApply(request)
	hasHooks, err := c.attempt(t.Context()).HasDeleteHooks(t.Context(), "release.default.web")
	require.NoError(t, err)
	require.True(t, hasHooks)
	require.Equal(t, []string{
		"create Job default/before", "delete Widget default/w", "delete ConfigMap default/a",
		"create Job default/after",
		"delete Namespace extra",
	}, c.mustRemove(request))
}

func TestInterruptedUninstallKeepsItsHistoryAndResumes(t *testing.T) {
	c := newCluster(t)
	request := releaseOf(t, configMap("a", ""), hookJob("before", "pre-delete", ""))
	c.mustApply(request)
	c.setFinalizers("ConfigMap default/a", "example.com/cleanup")
	_, err := c.remove(request)
	requireWaiting(t, err, "ConfigMap default/a", "example.com/cleanup")
	require.Equal(t, []string{"uninstalling"}, c.revisions())

	c.setFinalizers("ConfigMap default/a")
	require.Empty(t, c.mustRemove(request), "the hook has run already")
	require.Empty(t, c.revisions())
}
