package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadRolloutRecord returns the cluster's record of a fleet's rollout of a version.
func (a *Activities) ReadRolloutRecord(
	ctx context.Context, call Call, version api.Version,
) (monitor.RolloutRecord, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (monitor.RolloutRecord, error) {
		return monitor.ReadRollout(ctx, attempt, version)
	})
}

// BeginRollout clears any recorded soak, because the cluster is about to change.
func (a *Activities) BeginRollout(ctx context.Context, call Call, version api.Version) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return monitor.BeginRollout(ctx, attempt, version)
	})
}

// RecordSoak records that the cluster was healthy after soaking on a version.
func (a *Activities) RecordSoak(
	ctx context.Context, call Call, version api.Version, soaked api.Duration,
) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return monitor.RecordSoak(ctx, attempt, version, soaked)
	})
}
