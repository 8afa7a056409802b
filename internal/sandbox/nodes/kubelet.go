// Package nodes simulates a cluster's machines: their Node objects, their
// kubelets and the rolling replacement of a managed node group.
package nodes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// breaksOn annotates a pod with the minor of the kubelets on which it crashes.
const breaksOn = "sandbox.eksflow.io/breaks-on"

// Broken says whether pods with that spec never become Ready.
func Broken(spec corev1.PodSpec) bool { return hasImage(spec, "broken") }

func hasImage(spec corev1.PodSpec, word string) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return strings.Contains(c.Image, word)
	})
}

// RunKubelets stands in for the kubelet of every Node until ctx ends.
func RunKubelets(ctx context.Context, client kubernetes.Interface, fargate *Fargate) {
	k := &kubelet{client: client, fargate: fargate}
	// Any failure, such as an upgrade, is repaired by listing again. An informer
	// would back off for seconds, and leave pods waiting after each restart.
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = k.follow(ctx) }, 200*time.Millisecond)
}

type kubelet struct {
	client    kubernetes.Interface
	fargate   *Fargate
	addresses uint16
}

func (k *kubelet) follow(ctx context.Context) error {
	pods := k.client.CoreV1().Pods("")
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	failed := k.fargate.releaseUnused(ctx, list.Items)
	for i := range list.Items {
		if err := k.sync(ctx, &list.Items[i]); err != nil {
			failed = err
		}
	}
	if failed != nil {
		return failed
	}
	changes, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Deleted {
			err = k.fargate.release(ctx, pod)
		} else if ok {
			err = k.sync(ctx, pod)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (k *kubelet) sync(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return k.fargate.schedule(ctx, pod)
	}
	if pod.DeletionTimestamp != nil {
		return removePod(ctx, k.client, pod)
	}
	// A crash changes only the phase of a pod that finishes.
	if phase, _ := outcome(pod, false); finished(pod) || pod.Status.Phase == phase && pod.Status.StartTime != nil {
		return nil
	}
	node, err := k.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return removePod(ctx, k.client, pod) // the pod garbage collector would take a minute
	} else if err != nil {
		return err
	}
	minor := pod.Annotations[breaksOn]
	phase, ready := outcome(pod, minor != "" && strings.HasPrefix(node.Status.NodeInfo.KubeletVersion, "v"+minor+"."))
	k.setStatus(pod, phase, ready)
	_, err = k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return ignoreOutdated(err)
}

func outcome(pod *corev1.Pod, crashes bool) (phase corev1.PodPhase, ready bool) {
	switch {
	case Broken(pod.Spec):
		return corev1.PodPending, false
	case pod.Spec.RestartPolicy == corev1.RestartPolicyAlways:
		return corev1.PodRunning, !crashes
	case crashes || hasImage(pod.Spec, "failing"):
		return corev1.PodFailed, false
	}
	return corev1.PodSucceeded, false
}

func (k *kubelet) setStatus(pod *corev1.Pod, phase corev1.PodPhase, ready bool) {
	now, status := metav1.Now(), &pod.Status
	status.Phase, status.StartTime = phase, &now
	if status.PodIP == "" {
		// Endpoints need an address that is not loopback. This range is reserved and unrouted.
		k.addresses++
		status.PodIP = fmt.Sprintf("198.18.%d.%d", k.addresses>>8, k.addresses&0xff)
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	readiness := corev1.ConditionFalse
	if ready {
		readiness = corev1.ConditionTrue
	}
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.ContainersReady, Status: readiness, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: readiness, LastTransitionTime: now},
	}
	var state corev1.ContainerState
	switch {
	case ready:
		state.Running = &corev1.ContainerStateRunning{StartedAt: now}
	case phase == corev1.PodRunning:
		state.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "Back-off restarting failed container"}
	case phase == corev1.PodFailed:
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, StartedAt: now, FinishedAt: now}
	case phase == corev1.PodSucceeded:
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}
	default:
		state.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image"}
	}
	status.ContainerStatuses = nil
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses,
			corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: ready, Started: &ready, State: state})
	}
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func removePod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return nil // only a finalizer keeps it
	}
	return ignoreOutdated(client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	}))
}

// ignoreOutdated drops the errors of acting on an object that has since changed or gone.
func ignoreOutdated(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
