// Package nodes simulates a cluster's machines: their Node objects, their
// kubelets and the rolling replacement of a managed node group.
package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// HasBrokenImage reports whether pods with the given spec never become Ready, because an image cannot be pulled.
func HasBrokenImage(spec corev1.PodSpec) bool { return hasImage(spec, "broken") }

func hasImage(spec corev1.PodSpec, word string) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return strings.Contains(c.Image, word)
	})
}

// RunKubelets simulates the kubelet of every Node until ctx ends. podShutdown returns how long a pod takes to stop.
func RunKubelets(ctx context.Context, client kubernetes.Interface, fargate *Fargate, podShutdown func() time.Duration) {
	k := &kubelet{client: client, fargate: fargate, podShutdown: podShutdown, scripted: map[types.UID]*podState{}}
	// List again after any failure, such as a control plane restart. An informer would back off for seconds, and leave
	// pods waiting after each restart.
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = k.watchAndSync(ctx) }, 200*time.Millisecond)
}

type kubelet struct {
	client      kubernetes.Interface
	fargate     *Fargate
	podShutdown func() time.Duration
	addresses   uint16
	// scripted holds the pods that have had a script or are stopping. The status of any other pod is written once.
	scripted map[types.UID]*podState
}

// podState is what a kubelet tracks for a pod.
type podState struct {
	container
	kubeletVersion string
	stopping       bool
	// pod is as it was last seen, and due is when its script next changes it.
	pod *corev1.Pod
	due time.Time
}

func (k *kubelet) watchAndSync(ctx context.Context) error {
	pods := k.client.CoreV1().Pods("")
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	maps.DeleteFunc(k.scripted, func(uid types.UID, _ *podState) bool {
		return !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return pod.UID == uid })
	})
	failed := k.fargate.deleteUnusedNodes(ctx, list.Items)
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
	for err == nil {
		next, due := k.nextDue()
		select {
		case <-due:
			err = k.sync(ctx, next)
		case event, open := <-changes.ResultChan():
			if !open {
				return nil
			}
			if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Deleted {
				delete(k.scripted, pod.UID)
				err = k.fargate.deleteNode(ctx, pod)
			} else if ok {
				err = k.sync(ctx, pod)
			}
		}
	}
	return err
}

// nextDue returns the pod that a script changes next, and a channel that fires then. Both are nil if there is none.
func (k *kubelet) nextDue() (*corev1.Pod, <-chan time.Time) {
	var first *podState
	for _, run := range k.scripted {
		if !run.due.IsZero() && (first == nil || run.due.Before(first.due)) {
			first = run
		}
	}
	if first == nil {
		return nil, nil
	}
	return first.pod, time.After(time.Until(first.due))
}

func (k *kubelet) sync(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return k.fargate.schedule(ctx, pod)
	}
	if pod.DeletionTimestamp != nil {
		return k.stop(ctx, pod)
	}
	if isFinished(pod) {
		delete(k.scripted, pod.UID)
		return nil
	}
	run := k.scripted[pod.UID]
	if run == nil {
		if !hasScript(pod) && pod.Status.Phase == phaseOf(pod, false) && pod.Status.StartTime != nil {
			return nil
		}
		node, err := k.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return forceDeletePod(ctx, k.client, pod) // the pod garbage collector would take a minute
		} else if err != nil {
			return err
		}
		run = &podState{
			container: container{started: startTimeOf(pod)}, kubeletVersion: node.Status.NodeInfo.KubeletVersion,
		}
		if hasScript(pod) {
			k.scripted[pod.UID] = run
		}
	}
	return k.updateStatus(ctx, pod, run)
}

// stop removes a deleted pod once its containers have had their time to stop.
func (k *kubelet) stop(ctx context.Context, pod *corev1.Pod) error {
	run := k.scripted[pod.UID]
	if run == nil || !run.stopping {
		run = &podState{stopping: true}
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && pod.Status.Phase == corev1.PodRunning {
			run.due = time.Now().Add(min(k.podShutdown(), time.Duration(*grace)*time.Second))
		}
		k.scripted[pod.UID] = run
	}
	run.pod = pod
	if time.Now().Before(run.due) {
		return nil
	}
	run.due = time.Time{}
	return forceDeletePod(ctx, k.client, pod)
}

// startTimeOf returns when a pod's containers started, which is now if they do not run yet.
func startTimeOf(pod *corev1.Pod) time.Time {
	if all := pod.Status.ContainerStatuses; len(all) > 0 && all[0].State.Running != nil {
		return all[0].State.Running.StartedAt.Time
	}
	return time.Now()
}

// updateStatus writes a pod's status if it has changed.
func (k *kubelet) updateStatus(ctx context.Context, pod *corev1.Pod, run *podState) error {
	now, s := time.Now(), scriptOf(pod, run.kubeletVersion)
	run.pod, run.due = pod, run.advance(s, now)
	next := pod.DeepCopy()
	setStatus(next, phaseOf(pod, s.breaks || s.crashing), run.container, now)
	if status := &next.Status; status.PodIP == "" {
		// Endpoints need an address that is not loopback. This range is reserved and unrouted.
		k.addresses++
		status.PodIP = fmt.Sprintf("198.18.%d.%d", k.addresses>>8, k.addresses&0xff)
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	if equality.Semantic.DeepEqual(pod.Status, next.Status) {
		return nil
	}
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return ignoreStale(err)
}

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func forceDeletePod(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	// A delete is two writes. If the API server stops between them, a kubelet deletes again.
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 && len(pod.Finalizers) > 0 {
		return nil // only a finalizer keeps it
	}
	return ignoreStale(client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	}))
}

// ignoreStale returns nil for the errors caused by an object that has since changed or been deleted.
func ignoreStale(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
