package nodes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// listNodes returns a group's nodes. A group without a name selects them by the template's labels.
func (g Group) listNodes(ctx context.Context) ([]corev1.Node, error) {
	selector := map[string]string{groupLabel: g.Name}
	if g.Name == "" {
		selector = g.Template.Labels
	}
	list, err := g.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{
		LabelSelector: metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: selector}),
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Scale launches or terminates nodes until there are that many. As in EKS, it does not drain them.
func (g Group) Scale(ctx context.Context, size int) error {
	members, err := g.listNodes(ctx)
	if err != nil {
		return err
	}
	if len(members) <= size {
		_, err := g.Launch(ctx, size-len(members))
		return err
	}
	return g.Terminate(ctx, pickSurplus(members, size))
}

// WaitForReady waits until every node is Ready.
func (g Group) WaitForReady(ctx context.Context, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		members, err := g.listNodes(ctx)
		if err == nil && len(slices.DeleteFunc(members, IsReady)) == 0 {
			return true, nil
		}
		if time.Now().After(deadline) {
			return false, errors.New("Unhealthy nodes in the kubernetes cluster") //nolint:staticcheck // EKS's wording
		}
		return false, nil
	})
}

// Relabel replaces a former template's labels and taints on the nodes with the current template's. It keeps all
// others.
func (g Group) Relabel(ctx context.Context, former Template) error {
	ours := slices.Concat(former.Taints, g.Template.Taints)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		members, err := g.listNodes(ctx)
		if err != nil {
			return err
		}
		for _, node := range members {
			for key := range former.Labels {
				delete(node.Labels, key)
			}
			maps.Copy(node.Labels, g.Template.Labels)
			node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
				return slices.ContainsFunc(ours, func(other corev1.Taint) bool { return other.MatchTaint(&t) })
			}), g.Template.Taints...)
			if _, err := g.Client.CoreV1().Nodes().Update(ctx, &node, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}
