package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/karpenter"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
)

// HoldNodePools keeps NodePools from replacing their drifted nodes.
func (a *Activities) HoldNodePools(
	ctx context.Context, call Call, request nodes.HoldRequest,
) (nodes.HoldReport, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (nodes.HoldReport, error) {
		return nodes.HoldPools(ctx, attempt, request)
	})
}

// ReadHolds reports which NodePools are held, and which of the expected ones are not.
func (a *Activities) ReadHolds(ctx context.Context, call Call, expected []string) (nodes.HoldReport, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (nodes.HoldReport, error) {
		return nodes.ReadHolds(ctx, attempt, expected)
	})
}

// ReleaseNodePool gives a NodePool its next images, if it has any, and lets it replace its drifted nodes.
func (a *Activities) ReleaseNodePool(ctx context.Context, call Call, release plan.PoolRelease) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.ReleasePool(ctx, attempt, release)
	})
}

// AwaitNodePool waits until a released NodePool has replaced every node that it is going to.
func (a *Activities) AwaitNodePool(ctx context.Context, call Call, release plan.PoolRelease) (Done, error) {
	return runNoResult(ctx, a, call, nodes.NewPoolWait(release).Wait)
}

// LiftHold removes what is left of the hold on a NodePool.
func (a *Activities) LiftHold(ctx context.Context, call Call, pool string) (Done, error) {
	return runOnKube(ctx, a, call, func(ctx context.Context, _ *step.Attempt, client *kube.Client) error {
		return karpenter.Lift(ctx, client, pool)
	})
}
