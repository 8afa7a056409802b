package observe

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestStartingAndTerminatingNodesAreRecognized(t *testing.T) {
	var node corev1.Node
	node.CreationTimestamp = metav1.Now()
	require.True(t, NodeOf(&node).Settling)
	hourAgo := metav1.NewTime(time.Now().Add(-time.Hour))
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: hourAgo},
	}
	require.False(t, NodeOf(&node).Settling)
	require.False(t, NodeOf(&node).Leaving)
	node.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}
	require.True(t, NodeOf(&node).Leaving)
}
