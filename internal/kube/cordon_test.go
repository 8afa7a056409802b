package kube

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

func markForReplacement(group string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		Cordon(node, group)
		ExcludeFromLoadBalancers(node, group)
		PreferOtherNodes(node, group)
		DisableScaleDown(node, group)
	}
}

func TestRestoreUndoesOnlyWhatTheGroupsReplacementChanged(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, `{kind: Node, metadata: {name: plain}}`,
		`{kind: Node, spec: {unschedulable: true, taints: [{key: gpu, effect: NoSchedule}]}, metadata: {name: by-hand,
		  labels: {node.kubernetes.io/exclude-from-external-load-balancers: ""},
		  annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}}}`)
	client := connect(t, cluster, guard.Approval{})
	read := func(name string) *corev1.Node {
		node, err := client.GetNode(t.Context(), name)
		require.NoError(t, err)
		node.ResourceVersion = ""
		return node
	}
	plain, byHand := read("plain"), read("by-hand")

	for range 2 {
		require.NoError(t, client.EditNodes(t.Context(), markForReplacement("web")))
	}
	require.NoError(t, client.EditNodes(t.Context(), func(node *corev1.Node) { RestoreNode(node, "other") }))
	require.ElementsMatch(t, []string{"patch Node by-hand", "patch Node plain"}, cluster.Writes())
	require.True(t, read("plain").Spec.Unschedulable)
	require.Contains(t, read("plain").Labels, corev1.LabelNodeExcludeBalancers)
	require.Equal(t, "web", CordonedFor(read("plain")))
	require.Empty(t, CordonedFor(read("by-hand")))

	require.NoError(t, client.EditNodes(t.Context(), func(node *corev1.Node) { RestoreNode(node, "web") }))
	require.Equal(t, plain, read("plain"))
	require.Equal(t, byHand, read("by-hand"))
}

func TestCordonOfVersion01IsUndoneForAnyGroup(t *testing.T) {
	t.Parallel()
	node := &corev1.Node{}
	Cordon(node, "true")
	RestoreNode(node, "web")
	require.False(t, node.Spec.Unschedulable)
}

func TestCordonByAUserDuringAnEditIsNotClaimed(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode)
	cluster.Intercept(func(req *http.Request) *apierrors.StatusError {
		if req.Method == http.MethodPatch {
			cluster.Intercept(nil)
			cluster.Patch("Node node", `spec: {unschedulable: true}`)
		}
		return nil
	})
	client := connect(t, cluster, guard.Approval{})
	require.NoError(t, client.EditNode(t.Context(), "node", markForReplacement("web")))
	require.NoError(t, client.EditNode(t.Context(), "absent", markForReplacement("web")))
	require.Contains(t, cluster.Get("Node node").GetAnnotations(), excludedAnnotation)
	require.NotContains(t, cluster.Get("Node node").GetAnnotations(), cordonedAnnotation)
}
