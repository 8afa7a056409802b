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

// SurgeNodes adds nodes to a group, and returns the wave of old nodes that they replace. It returns nil when the roll
// is complete.
func (a *Activities) SurgeNodes(
	ctx context.Context, call Call, update plan.VersionUpdate, canary bool,
) (*nodes.Wave, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*nodes.Wave, error) {
		return nodes.Surge(ctx, attempt, update, canary)
	})
}

// FindUnusedNodes returns the empty nodes that were launched for a group's next wave, or nil.
func (a *Activities) FindUnusedNodes(ctx context.Context, call Call, update plan.VersionUpdate) (*nodes.Wave, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*nodes.Wave, error) {
		return nodes.UnusedNodes(ctx, attempt, update)
	})
}

// TerminateNodes terminates a drained wave's instances, and waits for the nodes to be gone.
func (a *Activities) TerminateNodes(
	ctx context.Context, call Call, update plan.VersionUpdate, wave nodes.Wave,
) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.Terminate(ctx, attempt, update, wave)
	})
}

// RestoreScalingGroup undoes SuspendScalingGroup. It terminates no instance, and returns what it leaves for a later
// run.
func (a *Activities) RestoreScalingGroup(ctx context.Context, call Call, name string) ([]string, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]string, error) {
		return nodes.RestoreGroup(ctx, attempt, name)
	})
}
