package kube

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

func TestOnlyKnownControllersPodsAreSafelyRecreated(t *testing.T) {
	t.Parallel()
	for owner, want := range map[[2]string]bool{
		{"apps/v1", "ReplicaSet"}: true, {"apps/v1", "StatefulSet"}: true, {"v1", "ReplicationController"}: true,
		{"batch/v1", "Job"}: false, {"argoproj.io/v1alpha1", "Workflow"}: false, {"v1", "Pod"}: false,
		{"sparkoperator.k8s.io/v1beta2", "SparkApplication"}: false, {"example.com/v1", "StatefulSet"}: false,
	} {
		pod := &corev1.Pod{}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: owner[0], Kind: owner[1], Controller: new(true)}}
		require.Equal(t, want, IsSafelyRecreated(pod), owner)
	}
	require.False(t, IsSafelyRecreated(&corev1.Pod{}))
}

func readyPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: "node-" + name},
		Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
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
	status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
		StartedAt: metav1.Unix(0, 0), FinishedAt: metav1.Unix(40, 0),
	}
	return pod
}

// newTestRoll returns a function that gives the roll of a three-replica workload its pods at some second. A pod is old
// if its name starts with "old".
func newTestRoll(rules FargateRollOptions) func(second int64, pods ...*corev1.Pod) rollStep {
	rules.Steady, rules.Timeout = 30*time.Second, 15*time.Minute
	w := newWorkloadRoll("Deployment shop/web", "shop", rules)
	return func(second int64, pods ...*corev1.Pod) rollStep {
		return w.nextStep(pods, 3, func(pod *corev1.Pod) bool {
			return strings.HasPrefix(pod.Name, "old")
		}, time.Unix(second, 0))
	}
}

func TestNextFargatePodIsEvictedOnlyWhenItsWorkloadIsHealthy(t *testing.T) {
	t.Parallel()
	a := readyPod("old-a")
	b := readyPod("old-b")
	c := readyPod("old-c")
	begun := func(t *testing.T, rules FargateRollOptions) func(int64, ...*corev1.Pod) rollStep {
		t.Helper()
		pass := newTestRoll(rules)
		require.Equal(t, []*corev1.Pod{a}, pass(0, a, b, c).evict)
		return pass
	}
	t.Run("a new pod must stay Ready", func(t *testing.T) {
		pass := begun(t, FargateRollOptions{})
		require.Contains(t, pass(1, b, c, startingPod("new")).awaited, "to be Ready")
		require.Contains(t, pass(60, b, c, readyPod("new")).awaited, "to stay Ready for 30s")
		require.Nil(t, pass(89, b, c, readyPod("new")).evict)
		require.Equal(t, []*corev1.Pod{b}, pass(90, b, c, readyPod("new")).evict)
	})
	t.Run("so must the last", func(t *testing.T) {
		pass := begun(t, FargateRollOptions{})
		fresh := []*corev1.Pod{readyPod("x"), readyPod("y"), readyPod("z")}
		require.NotZero(t, pass(1, fresh...))
		require.Zero(t, pass(31, fresh...))
	})
	t.Run("a late crash names pod, node and reason", func(t *testing.T) {
		pass := begun(t, FargateRollOptions{})
		pass(1, b, c, readyPod("new"))
		want := rollStep{
			awaited: "the new pod shop/new on node node-new to be Ready (container main is in CrashLoopBackOff)",
			failing: true,
		}
		require.Equal(t, want, pass(16, b, c, crashedPod("new")))
		require.True(t, pass(1000, b, c, crashedPod("new")).timedOut)
	})
	t.Run("a crash loop that is slower than the steady time", func(t *testing.T) {
		pass := begun(t, FargateRollOptions{})
		pass(1, b, c, crashedPod("new"))
		for restarts := range int32(5) {
			start := 10 + 50*int64(restarts)
			pass(start, b, c, restartedPod("new", restarts+1))
			require.Nil(t, pass(start+39, b, c, restartedPod("new", restarts+1)).evict)
		}
		require.Equal(t, []*corev1.Pod{b}, pass(400, b, c, restartedPod("new", 5)).evict)
	})
	t.Run("a pod that is never recreated", func(t *testing.T) {
		pass := begun(t, FargateRollOptions{})
		for second := range int64(3) {
			require.Contains(t, pass(100*second, b, c).awaited, "to create 1 missing pod")
		}
	})
	t.Run("a retry evicts no second pod", func(t *testing.T) {
		for _, pods := range [][]*corev1.Pod{{b, c}, {b, c, crashedPod("new")}} {
			pass := newTestRoll(FargateRollOptions{IsRetry: true})
			pass(0, pods...)
			require.Nil(t, pass(100, pods...).evict)
		}
		require.True(t, newTestRoll(FargateRollOptions{})(0, b, c, crashedPod("new")).failing)
	})
	t.Run("a workload that lacked pods need not end healthier", func(t *testing.T) {
		pass, down := newTestRoll(FargateRollOptions{}), crashedPod("old-down")
		require.Equal(t, []*corev1.Pod{down}, pass(0, a, down, b).evict)
		require.Nil(t, pass(1, a, b, startingPod("x")).evict)
		require.Equal(t, []*corev1.Pod{a}, pass(2, a, b, crashedPod("x")).evict)
		require.True(t, pass(3, b, crashedPod("x"), crashedPod("y")).failing)
	})
	t.Run("one that recovers must not get worse", func(t *testing.T) {
		pass := newTestRoll(FargateRollOptions{})
		pass(0, a, b, crashedPod("old-down"))
		pass(1, a, b, readyPod("x"))
		require.Equal(t, []*corev1.Pod{a}, pass(31, a, b, readyPod("x")).evict)
		require.True(t, pass(32, b, readyPod("x"), crashedPod("y")).failing)
	})
	t.Run("a waived workload may fail", func(t *testing.T) {
		pass := begun(t, FargateRollOptions{Waived: []string{"Deployment shop/web"}})
		require.Equal(t, []*corev1.Pod{b}, pass(1, b, c, crashedPod("new")).evict)
	})
}

