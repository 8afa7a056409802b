package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// AwaitIdle returns when EKS is doing nothing to the cluster, however its work ended.
func (a *Activities) AwaitIdle(ctx context.Context, call Call, withProfiles bool) (Done, error) {
	var watched plan.Operation
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		// One update is cheap to poll, and the whole cluster is not.
		if watched.UpdateID != "" {
			update, err := t.AWS.Update(ctx, t.Scope(watched.Resource), watched.UpdateID)
			if err != nil && !cloud.IsNotFound(err) {
				return Done{}, err
			}
			if err == nil && !cloud.Finished(update) {
				return Done{}, problem.Await("%s", watched)
			}
		}
		running, err := t.Running(ctx, withProfiles)
		if err != nil || len(running) == 0 {
			return Done{}, err
		}
		watched = running[0]
		return Done{}, problem.Await("%s", watched)
	})
}

// ListRunning says what EKS is still doing to the cluster.
func (a *Activities) ListRunning(ctx context.Context, call Call, withProfiles bool) ([]plan.Operation, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) ([]plan.Operation, error) {
		running, err := t.Running(ctx, withProfiles)
		return running, unlessAbsent(err)
	})
}
