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

// HeldPods names each budget that allows no eviction just now, with its pods on some nodes.
func (c *Client) HeldPods(ctx context.Context, onNode func(name string) bool) ([]string, error) {
	var shut []*policyv1.PodDisruptionBudget
	err := Each(ctx, c.typed.PolicyV1().PodDisruptionBudgets("").List, metav1.ListOptions{}, func(budget *policyv1.PodDisruptionBudget) {
		if budget.Status.DisruptionsAllowed == 0 && budget.Spec.Selector != nil {
			shut = append(shut, budget)
		}
	})
	if err != nil {
		return nil, err
	}
	var held []string
	for _, budget := range shut {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			return nil, err
		}
		var pods []string
		err = Each(ctx, c.typed.CoreV1().Pods(budget.Namespace).List, metav1.ListOptions{LabelSelector: selector.String()}, func(pod *corev1.Pod) {
			if mustMove(pod) && onNode(pod.Spec.NodeName) {
				pods = append(pods, pod.Name)
			}
		})
		if err != nil {
			return nil, err
		}
		if len(pods) > 0 {
			held = append(held, fmt.Sprintf("PodDisruptionBudget %s/%s holds pod %s", budget.Namespace, budget.Name, text.Some(pods, 5)))
		}
	}
	return held, nil
}

// overBudget describes those pods that a budget would not let end together. why says what keeps them from being moved.
func (c *Client) overBudget(ctx context.Context, pods []*corev1.Pod, why string) (held []string, err error) {
	byNamespace := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		budgets := c.typed.PolicyV1().PodDisruptionBudgets(namespace)
		err := Each(ctx, budgets.List, metav1.ListOptions{}, func(budget *policyv1.PodDisruptionBudget) {
			covered := coveredBy(budget, byNamespace[namespace])
			if len(covered) <= int(budget.Status.DisruptionsAllowed) {
				return
			}
			answer := evictionAnswer{reason: fmt.Sprintf("%s, and disruption budget %s does not let %s end at once",
				why, budget.Name, text.Count(len(covered), "pod"))}
			for _, pod := range covered {
				held = append(held, answer.describe(pod))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return held, nil
}

func coveredBy(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod) []*corev1.Pod {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return nil // The API server also takes an invalid selector to match nothing.
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
}
