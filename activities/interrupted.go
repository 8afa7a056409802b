package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/network"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// awaitInterruptedCreates returns a problem.NotYet just after an apply was cancelled or terminated. EC2 may not list
// its last create yet, and a plan made now would create that again, or leave it behind.
func awaitInterruptedCreates(ctx context.Context, call Call) error {
	if call.Locked { // The plan before the lock has waited.
		return nil
	}
	client := activity.GetClient(ctx)
	lock, err := client.DescribeWorkflow(ctx, protocol.LockID(call.Cluster), "")
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		return nil
	}
	if err != nil || lock.WorkflowCloseTime == nil || time.Since(*lock.WorkflowCloseTime) > network.ListingDelay ||
		lock.ParentWorkflowExecution == nil {
		return err
	}
	holder, err := client.DescribeWorkflow(ctx, lock.ParentWorkflowExecution.ID, lock.ParentWorkflowExecution.RunID)
	if err != nil || holder.WorkflowType.Name == api.TeardownClusterType ||
		holder.Status == enums.WORKFLOW_EXECUTION_STATUS_COMPLETED ||
		holder.Status == enums.WORKFLOW_EXECUTION_STATUS_FAILED {
		return err
	}
	return problem.Await("EC2 to list whatever the interrupted run %s created last", holder.WorkflowExecution.ID)
}
