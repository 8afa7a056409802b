package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// DrainNode cordons a node, removes it from load balancers and evicts its pods. It returns the pods that were
// scheduled back onto the node.
func (a *Activities) DrainNode(ctx context.Context, call Call, old nodes.OldNode) ([]string, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]string, error) {
		return nodes.Drain(ctx, attempt, old)
	})
}

// RestoreNodes undoes what a group's replacement changed on its remaining nodes. An empty group means every group.
func (a *Activities) RestoreNodes(ctx context.Context, call Call, group string) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.Restore(ctx, attempt, group)
	})
}

// AwaitDrift waits until Karpenter and Auto Mode have replaced every node that they are going to, other than those of
// skipped pools.
func (a *Activities) AwaitDrift(
	ctx context.Context, call Call, update plan.VersionUpdate, skipped []api.Resource,
) (Done, error) {
	return runNoResult(ctx, a, call, nodes.NewDriftWait(update, skipped).Wait)
}
