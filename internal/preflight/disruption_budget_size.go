package preflight

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/kube"
)

// An operator that rolls its pods deletes one before it creates the next, so its pods are recounted for a while.
const (
	recountFor   = 3 * time.Second
	recountEvery = 300 * time.Millisecond
)

// sizeBudgets sets each budget's size to the number of pods that it covers when no rollout or scale-up is under way.
func (s *clusterState) sizeBudgets(ctx context.Context, budgets []*budget, pods []pod) error {
	controllers, err := s.controllers()
	if err != nil {
		return err
	}
	var toRecount []*budget
	for _, b := range budgets {
		size, exact := b.sizeByOwners(pods, controllers)
		b.size = size
		if !exact {
			toRecount = append(toRecount, b)
		}
	}
	if len(toRecount) == 0 {
		return nil
	}
	deadline := time.Now().Add(recountFor)
	return wait.PollUntilContextCancel(ctx, recountEvery, false, func(ctx context.Context) (bool, error) {
		for _, b := range toRecount {
			count, err := s.countCoveredPods(ctx, b)
			if err != nil {
				return false, err
			}
			b.size = max(b.size, count)
		}
		toRecount = slices.DeleteFunc(toRecount, func(b *budget) bool { return b.minReady(b.size) < b.size })
		return len(toRecount) == 0 || time.Now().After(deadline), nil
	})
}

// countCoveredPods lists a budget's pods again, and counts those that are not terminating.
func (s *clusterState) countCoveredPods(ctx context.Context, b *budget) (int, error) {
	client, err := s.kube()
	if err != nil {
		return 0, err
	}
	count := 0
	options := metav1.ListOptions{LabelSelector: b.selector.String(), FieldSelector: unfinishedPods}
	err = kube.Each(ctx, client.Typed().CoreV1().Pods(b.namespace).List, options, func(p *corev1.Pod) {
		if p.DeletionTimestamp == nil {
			count++
		}
	})
	return count, err
}

// sizeByOwners adds up the desired replicas of the owners of a budget's pods. exact is false if one of them is not a
// Deployment or StatefulSet, or has pods outside the budget, as when the budget selects by role.
func (b budget) sizeByOwners(pods []pod, controllers map[workload]controllerSummary) (size int, exact bool) {
	covered := map[workload]int{}
	hasUncoveredPods := map[workload]bool{}
	for _, p := range pods {
		switch {
		case p.namespace != b.namespace || p.terminating:
		case b.selector.Matches(p.labels):
			covered[p.owner]++
		default:
			hasUncoveredPods[p.owner] = true
		}
	}
	exact = true
	for owner, count := range covered {
		controller, known := controllers[owner]
		if known && !hasUncoveredPods[owner] {
			count = max(count, controller.replicas)
		} else if owner != (workload{}) {
			exact = false
		}
		size += count
	}
	return size, exact
}
