package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// FargatePods lists the pods that Fargate runs, or is about to.
func (c *Client) FargatePods(ctx context.Context) (pods []*corev1.Pod, err error) {
	err = Each(ctx, c.typed.CoreV1().Pods("").List, metav1.ListOptions{LabelSelector: "eks.amazonaws.com/fargate-profile"}, func(pod *corev1.Pod) {
		pods = append(pods, pod)
	})
	return pods, err
}

// ComesBack is true of a pod that its controller would make again, with no work lost.
func ComesBack(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind != "Job" && mustMove(pod)
}

func podReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// Recreation takes Fargate pods off old nodes. A Fargate pod takes a minute or
// more to start, so each workload loses one pod at a time, budget or not.
type Recreation struct {
	client *Client
	// sizes is each workload's pods at the last pass. It covers the moment before a new one is made.
	sizes map[types.UID]int
}

// Recreate starts with nothing seen.
func (c *Client) Recreate() *Recreation { return &Recreation{client: c, sizes: map[types.UID]int{}} }

// Pass is a problem.NotYet until the only old nodes left are those of pods that would not come back.
func (r *Recreation) Pass(ctx context.Context, old []string) error {
	isOld := func(node string) bool { return slices.Contains(old, node) }
	pods, err := r.client.FargatePods(ctx)
	if err != nil {
		return err
	}
	var owners []types.UID
	byOwner := map[types.UID][]*corev1.Pod{}
	for _, pod := range pods {
		if ComesBack(pod) {
			owner := metav1.GetControllerOf(pod).UID
			if byOwner[owner] == nil {
				owners = append(owners, owner)
			}
			byOwner[owner] = append(byOwner[owner], pod)
		}
	}
	var awaited []string
	for _, owner := range owners {
		what, err := r.advance(ctx, owner, byOwner[owner], isOld)
		if err != nil {
			return err
		}
		if what != "" {
			awaited = append(awaited, what)
		}
	}
	for _, node := range old {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node }) {
			awaited = append(awaited, "node "+node+" to leave the cluster")
		}
	}
	if len(awaited) > 0 {
		return problem.Await("%s", text.Some(awaited, 5))
	}
	return nil
}

// advance evicts a workload's next pod if it is whole, and returns what it waits for.
func (r *Recreation) advance(ctx context.Context, owner types.UID, pods []*corev1.Pod, isOld func(string) bool) (string, error) {
	var next, unsettled *corev1.Pod
	for _, pod := range pods {
		old := isOld(pod.Spec.NodeName)
		if pod.DeletionTimestamp != nil && old || !old && !podReady(pod) {
			unsettled = pod
		}
		if old && (next == nil || !podReady(pod)) {
			next = pod
		}
	}
	missing := len(pods) < r.sizes[owner]
	r.sizes[owner] = len(pods)
	switch {
	case next == nil:
		return "", nil
	case unsettled != nil && unsettled.DeletionTimestamp != nil:
		return fmt.Sprintf("pod %s/%s to end", unsettled.Namespace, unsettled.Name), nil
	case unsettled != nil:
		return fmt.Sprintf("the new pod %s/%s to be Ready", unsettled.Namespace, unsettled.Name), nil
	case missing:
		return fmt.Sprintf("a new pod beside %s/%s", next.Namespace, next.Name), nil
	}
	answer, err := r.client.evict(ctx, next)
	return "the eviction of " + answer.describe(next), err
}
