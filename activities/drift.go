package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// AwaitDrift returns when Karpenter and Auto Mode have replaced every node that they are going to.
func (a *Activities) AwaitDrift(ctx context.Context, call Call, move plan.Move) (Done, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		nodes, err := t.Nodes(ctx, "")
		if err != nil {
			return Done{}, err
		}
		pools, err := t.NodePools(ctx, nodes)
		var old []string
		for _, node := range nodes {
			if plan.Drifts(node, pools) && outOfStep(node, move) {
				old = append(old, node.Name)
			}
		}
		if err == nil && len(old) > 0 {
			err = problem.Await("%s to be replaced: %s", text.Count(len(old), "node"), text.Some(old, 5))
		}
		return Done{}, err
	})
}
