package observe

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBudgetsOpenWhenNoScheduleClosesThem(t *testing.T) {
	monday := time.Date(2026, time.December, 28, 10, 0, 0, 0, time.UTC).In(time.FixedZone("east", 5*3600))
	office := poolBudget{Nodes: "0", Schedule: "0 9 * * mon-fri", Duration: "8h"}
	for want, budgets := range map[string][]poolBudget{
		"Mon 10:00": {{Nodes: "10%"}, {Nodes: "0", Reasons: []string{"Empty"}}, {Nodes: "0", Schedule: "@daily", Duration: "10h"}},
		"Mon 17:00": {office},
		"Mon 18:30": {{Nodes: "0%", Schedule: "30 16 * * *", Duration: "2h"}, office},
	} {
		at, opens := opensAt(budgets, monday)
		require.True(t, opens, want)
		require.Equal(t, want, at.UTC().Format("Mon 15:04"))
	}
	for _, always := range []poolBudget{{Nodes: "0"}, {Nodes: "0", Schedule: "@daily", Duration: "24h"}} {
		_, opens := opensAt([]poolBudget{always}, monday)
		require.False(t, opens, always)
	}
}

func TestNodesAreSeenToStartAndToLeave(t *testing.T) {
	var node corev1.Node
	node.CreationTimestamp = metav1.Now()
	require.True(t, NodeOf(&node).Settling)
	hourAgo := metav1.NewTime(time.Now().Add(-time.Hour))
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: hourAgo}}
	require.False(t, NodeOf(&node).Settling)
	require.False(t, NodeOf(&node).Leaving)
	node.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}
	require.True(t, NodeOf(&node).Leaving)
}
