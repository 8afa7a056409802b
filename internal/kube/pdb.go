package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/text"
)

// DescribeBlockingPDBs describes each PodDisruptionBudget that allows no eviction now, with its pods on some nodes.
func (c *Client) DescribeBlockingPDBs(ctx context.Context, onNode func(name string) bool) ([]string, error) {
	var exhausted []*policyv1.PodDisruptionBudget
	err := Each(ctx, c.typed.PolicyV1().PodDisruptionBudgets("").List, metav1.ListOptions{},
		func(budget *policyv1.PodDisruptionBudget) {
			if budget.Status.DisruptionsAllowed == 0 && budget.Spec.Selector != nil {
				exhausted = append(exhausted, budget)
			}
		})
	if err != nil {
		return nil, err
	}
	var blocking []string
	for _, budget := range exhausted {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			return nil, err
		}
		var pods []string
		err = Each(ctx, c.typed.CoreV1().Pods(budget.Namespace).List,
			metav1.ListOptions{LabelSelector: selector.String()}, func(pod *corev1.Pod) {
				if needsEviction(pod) && onNode(pod.Spec.NodeName) {
					pods = append(pods, pod.Name)
				}
			})
		if err != nil {
			return nil, err
		}
		if len(pods) > 0 {
			blocking = append(blocking,
				fmt.Sprintf("PodDisruptionBudget %s/%s holds pod %s", budget.Namespace, budget.Name,
					text.JoinFirst(pods, 5)))
		}
	}
	return blocking, nil
}

// describePodsOverPDB describes the pods whose PodDisruptionBudget does not allow terminating them all at once. The
// reason says why they cannot be evicted one by one.
func (c *Client) describePodsOverPDB(
	ctx context.Context, pods []*corev1.Pod, reason string,
) (blocked []string, err error) {
	byNamespace := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		budgets := c.typed.PolicyV1().PodDisruptionBudgets(namespace)
		err := Each(ctx, budgets.List, metav1.ListOptions{}, func(budget *policyv1.PodDisruptionBudget) {
			covered := podsCoveredBy(budget, byNamespace[namespace])
			if len(covered) <= int(budget.Status.DisruptionsAllowed) {
				return
			}
			result := evictionResult{reason: fmt.Sprintf(
				"%s, and disruption budget %s does not allow terminating %s at once",
				reason, budget.Name, text.Count(len(covered), "pod"))}
			for _, pod := range covered {
				blocked = append(blocked, result.describe(pod))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return blocked, nil
}

func podsCoveredBy(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod) []*corev1.Pod {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return nil // The API server also treats an invalid selector as matching nothing.
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !selector.Matches(labels.Set(pod.Labels))
	})
}
