package kube

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestOnlyKnownControllersPodsAreSafelyRecreated(t *testing.T) {
	for owner, want := range map[[2]string]bool{
		{"apps/v1", "ReplicaSet"}: true, {"apps/v1", "StatefulSet"}: true, {"v1", "ReplicationController"}: true,
		{"batch/v1", "Job"}: false, {"argoproj.io/v1alpha1", "Workflow"}: false, {"v1", "Pod"}: false,
		{"sparkoperator.k8s.io/v1beta2", "SparkApplication"}: false, {"example.com/v1", "StatefulSet"}: false,
	} {
		pod := &corev1.Pod{}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: owner[0], Kind: owner[1], Controller: new(true)}}
		require.Equal(t, want, ComesBack(pod), owner)
	}
	require.False(t, ComesBack(&corev1.Pod{}))
}

func readyPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: "node-" + name},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "main"}},
		},
	}
}

func startingPod(name string) *corev1.Pod {
	pod := readyPod(name)
	pod.Status.Conditions = nil
	return pod
}

func crashedPod(name string) *corev1.Pod {
	pod := startingPod(name)
	pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	return pod
}

// restartedPod returns a pod that is Ready again after runs of 40 seconds.
func restartedPod(name string, restarts int32) *corev1.Pod {
	pod := readyPod(name)
	status := &pod.Status.ContainerStatuses[0]
	status.RestartCount = restarts
	status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{StartedAt: metav1.Unix(0, 0), FinishedAt: metav1.Unix(40, 0)}
	return pod
}

// newTestRoll returns a function that gives the roll of a three-replica workload its pods at some second. A pod is old if
// its name starts with "old".
func newTestRoll(rules RecreationRules) func(second int64, pods ...*corev1.Pod) rollStep {
	rules.Steady, rules.Limit = 30*time.Second, 15*time.Minute
	w := newWorkloadRoll("Deployment shop/web", "shop", rules)
	return func(second int64, pods ...*corev1.Pod) rollStep {
		return w.nextStep(pods, 3, func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "old") }, time.Unix(second, 0))
	}
}

func TestNextFargatePodIsEvictedOnlyWhenItsWorkloadIsHealthy(t *testing.T) {
	a, b, c := readyPod("old-a"), readyPod("old-b"), readyPod("old-c")
	begun := func(t *testing.T, rules RecreationRules) func(int64, ...*corev1.Pod) rollStep {
		t.Helper()
		look := newTestRoll(rules)
		require.Equal(t, a, look(0, a, b, c).evict)
		return look
	}
	t.Run("a new pod must stay Ready", func(t *testing.T) {
		look := begun(t, RecreationRules{})
		require.Contains(t, look(1, b, c, startingPod("new")).awaited, "to be Ready")
		require.Contains(t, look(60, b, c, readyPod("new")).awaited, "to stay Ready for 30s")
		require.Nil(t, look(89, b, c, readyPod("new")).evict)
		require.Equal(t, b, look(90, b, c, readyPod("new")).evict)
	})
	t.Run("so must the last", func(t *testing.T) {
		look, fresh := begun(t, RecreationRules{}), []*corev1.Pod{readyPod("x"), readyPod("y"), readyPod("z")}
		require.NotZero(t, look(1, fresh...))
		require.Zero(t, look(31, fresh...))
	})
	t.Run("a late crash names pod, node and reason", func(t *testing.T) {
		look := begun(t, RecreationRules{})
		look(1, b, c, readyPod("new"))
		want := rollStep{awaited: "the new pod shop/new on node node-new to be Ready (container main is in CrashLoopBackOff)", failing: true}
		require.Equal(t, want, look(16, b, c, crashedPod("new")))
		require.True(t, look(1000, b, c, crashedPod("new")).timedOut)
	})
	t.Run("a crash loop that is slower than the steady time", func(t *testing.T) {
		look := begun(t, RecreationRules{})
		look(1, b, c, crashedPod("new"))
		for restarts := range int32(5) {
			start := 10 + 50*int64(restarts)
			look(start, b, c, restartedPod("new", restarts+1))
			require.Nil(t, look(start+39, b, c, restartedPod("new", restarts+1)).evict)
		}
		require.Equal(t, b, look(400, b, c, restartedPod("new", 5)).evict)
	})
	t.Run("a pod that is never made again", func(t *testing.T) {
		look := begun(t, RecreationRules{})
		for second := range int64(3) {
			require.Contains(t, look(100*second, b, c).awaited, "to create 1 missing pod")
		}
	})
	t.Run("another attempt takes no second pod", func(t *testing.T) {
		for _, pods := range [][]*corev1.Pod{{b, c}, {b, c, crashedPod("new")}} {
			look := newTestRoll(RecreationRules{Retried: true})
			look(0, pods...)
			require.Nil(t, look(100, pods...).evict)
		}
		require.True(t, newTestRoll(RecreationRules{})(0, b, c, crashedPod("new")).failing)
	})
	t.Run("a workload that was short need not end better", func(t *testing.T) {
		look, down := newTestRoll(RecreationRules{}), crashedPod("old-down")
		require.Equal(t, down, look(0, a, down, b).evict)
		require.Nil(t, look(1, a, b, startingPod("x")).evict)
		require.Equal(t, a, look(2, a, b, crashedPod("x")).evict)
		require.True(t, look(3, b, crashedPod("x"), crashedPod("y")).failing)
	})
	t.Run("one that heals is held to that", func(t *testing.T) {
		look := newTestRoll(RecreationRules{})
		look(0, a, b, crashedPod("old-down"))
		look(1, a, b, readyPod("x"))
		require.Equal(t, a, look(31, a, b, readyPod("x")).evict)
		require.True(t, look(32, b, readyPod("x"), crashedPod("y")).failing)
	})
	t.Run("a waived workload may fail", func(t *testing.T) {
		look := begun(t, RecreationRules{Excused: []string{"Deployment shop/web"}})
		require.Equal(t, b, look(1, b, c, crashedPod("new")).evict)
	})
}
