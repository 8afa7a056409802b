package preflight

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/kube"
)

// An operator that rolls its pods deletes one and then makes the next, so a count is repeated for this long.
const (
	recountFor   = 3 * time.Second
	recountEvery = 300 * time.Millisecond
)

// readReplicas returns how many pods each Deployment and StatefulSet wants.
func (s *survey) readReplicas(ctx context.Context) (map[workload]int, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	replicas, apps := map[workload]int{}, client.Typed().AppsV1()
	err = kube.Each(ctx, apps.Deployments("").List, metav1.ListOptions{}, func(d *appsv1.Deployment) {
		replicas[workload{"Deployment", d.Namespace, d.Name}] = int(ptr.Deref(d.Spec.Replicas, 1))
	})
	if err != nil {
		return nil, err
	}
	err = kube.Each(ctx, apps.StatefulSets("").List, metav1.ListOptions{}, func(set *appsv1.StatefulSet) {
		replicas[workload{"StatefulSet", set.Namespace, set.Name}] = int(ptr.Deref(set.Spec.Replicas, 1))
	})
	return replicas, err
}

// sizeBudgets finds out how many pods some budgets cover when no deploy or scale-up is under way.
func (s *survey) sizeBudgets(ctx context.Context, budgets []*budget, pods []pod) error {
	replicas, err := s.readReplicas(ctx)
	if err != nil {
		return err
	}
	unsure := slices.DeleteFunc(slices.Clone(budgets), func(b *budget) bool { return b.sizeByOwners(pods, replicas) })
	if len(unsure) == 0 {
		return nil
	}
	client, err := s.kube()
	if err != nil {
		return err
	}
	until := time.Now().Add(recountFor)
	return wait.PollUntilContextCancel(ctx, recountEvery, false, func(ctx context.Context) (bool, error) {
		for _, b := range unsure {
			count, covered := 0, metav1.ListOptions{LabelSelector: b.selector.String(), FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
			err := kube.Each(ctx, client.Typed().CoreV1().Pods(b.namespace).List, covered, func(p *corev1.Pod) {
				if p.DeletionTimestamp == nil {
					count++
				}
			})
			if err != nil {
				return false, err
			}
			b.size = max(b.size, count)
		}
		unsure = slices.DeleteFunc(unsure, func(b *budget) bool { return b.needs(b.size) < b.size })
		return len(unsure) == 0 || time.Now().After(until), nil
	})
}

// sizeByOwners adds up what the owners of a budget's pods want. It is false if that is not known of them all.
func (b *budget) sizeByOwners(pods []pod, replicas map[workload]int) bool {
	// whole is false of an owner that has pods outside the budget, as where a budget selects by role.
	covered, whole := map[workload]int{}, map[workload]bool{}
	for _, p := range pods {
		if p.namespace != b.namespace || p.terminating {
			continue
		}
		if _, seen := whole[p.owner]; !seen {
			whole[p.owner] = true
		}
		if b.selector.Matches(p.labels) {
			covered[p.owner]++
		} else {
			whole[p.owner] = false
		}
	}
	known := true
	for owner, count := range covered {
		wanted, scaled := replicas[owner]
		if scaled && whole[owner] {
			count = max(count, wanted)
		} else if owner != (workload{}) {
			known = false
		}
		b.size += count
	}
	return known
}
