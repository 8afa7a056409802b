package cleanup

import (
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan/teardown"
)

func TestRestoreRecordUndoesRepeatedChanges(t *testing.T) {
	t.Parallel()
	original := parse[kube.Object](t,
		`{apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {syncPolicy: {automated: {prune: true}}},
  metadata: {name: a, resourceVersion: "1", labels: {a: b}, annotations: {c: d},
    finalizers: [resources-finalizer.argocd.argoproj.io]}}`)
	patched := func(object *kube.Object, patch string) *kube.Object {
		merged, err := jsonpatch.MergePatch([]byte(jsonOf(object)), []byte(patch))
		require.NoError(t, err)
		return parse[kube.Object](t, string(merged))
	}
	suspended := func(object *kube.Object) *kube.Object {
		patch, err := addRestoreRecord(object, []byte(suspendApplication(object)))
		require.NoError(t, err)
		return patched(object, string(patch))
	}

	// Its parent turns sync back on, and it is suspended again.
	object := suspended(patched(suspended(original), `{"spec":{"syncPolicy":{"automated":{"prune":true}}}}`))
	require.Empty(t, suspendApplication(object))
	require.Equal(t, original, patched(object, object.GetAnnotations()[teardown.RestoreKey]))
}
