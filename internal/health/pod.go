package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	maxReason = 200
	// crashLoopResetAfter is how long a container must run before the kubelet forgets its crashes.
	crashLoopResetAfter = 10 * time.Minute
)

// pod is a summary of a Pod.
type pod struct {
	uid        types.UID
	name, node string
	// owner is its controller, or the pod itself if it has none.
	owner                api.ObjectRef
	ready, unschedulable bool
	// expendable is set if it has a negative priority, like an autoscaler's placeholder, and so is meant to stay
	// Pending at times.
	expendable bool
	// pinned is set if it was created for one particular node, as a DaemonSet's pods are.
	pinned bool
	// tied is set if it may have to share a node with its siblings.
	tied bool
	// crashed is set while a container is down, and lostReadiness while a pod that was Ready is not.
	crashed, lostReadiness bool
	reason                 string
	restarts               int32
	// crashLoopUntil is when a container that keeps crashing will have run clearly longer than last time.
	crashLoopUntil time.Time
	// failedSinceSnapshot is set if it crashed or lost readiness since the last snapshot, however briefly.
	failedSinceSnapshot bool
}

// isLongRunning reports whether a pod is meant to keep running, unlike a Job's or a workflow step's.
func isLongRunning(p *corev1.Pod) bool {
	_, static := p.Annotations[corev1.MirrorPodAnnotationKey]
	return !static && p.DeletionTimestamp == nil && p.Spec.RestartPolicy == corev1.RestartPolicyAlways &&
		p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
}

// podOf summarizes a Pod. before is its previous summary, or nil.
func podOf(p *corev1.Pod, before *pod) *pod {
	pinnedTo := pinnedNode(p)
	summary := &pod{
		uid: p.UID, name: p.Name, node: cmp.Or(p.Spec.NodeName, pinnedTo),
		expendable: ptr.Deref(p.Spec.Priority, 0) < 0, pinned: pinnedTo != "",
	}
	summary.owner = cmp.Or(refOf(p.Namespace, metav1.GetControllerOfNoCopy(p)),
		api.ObjectRef{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name})
	summary.tied = mayShareNode(p, summary.owner)
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		summary.readContainer(c)
	}
	for _, c := range p.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady:
			summary.ready = c.Status == corev1.ConditionTrue
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse:
			summary.unschedulable = true
			summary.reason = kube.SchedulingFailure(p)
		}
	}
	if before != nil {
		summary.lostReadiness = !summary.ready && (before.ready || before.lostReadiness)
		summary.failedSinceSnapshot = before.failedSinceSnapshot || summary.restarts > before.restarts ||
			summary.lostReadiness
	}
	switch {
	case summary.reason != "", summary.ready:
	case p.Status.Phase == corev1.PodRunning:
		summary.reason = "running, but not Ready"
	default:
		summary.reason = "starting"
	}
	return summary
}

// mayShareNode reports whether a pod has a required pod affinity, or a claim that its siblings mount too.
func mayShareNode(p *corev1.Pod, owner api.ObjectRef) bool {
	affinity := ptr.Deref(ptr.Deref(p.Spec.Affinity, corev1.Affinity{}).PodAffinity, corev1.PodAffinity{})
	hasClaim := slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil
	})
	return len(affinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 || hasClaim && owner.Kind == "ReplicaSet"
}

// pinnedNode returns the single node that a pod's affinity names, as a DaemonSet's pods do, or "".
func pinnedNode(p *corev1.Pod) string {
	affinity := ptr.Deref(ptr.Deref(p.Spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	for _, term := range ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution,
		corev1.NodeSelector{}).NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func (p *pod) readContainer(c corev1.ContainerStatus) {
	p.restarts += c.RestartCount
	last := c.LastTerminationState.Terminated
	switch state := c.State; {
	case kube.ContainerFailure(c) != "":
		p.crashed = true
		p.reason = kube.ContainerFailure(c)
	case state.Running != nil && last != nil && !p.crashed:
		p.reason = fmt.Sprintf("container %s has restarted %s%s", c.Name, text.Count(int(c.RestartCount), "time"),
			kube.LastExit(c))
		ran := last.FinishedAt.Sub(last.StartedAt.Time)
		if until := state.Running.StartedAt.Add(ran * 3 / 2); c.RestartCount > 1 &&
			ran < crashLoopResetAfter && until.After(p.crashLoopUntil) {
			p.crashLoopUntil = until
		}
	}
}

func withMessage(reason, message string) string {
	if message == "" {
		return reason
	}
	return reason + ": " + text.Truncate(text.OneLine(message), maxReason)
}

func refOf(namespace string, owner *metav1.OwnerReference) api.ObjectRef {
	if owner == nil {
		return api.ObjectRef{}
	}
	return api.ObjectRef{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name}
}

// podStatus is how a pod counts towards its workload's health.
type podStatus int

const (
	ready podStatus = iota
	// starting pods may yet become Ready by themselves.
	starting
	failing
)

// statusAt returns the pod's status. A pod is not failing just because its node is down, as after a spot interruption.
func (p *pod) statusAt(now time.Time, nodeUp bool) podStatus {
	switch {
	case p.crashed && !p.ready, now.Before(p.crashLoopUntil), p.failedSinceSnapshot && nodeUp,
		p.lostReadiness && nodeUp:
		return failing
	case p.ready && nodeUp, p.expendable && p.unschedulable:
		return ready
	}
	return starting
}
