package nodes

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// phaseOf returns the phase of a pod that is bound to a node. A crash changes the phase only if the pod is not
// restarted.
func phaseOf(pod *corev1.Pod, crashes bool) corev1.PodPhase {
	switch {
	case HasBrokenImage(pod.Spec):
		return corev1.PodPending
	case pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		return corev1.PodRunning
	case crashes || hasImage(pod.Spec, "failing"):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

// setStatus writes a phase and the state of the containers into a pod's status.
func setStatus(pod *corev1.Pod, phase corev1.PodPhase, c container, now time.Time) {
	status := &pod.Status
	status.Phase = phase
	if status.StartTime == nil {
		status.StartTime = new(toAPITime(now))
	}
	running := phase == corev1.PodRunning && c.crashed.IsZero()
	ready := running && c.ready
	reason := "ContainersNotReady"
	switch {
	case ready:
		reason = ""
	case phase == corev1.PodSucceeded:
		reason = "PodCompleted"
	case phase == corev1.PodFailed:
		reason = "PodFailed"
	}
	setCondition(status, corev1.PodScheduled, "", now)
	setCondition(status, corev1.PodInitialized, "", now)
	setCondition(status, corev1.ContainersReady, reason, now)
	setCondition(status, corev1.PodReady, reason, now)

	status.ContainerStatuses = nil
	for _, spec := range pod.Spec.Containers {
		each := corev1.ContainerStatus{
			Name: spec.Name, Image: spec.Image, Ready: ready, Started: &running, State: stateOf(phase, c),
		}
		if phase == corev1.PodRunning {
			each.RestartCount = c.restarts
			each.LastTerminationState.Terminated = c.lastExit
		}
		status.ContainerStatuses = append(status.ContainerStatuses, each)
	}
}

// setCondition sets a condition to true, or to false if there is a reason. The transition time changes only with the
// status.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, reason string, now time.Time) {
	next := corev1.PodCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: toAPITime(now),
	}
	if reason != "" {
		next.Status = corev1.ConditionFalse
	}
	at := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if at < 0 {
		status.Conditions = append(status.Conditions, next)
	} else if status.Conditions[at].Status != next.Status {
		status.Conditions[at] = next
	}
}

func stateOf(phase corev1.PodPhase, c container) (state corev1.ContainerState) {
	started := toAPITime(c.started)
	switch {
	case phase == corev1.PodPending:
		state.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image"}
	case phase == corev1.PodFailed:
		state.Terminated = &corev1.ContainerStateTerminated{
			Reason: "Error", ExitCode: 1, StartedAt: started, FinishedAt: started,
		}
	case phase == corev1.PodSucceeded:
		state.Terminated = &corev1.ContainerStateTerminated{
			Reason: "Completed", StartedAt: started, FinishedAt: started,
		}
	case c.crashed.IsZero():
		state.Running = &corev1.ContainerStateRunning{StartedAt: started}
	default:
		state.Waiting = &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: "Back-off restarting failed container",
		}
	}
	return state
}
