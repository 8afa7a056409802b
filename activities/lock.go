package activities

import (
	"context"
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// FindLockHolder returns the run that holds a lock, or nil if the lock is free.
func (a *Activities) FindLockHolder(ctx context.Context, call Call, lockID string) (*api.LockHolder, error) {
	return run(ctx, a, call, func(ctx context.Context, _ *step.Attempt) (*api.LockHolder, error) {
		return findLockHolder(ctx, lockID)
	})
}

// AwaitLockRelease waits until a lock is free. Another run may still take it before the caller does.
func (a *Activities) AwaitLockRelease(ctx context.Context, call Call, lockID string) (Done, error) {
	return run(ctx, a, call, func(ctx context.Context, _ *step.Attempt) (Done, error) {
		holder, err := findLockHolder(ctx, lockID)
		if holder != nil {
			err = problem.Await("run %s to release the cluster", holder.WorkflowID)
		}
		return Done{}, err
	})
}

func findLockHolder(ctx context.Context, lockID string) (*api.LockHolder, error) {
	client := activity.GetClient(ctx)
	lock, err := client.DescribeWorkflow(ctx, lockID, "")
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		return nil, nil
	}
	if err != nil || lock.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, err
	}
	parent := lock.ParentWorkflowExecution
	if parent == nil {
		return &api.LockHolder{WorkflowID: lockID}, nil // Someone started the lock workflow by hand, to keep runs out.
	}
	holder, err := client.DescribeWorkflow(ctx, parent.ID, parent.RunID)
	if err != nil {
		return nil, err
	}
	if holder.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, problem.Await("Temporal to end the lock of %s, which has closed", parent.ID)
	}
	return &api.LockHolder{WorkflowID: parent.ID, RunID: parent.RunID, Type: holder.WorkflowType.Name}, nil
}
