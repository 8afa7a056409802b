package activities

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
)

// openSession returns the AWS session for a call, if the worker's limits allow it. It is an activity's only way to
// AWS. Workflow code knows nothing of the limits, because it must replay the same way on every worker.
func (a *Activities) openSession(ctx context.Context, call Call) (*aws.Session, error) {
	info := activity.GetInfo(ctx)
	if a.limits.PlanOnly && !call.DryRun {
		return nil, planOnlyError("does only dry runs. Add --dry-run, or use a task queue whose workers may write")
	}
	if err := a.limits.CheckCluster(call.Cluster); err != nil {
		return nil, err
	}
	if err := a.checkWorkflowAllowed(ctx, info); err != nil {
		return nil, err
	}
	return a.aws.Session(ctx, call.Cluster, aws.SessionName(info.WorkflowExecution.ID, info.WorkflowExecution.RunID))
}

// writeCheck returns the fence's check before a write: the worker may write, the run holds the lock, the cluster has
// not been recreated, and the attempt is still current.
func (a *Activities) writeCheck(
	call Call, attempt *step.Attempt, progress *progressReporter,
) func(context.Context) error {
	return func(ctx context.Context) error {
		switch {
		case a.limits.PlanOnly:
			return planOnlyError("withheld a write")
		case !call.Locked:
			return problem.New(problem.Refused, "withheld a write, since the run does not hold the cluster's lock")
		}
		if err := attempt.CheckPinned(ctx); err != nil {
			return err
		}
		return progress.confirmAttempt(ctx)
	}
}

func planOnlyError(what string) error {
	return problem.New(problem.Refused, "this worker has --plan-only, and %s", what)
}

// checkWorkflowAllowed returns an error unless the worker allows the workflow's type. A fleet's children are allowed
// wherever the fleet is, and a run's parts wherever the run is.
func (a *Activities) checkWorkflowAllowed(ctx context.Context, info activity.Info) error {
	var workflowType string
	if info.WorkflowType != nil { // An activity can also be started with no workflow.
		workflowType = info.WorkflowType.Name
	}
	return a.checkExecutionAllowed(ctx, workflowType, info.WorkflowExecution)
}

func (a *Activities) checkExecutionAllowed(
	ctx context.Context, workflowType string, execution workflow.Execution,
) error {
	refusal := a.limits.CheckWorkflow(workflowType)
	isPart := protocol.IsWavesType(workflowType)
	if refusal == nil || workflowType == "" || !isPart && a.limits.CheckWorkflow(a.limits.FleetType) != nil {
		return refusal
	}
	if _, known := a.allowedChildren.Get(execution.RunID); known {
		return nil
	}
	parentType, parent, err := parentWorkflow(ctx, execution)
	switch {
	case err != nil:
		return err
	case isPart && parentType != "":
		if err := a.checkExecutionAllowed(ctx, parentType, parent); err != nil {
			return err
		}
	case parentType != a.limits.FleetType:
		return refusal
	}
	a.allowedChildren.Add(execution.RunID, true)
	return nil
}

// parentWorkflow returns a workflow's parent and its type, or "". It asks the server, so a request cannot claim a
// parent.
func parentWorkflow(ctx context.Context, of workflow.Execution) (workflowType string, _ workflow.Execution, _ error) {
	client := activity.GetClient(ctx)
	child, err := client.DescribeWorkflow(ctx, of.ID, of.RunID)
	if err != nil || child.ParentWorkflowExecution == nil {
		return "", of, err
	}
	parent, err := client.DescribeWorkflow(ctx, child.ParentWorkflowExecution.ID, child.ParentWorkflowExecution.RunID)
	if _, expired := errors.AsType[*serviceerror.NotFound](err); expired {
		return "", of, nil
	}
	if err != nil {
		return "", of, err
	}
	return parent.WorkflowType.Name, parent.WorkflowExecution, nil
}
