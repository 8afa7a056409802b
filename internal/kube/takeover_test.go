package kube

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

const sharedConfigMap = `{kind: ConfigMap, data: {a: "1", b: "2", c: "3"},
  metadata: {namespace: shop, name: settings, managedFields: [
  {manager: kubectl, operation: Update, apiVersion: v1, fieldsV1: {"f:data": {"f:a": {}, "f:b": {}}}},
  {manager: operator, operation: Update, apiVersion: v1, fieldsV1: {"f:data": {"f:c": {}}}}]}}`

func fieldsByManager(object *Object) map[string][]string {
	fields := map[string][]string{}
	for _, entry := range object.GetManagedFields() {
		fields[entry.Manager+" "+string(entry.Operation)] = strings.Fields(fieldsOf(entry).String())
	}
	return fields
}

func TestTakeoverMovesOnlyTheNamedManagersFields(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, sharedConfigMap)
	client := connect(t, cluster, guard.Approval{})
	live := cluster.Get("ConfigMap shop/settings")
	require.Nil(t, NewTakeover(live, []string{"helm"}))
	require.Nil(t, NewSharedTakeover(live, []string{"kubectl"}))
	takeover := NewTakeover(live, []string{"kubectl", "helm"})
	require.Equal(t, []string{"kubectl"}, takeover.Managers())

	require.NoError(t, client.TakeOverFields(t.Context(), takeover, refOf(live)))
	after := cluster.Get("ConfigMap shop/settings")
	require.Equal(t, map[string][]string{"eksflow Apply": {".data.a", ".data.b"}, "operator Update": {".data.c"}},
		fieldsByManager(after))
	require.Equal(t, live.Object["data"], after.Object["data"])
	require.True(t, apierrors.IsConflict(client.TakeOverFields(t.Context(), takeover, refOf(live))),
		"the object has changed since it was read")
}

func TestTakeoverResolvesOnlyConflictsOverTakenFields(t *testing.T) {
	t.Parallel()
	takeover := NewTakeover(kubetest.Parse(t, sharedConfigMap), []string{"kubectl"})
	conflict := func(manager, field string) metav1.StatusCause {
		return metav1.StatusCause{
			Type: metav1.CauseTypeFieldManagerConflict, Message: fmt.Sprintf("conflict with %q", manager), Field: field,
		}
	}
	taken := conflict("kubectl", ".data.a")
	kept := conflict("operator", ".data.c")
	require.True(t, takeover.resolvesConflict(apierrors.NewApplyConflict([]metav1.StatusCause{taken}, "")))
	require.False(t, takeover.resolvesConflict(apierrors.NewApplyConflict([]metav1.StatusCause{taken, kept}, "")))
	require.False(t, takeover.resolvesConflict(errServer))
}

func TestDroppedFieldsAreRemovedUnlessAnotherManagerKeepsThem(t *testing.T) {
	t.Parallel()
	object := kubetest.Parse(t,
		`{kind: Pod, spec: {defaulted: x, old: x, shared: x, containers: [{name: a, image: x}, {name: b, image: x}]}}`)
	entries := kubetest.Parse(t, `{kind: Pod, metadata: {managedFields: [
	  {fieldsV1: {"f:spec": {"f:old": {}, "f:shared": {},
	    "f:containers": {'k:{"name":"a"}': {".": {}, "f:name": {}, "f:image": {}}}}}},
	  {fieldsV1: {"f:spec": {"f:shared": {}}}}]}}`).GetManagedFields()
	require.True(t, removeFields(object.Object, fieldsOf(entries[0]), fieldsOf(entries[1])))
	require.Equal(t,
		kubetest.Parse(t, `{kind: Pod, spec: {defaulted: x, shared: x, containers: [{name: b, image: x}]}}`), object)
}
