package deploy

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const patchTarget = "ConfigMap default/target"

func patchOf(kind string, patchType api.PatchType, apply, restore string) Request {
	item := &api.Patch{
		Item: api.Item{Name: "tune"}, Type: patchType, Apply: toJSON(apply),
		Target: api.ObjectRef{APIVersion: "v1", Kind: kind, Namespace: "default", Name: "target"},
	}
	if restore != "" {
		item.Restore = toJSON(restore)
	}
	return requestFor(spec.AnyItem{Patch: item})
}

func TestMergePatchIsAppliedOnceAndRestored(t *testing.T) {
	c := newCluster(t, configMap("target", "level: info, other: x"))
	request := patchOf("ConfigMap", "", "{data: {level: debug}}", "{data: {level: info}}")
	require.Equal(t, []string{"patch " + patchTarget}, c.mustApply(request))
	require.Equal(t, map[string]string{"level": "debug", "other": "x"}, c.data(patchTarget))
	require.Empty(t, c.mustApply(request))
	c.mustRemove(request)
	require.Equal(t, map[string]string{"level": "info", "other": "x"}, c.data(patchTarget))
}

func TestRemovingAPatchWithNoRestoreLeavesItsTarget(t *testing.T) {
	c := newCluster(t, configMap("target", "level: info"))
	request := patchOf("ConfigMap", "", "{data: {level: debug}}", "")
	c.setUp(request)
	require.Empty(t, c.mustRemove(request))
}

func TestRemovingAPatchWhoseTargetIsGoneDropsItsRecord(t *testing.T) {
	c := newCluster(t, configMap("target", "level: info"))
	request := patchOf("ConfigMap", "", "{data: {level: debug}}", "{data: {level: info}}")
	c.setUp(request)
	c.Delete(patchTarget)
	require.Empty(t, c.mustRemove(request))
}

func TestJSONPatchAppendsOnceAndUndoesItsEarlierVersion(t *testing.T) {
	c := newCluster(t, object("v1", "ConfigMap", "target", "", "args: [first]"))
	appending := func(arg string) Request {
		return patchOf("ConfigMap", api.JSONPatch, "[{op: add, path: /args/-, value: "+arg+"}]",
			"[{op: remove, path: /args/1}]")
	}
	c.setUp(appending("one"))
	require.Empty(t, c.mustApply(appending("one")))
	require.Equal(t, []any{"first", "one"}, c.Get(patchTarget).Object["args"])

	c.mustApply(appending("two"))
	require.Equal(t, []any{"first", "two"}, c.Get(patchTarget).Object["args"])

	c.mustRemove(appending("two"))
	require.Equal(t, []any{"first"}, c.Get(patchTarget).Object["args"])
	require.Empty(t, c.Get(patchTarget).GetAnnotations())
}

func TestJSONPatchIsNotRestoredOnATargetThatWasRecreated(t *testing.T) {
	c := newCluster(t, configMap("target", "k: v"))
	request := patchOf("ConfigMap", api.JSONPatch, "[{op: add, path: /data/added, value: x}]",
		"[{op: remove, path: /data/added}]")
	c.setUp(request)
	c.Delete(patchTarget)
	c.Create("kubectl", configMap("target", "added: theirs"))
	require.Empty(t, c.mustRemove(request))
}

func TestMissingPatchTargetIsAFindingAndIsAwaited(t *testing.T) {
	c := newCluster(t)
	request := patchOf("ConfigMap", "", "{data: {level: debug}}", "")
	require.Equal(t, []string{"patch-target"}, checksOf(c.plan(request).ConditionalBlockers))
	requireWaiting(t, c.apply(request), patchTarget+" to exist")
}

func TestPatchRecordKeepsSecretReferencesUnresolved(t *testing.T) {
	c := newCluster(t, object("v1", "Secret", "target", "", "data: {k: b2xk}"))
	request := patchOf("Secret", "", "{stringData: {k: '${ssm:/new}'}}", "{stringData: {k: '${ssm:/old}'}}")
	c.mustApply(request)
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(secretValue)), c.data("Secret default/target")["k"])
	require.JSONEq(t, string(request.Patch.Restore), string(c.record(request).Patch.Restore))
}

func TestRestoreThatDeletesClaimsNeedsApproval(t *testing.T) {
	c := newCluster(t, statefulSet(1), claim("data-db-1", "gp3"))
	request := patchOf("", "", "{spec: {replicas: 2}}", "{spec: {replicas: 1}}")
	request.Patch.Target = api.ObjectRef{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db"}
	request.Patch.Wait = new(false)
	c.setUp(request)
	id := inventory.IDOf(request.AnyItem)
	require.Equal(t, []string{"PersistentVolumeClaim default/data-db-1"}, namesOf(c.planRemoval(id)))

	_, err := c.removePlanned(plan.ItemRemoval{ID: id}, nil)
	requirePermanent(t, err, problem.Refused, "data-db-1")
	require.Equal(t, []string{"patch StatefulSet default/db"}, c.mustRemove(request))
}
