package nodes

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

// drain drains nodes in parallel.
func (g Group) drain(ctx context.Context, names []string, options RollOptions) error {
	drains, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		drains.Go(func() error {
			err := g.drainNode(ctx, name, options.DrainTimeout)
			if _, stuck := errors.AsType[*EvictionError](err); stuck && options.Force {
				return nil
			}
			return err
		})
	}
	return drains.Wait()
}

// drainNode evicts pods until the node is empty. A pod that arrives after the cordon is evicted too, but does not
// count as progress, so one that keeps returning causes a timeout.
func (g Group) drainNode(ctx context.Context, name string, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	var original []types.UID
	backoff := wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Cap: 250 * time.Millisecond, Steps: math.MaxInt}
	return backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		pods, err := g.listPodsOn(ctx, name)
		if err != nil {
			return false, err
		}
		pods = slices.DeleteFunc(pods, staysOnNode)
		if len(pods) == 0 {
			return true, nil
		}
		if original == nil {
			for i := range pods {
				original = append(original, pods[i].UID)
			}
		}
		progress := false
		for i := range pods {
			// EKS retries any failed eviction until the timeout.
			if pod := &pods[i]; pod.DeletionTimestamp == nil && g.evictAndWait(ctx, pod) == nil {
				progress = progress || slices.Contains(original, pod.UID)
			}
		}
		if progress {
			// Only time without progress counts, or a slow machine would fail a healthy drain.
			deadline = time.Now().Add(timeout)
		} else if time.Now().After(deadline) {
			return false, &EvictionError{Node: name}
		}
		return false, nil
	})
}

// evictAndWait evicts a pod. If the pod tolerates the cordon, it also waits until its replacement is scheduled,
// because EKS polls too slowly to see the node empty in between.
func (g Group) evictAndWait(ctx context.Context, pod *corev1.Pod) error {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || !slices.ContainsFunc(pod.Spec.Tolerations, toleratesCordon) {
		return g.evict(ctx, pod)
	}
	countScheduled := func(ctx context.Context) (n int) {
		list, err := g.Client.CoreV1().Pods(pod.Namespace).
			List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		if err != nil {
			return 0
		}
		for i := range list.Items {
			other := &list.Items[i]
			if ref := metav1.GetControllerOf(other); ref != nil &&
				ref.UID == owner.UID && other.DeletionTimestamp == nil {
				n++
			}
		}
		return n
	}
	before := countScheduled(ctx)
	if err := g.evict(ctx, pod); err != nil {
		return err
	}
	// Ignore a timeout: a replacement that is never scheduled is not on this node.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 10*time.Second, false,
		func(ctx context.Context) (bool, error) {
			return countScheduled(ctx) >= before, nil
		})
	return nil
}

func toleratesCordon(t corev1.Toleration) bool {
	return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && t.Value == "" &&
		(t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
}

// DrainOnce cordons a node and tries once to evict each pod that is not protected. It reports whether the node was
// already empty.
func (g Group) DrainOnce(ctx context.Context, name string, protected func(*corev1.Pod) bool) (empty bool, err error) {
	if err := g.cordon(ctx, []string{name}, true); err != nil {
		return false, err
	}
	pods, err := g.listPodsOn(ctx, name)
	if err != nil {
		return false, err
	}
	pods = slices.DeleteFunc(pods, staysOnNode)
	for i := range pods {
		if pods[i].DeletionTimestamp == nil && !protected(&pods[i]) {
			_ = g.evict(ctx, &pods[i]) // a failed eviction is retried on the next call
		}
	}
	return len(pods) == 0, nil
}

func staysOnNode(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return isFinished(&pod) || owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func (g Group) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	// The typed client would obey Retry-After, and sleep for ten seconds.
	return g.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error()
}
