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

// heldPods adds to EKS's word of a failed eviction, which names only the node. It is empty if the cluster does not say.
func (t *attempt) heldPods(ctx context.Context, group string) string {
	names, err := t.nodeNames(ctx, func(n plan.Node) bool { return n.Group == group })
	if err != nil {
		return ""
	}
	client, _ := t.Kube(ctx) // It has just been used.
	inGroup := func(node string) bool { return slices.Contains(names, node) }
	held, budgetsErr := client.HeldPods(ctx, inGroup)
	returning, err := client.ReturningPods(ctx, inGroup)
	if held = append(held, returning...); budgetsErr != nil || err != nil || len(held) == 0 {
		return ""
	}
	return "; " + text.Some(held, 5)
}