func addFargatePod(cluster *kubetest.Server, name, controllerKind, profile string) {
	cluster.Add(podOnNode(name, controllerKind, ""))
	cluster.Patch("Pod shop/"+name,
		fmt.Sprintf(`{metadata: {labels: {%s: %s}}, spec: {nodeName: fargate-%s}}`, FargateProfileLabel, profile, name))
}

func TestFargatePodsLeaveOldNodesOneAtATimeAndNoneAfterAFailure(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, `{kind: ReplicaSet, metadata: {namespace: shop, name: web}, spec: {replicas: 2}}`)
	addFargatePod(cluster, "a", "ReplicaSet", "apps")
	addFargatePod(cluster, "b", "ReplicaSet", "apps")
	addFargatePod(cluster, "task", "Job", "apps")
	roll := connect(t, cluster, allowEvictions).NewFargateRoll(FargateRollOptions{Timeout: time.Hour})
	pass := func() error {
		return roll.EvictFromNodes(t.Context(), []string{"fargate-a", "fargate-b", "fargate-task"})
	}

	requireWaiting(t, pass(), "the eviction of pod shop/a")
	requireWaiting(t, pass(), "to create 1 missing pod")
	addFargatePod(cluster, "c", "ReplicaSet", "apps")
	cluster.Patch("Pod shop/c",
		`status: {conditions: [], containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}}]}`)
	requireWaiting(t, pass(), "CrashLoopBackOff")
	require.Equal(t, []string{"evict Pod shop/a"}, cluster.Writes())

	addFargatePod(cluster, "c", "ReplicaSet", "apps")
	requireWaiting(t, pass(), "the eviction of pod shop/b")
	addFargatePod(cluster, "d", "ReplicaSet", "apps")
	require.NoError(t, roll.EvictFromNodes(t.Context(), []string{"fargate-task"}))
	require.Equal(t, []string{"evict Pod shop/a", "evict Pod shop/b"}, cluster.Writes())
}

func TestPodsThatCannotLeaveAProfileAreHeldByTheirPDBUnlessWaived(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, webPDB,
		`{kind: ReplicaSet, metadata: {namespace: shop, name: web}, spec: {replicas: 1}}`)
	addFargatePod(cluster, "a", "ReplicaSet", "old")
	roll := connect(t, cluster, allowEvictions).NewFargateRoll(FargateRollOptions{Timeout: time.Hour})

	requireWaiting(t, roll.EvictFromProfile(t.Context(), "old", nil), "the eviction of pod shop/a")
	addFargatePod(cluster, "b", "ReplicaSet", "old")
	requireWaiting(t, roll.EvictFromProfile(t.Context(), "old", nil), "eviction cannot move it off the profile")
	require.NoError(t, roll.EvictFromProfile(t.Context(), "old", []string{"ReplicaSet shop/web"}))
	require.Equal(t, []string{"evict Pod shop/a"}, cluster.Writes())
}
