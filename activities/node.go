package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// DrainNodes cordons a wave's nodes, removes them from load balancers and evicts their pods. With keepLast, a workload
// that has all its Ready pods on them keeps one.
func (a *Activities) DrainNodes(ctx context.Context, call Call, wave nodes.Wave, keepLast bool) (nodes.Drained, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (nodes.Drained, error) {
		return nodes.Drain(ctx, attempt, wave, keepLast)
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
