package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
