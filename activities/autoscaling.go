package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
)

// UpdateScalingGroupTemplate makes an Auto Scaling group launch nodes of the target version from now on, and returns
// its launch template version.
func (a *Activities) UpdateScalingGroupTemplate(
	ctx context.Context, call Call, update plan.VersionUpdate,
) (string, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (string, error) {
		return nodes.UpdateTemplate(ctx, attempt, update)
	})
}

// SuspendScalingGroup suspends a group's AZRebalance and empties its warm pool, for the length of a roll.
func (a *Activities) SuspendScalingGroup(ctx context.Context, call Call, name string) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.SuspendGroup(ctx, attempt, name)
	})
}

// SurgeNode adds a node to a group, and returns the old node that it replaces. It returns nil when the roll is
// complete.
func (a *Activities) SurgeNode(ctx context.Context, call Call, update plan.VersionUpdate) (*nodes.OldNode, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*nodes.OldNode, error) {
		return nodes.Surge(ctx, attempt, update)
	})
}

// TerminateNode terminates a drained node's instance, and waits for the node to be gone.
func (a *Activities) TerminateNode(
	ctx context.Context, call Call, update plan.VersionUpdate, node nodes.OldNode,
) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.Terminate(ctx, attempt, update, node)
	})
}

// RestoreScalingGroup undoes SuspendScalingGroup. It terminates no instance, and returns what it leaves for a later
// run.
func (a *Activities) RestoreScalingGroup(ctx context.Context, call Call, name string) ([]string, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]string, error) {
		return nodes.RestoreGroup(ctx, attempt, name)
	})
}
