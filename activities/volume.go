package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/step"
)

// ProtectVolumes sets every volume that stays to Retain and tags it in AWS, and waits until it has read both back.
func (a *Activities) ProtectVolumes(
	ctx context.Context, call Call, protection teardown.ProtectVolumesIntent,
) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, attempt *step.Attempt, cleaner *cleanup.Cleaner) error {
		retained, err := cleaner.RetainVolumes(ctx, protection.ToDelete)
		if err != nil {
			return err
		}
		return sweep.RetainVolumes(ctx, attempt.AWS, attempt.Name, teardown.EBSVolumeIDs(retained), protection.Waived)
	})
}

// TagAllVolumes tags every volume as retained, except the waived ones, for a cluster whose Kubernetes API cannot say
// which should stay.
func (a *Activities) TagAllVolumes(ctx context.Context, call Call, waived []string) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return sweep.RetainAllVolumes(ctx, attempt.AWS, attempt.Name, waived)
	})
}

// DeleteVolumes deletes the approved volumes, and waits for the CSI driver to finish.
func (a *Activities) DeleteVolumes(ctx context.Context, call Call, approved teardown.VolumeDeletion) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, _ *step.Attempt, cleaner *cleanup.Cleaner) error {
		return cleaner.DeleteVolumes(ctx, approved)
	})
}
