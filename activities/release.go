package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/hoprecord"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
)

// MoveRelease takes an installed release to another version of its chart, and waits for it to be ready.
func (a *Activities) MoveRelease(ctx context.Context, call Call, request deploy.MoveRequest) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		work, err := attempt.ItemWork(ctx, false)
		if err != nil {
			return err
		}
		return work.Move(ctx, request, func(from plan.InstalledRelease, revision int) error {
			if request.Move.IsRollback() {
				return nil
			}
			return hoprecord.NoteMove(ctx, attempt, request.Target(), request.Move, from, revision)
		})
	})
}
