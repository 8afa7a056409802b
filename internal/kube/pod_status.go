package kube

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/text"
)

// maxStatusMessage limits how much of a scheduler's, kubelet's or controller's message is quoted.
const maxStatusMessage = 200

// podFailure says why a pod cannot run. It is empty for a pod that runs, or that may just be starting.
func podFailure(pod *corev1.Pod) string {
	if failure := SchedulingFailure(pod); failure != "" {
		return failure
	}
	for _, status := range containerStatuses(pod) {
		if failure := ContainerFailure(status); failure != "" {
			return failure
		}
	}
	return ""
}

// SchedulingFailure says why the scheduler has not placed a pod. It is empty if it has, or has not tried yet.
func SchedulingFailure(pod *corev1.Pod) string {
	scheduled := podCondition(pod, corev1.PodScheduled)
	if scheduled.Status != corev1.ConditionFalse {
		return ""
	}
	return withMessage(cmp.Or(scheduled.Reason, corev1.PodReasonUnschedulable), scheduled.Message)
}

// ContainerFailure says why a container is down. It is empty for one that is running, starting or has succeeded.
func ContainerFailure(status corev1.ContainerStatus) string {
	waiting, terminated := status.State.Waiting, status.State.Terminated
	switch {
	case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		return "container " + status.Name + " is in " + withMessage(waiting.Reason+LastExit(status), waiting.Message)
	case terminated != nil && terminated.ExitCode != 0:
		return fmt.Sprintf("container %s ended with %s (exit code %d)", status.Name, terminated.Reason,
			terminated.ExitCode)
	}
	return ""
}

// LastExit describes how a container's previous run ended, as a clause to append: ", after Error (exit code 1)".
// It is empty if there was no previous run.
func LastExit(status corev1.ContainerStatus) string {
	last := status.LastTerminationState.Terminated
	if last == nil {
		return ""
	}
	return fmt.Sprintf(", after %s (exit code %d)", cmp.Or(last.Reason, "it ended"), last.ExitCode)
}

func withMessage(reason, message string) string {
	if message == "" {
		return reason
	}
	return reason + ": " + quoteStatus(message)
}

// quoteStatus makes a message from the cluster fit on one short line.
func quoteStatus(message string) string {
	return text.Truncate(text.OneLine(message), maxStatusMessage)
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// podCondition returns a pod's condition of a type, or the zero value if it has none.
func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func isPodReady(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
