package activities

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
)

func (t *attempt) nodeNames(ctx context.Context, keep func(plan.Node) bool) ([]string, error) {
	nodes, err := t.Nodes(ctx, "")
	var names []string
	for _, node := range nodes {
		if keep(node) {
			names = append(names, node.Name)
		}
	}
	return names, err
}

// RecreateFargatePods returns when every Fargate pod that has a controller runs on the new version, and the old nodes are gone.
func (a *Activities) RecreateFargatePods(ctx context.Context, call Call, move plan.Move) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		client, err := t.Kube(ctx)
		if err != nil {
			return err
		}
		recreation := client.Recreate()
		return t.await(ctx, func() error {
			old, err := t.nodeNames(ctx, func(n plan.Node) bool { return n.Kind == plan.FargateNode && outOfStep(n, move) })
			if err != nil {
				return err
			}
			if err := t.mayDisrupt(); err != nil && len(old) > 0 {
				return err
			}
			return recreation.Pass(ctx, old)
		})
	})
}

// heldPods adds to EKS's word of a failed eviction, which names only the node. It is empty if the cluster does not say.
func (t *attempt) heldPods(ctx context.Context, group string) string {
	names, err := t.nodeNames(ctx, func(n plan.Node) bool { return n.Group == group })
	if err != nil {
		return ""
	}
	client, _ := t.Kube(ctx) // It has just been used.
	held, err := client.HeldPods(ctx, func(node string) bool { return slices.Contains(names, node) })
	if err != nil || len(held) == 0 {
		return ""
	}
	return "; " + text.Some(held, 5)
}
