package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// cordonMark tells eksflow's cordons from those that a person made.
const cordonMark = "eksflow.io/cordoned"

// Uncordon undoes Drain's cordons, and no others.
func (c *Client) Uncordon(ctx context.Context) error {
	var ours []string
	err := c.EachNode(ctx, nil, func(node *corev1.Node) {
		if node.Annotations[cordonMark] != "" {
			ours = append(ours, node.Name)
		}
	})
	for i := 0; i < len(ours) && err == nil; i++ {
		err = c.patchNode(ctx, ours[i], `{"metadata":{"annotations":{"`+cordonMark+`":null}},"spec":{"unschedulable":null}}`)
	}
	return err
}

func (c *Client) patchNode(ctx context.Context, name, patch string) error {
	_, err := c.typed.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: FieldManager})
	return UnlessAbsent(err)
}
