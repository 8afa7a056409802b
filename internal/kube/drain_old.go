package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Drain cordons some nodes, and makes one pass at the first that has pods.
func (c *Client) Drain(ctx context.Context, match labels.Set, force bool) error {
	var nodes []*corev1.Node
	if err := c.EachNode(ctx, match, func(node *corev1.Node) { nodes = append(nodes, node) }); err != nil {
		return err
	}
	return c.drain(ctx, nodes, force)
}

// DrainNode is Drain for one node.
func (c *Client) DrainNode(ctx context.Context, name string, force bool) error {
	node, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return UnlessAbsent(err)
	}
	return c.drain(ctx, []*corev1.Node{node}, force)
}

func (c *Client) drain(ctx context.Context, nodes []*corev1.Node, force bool) error {
	for _, node := range nodes {
		if !node.Spec.Unschedulable {
			if err := c.patchNode(ctx, node.Name, `{"metadata":{"annotations":{"`+cordonMark+`":"true"}},"spec":{"unschedulable":true}}`); err != nil {
				return err
			}
		}
	}
	for _, node := range nodes {
		if err := c.NewDrain(force).Pass(ctx, node.Name); err != nil {
			return err
		}
	}
	return nil
}
