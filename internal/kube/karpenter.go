package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServesGroup says whether the cluster has an API group. It asks about that one alone, so a dead APIService is no matter.
func (c *Client) ServesGroup(ctx context.Context, group string) (bool, error) {
	err := c.typed.Discovery().RESTClient().Get().AbsPath("/apis", group).MaxRetries(0).Do(ctx).Error()
	return err == nil, UnlessAbsent(err)
}

// PodsHolding names the pods that must leave a node before whatever drains it will terminate it.
func (c *Client) PodsHolding(ctx context.Context, node string) (names []string, err error) {
	onNode := metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}
	err = Each(ctx, c.typed.CoreV1().Pods("").List, onNode, func(pod *corev1.Pod) {
		if mustMove(pod) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	})
	return names, err
}
