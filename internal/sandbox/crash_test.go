package sandbox_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/sandbox/nodes"
)

func TestPodsCrashAndRecoverAsAKubeletReportsIt(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	pods := adminKubeClient(t, sharedCluster).CoreV1().Pods("default")
	start := func(name string, annotations map[string]string) {
		must(pods.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{}))(t)
		t.Cleanup(func() { require.NoError(t, pods.Delete(context.Background(), name, metav1.DeleteOptions{})) })
	}
	waitForPod := func(name string, ready bool, restarts int32) (corev1.ContainerStatus, corev1.PodCondition) {
		var status corev1.PodStatus
		waitFor(t, fmt.Sprintf("%s to have ready=%t and %d restarts", name, ready, restarts), func() bool {
			status = must(pods.Get(ctx, name, metav1.GetOptions{}))(t).Status
			all := status.ContainerStatuses
			return len(all) == 1 && all[0].Ready == ready && all[0].RestartCount == restarts
		})
		at := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
		return status.ContainerStatuses[0], status.Conditions[at]
	}
	annotate := func(name, value string) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, nodes.Crashing, value)
		must(pods.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}))(t)
	}
	start("elsewhere", map[string]string{nodes.BreaksOn: "1.34", nodes.BreaksAfter: "1s"})
	start("late", map[string]string{nodes.BreaksOn: "1.33", nodes.BreaksAfter: "1s"})
	start("plain", nil)

	container, ready := waitForPod("late", false, 1)
	exit := container.LastTerminationState.Terminated
	require.Equal(t, "CrashLoopBackOff", container.State.Waiting.Reason)
	require.EqualValues(t, 1, exit.ExitCode)
	require.GreaterOrEqual(t, exit.FinishedAt.Sub(exit.StartedAt.Time), time.Second)
	require.Equal(t, corev1.ConditionFalse, ready.Status)
	require.False(t, ready.LastTransitionTime.Before(&exit.FinishedAt))
	waitForPod("elsewhere", true, 0)

	first, _ := waitForPod("plain", true, 0)
	annotate("plain", `"true"`)
	container, _ = waitForPod("plain", false, 1)
	require.Equal(t, first.State.Running.StartedAt, container.LastTerminationState.Terminated.StartedAt)
	annotate("plain", "null")
	container, ready = waitForPod("plain", true, 2)
	require.Equal(t, corev1.ConditionTrue, ready.Status)
	require.NotNil(t, container.LastTerminationState.Terminated)
}
