package activities

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/problem"
)

// session is an activity's only way to AWS, and so is where the worker's limits hold.
// Workflow code knows nothing of them, since it must replay alike on every worker.
func (a *Activities) session(ctx context.Context, call Call) (*cloud.Session, error) {
	info := activity.GetInfo(ctx)
	switch {
	case a.limits.PlanOnly && !call.DryRun:
		return nil, planOnly("does only dry runs. Add --dry-run, or use a task queue whose workers may write")
	case a.limits.PlanOnly && info.ActivityType.Name == "RunHealthCheck":
		return nil, planOnly("runs no health checks")
	}
	if err := a.limits.Cluster(call.Cluster); err != nil {
		return nil, err
	}
	if err := a.admitWorkflow(ctx, info); err != nil {
		return nil, err
	}
	return a.aws.Session(ctx, call.Cluster, cloud.SessionName(info.WorkflowExecution.ID, info.WorkflowExecution.RunID))
}

// confirmer is what the fence asks before a write: the worker may write, the run has the lock,
// the cluster is the one that the run began with, and the attempt is current.
func (a *Activities) confirmer(t *attempt) func(context.Context) error {
	return func(ctx context.Context) error {
		switch {
		case a.limits.PlanOnly:
			return planOnly("withheld a write")
		case !t.call.Locked:
			return problem.New(problem.Refused, "withheld a write, since the run does not hold the cluster's lock")
		}
		if err := t.CheckPinned(ctx); err != nil {
			return err
		}
		return t.notes.confirm(ctx)
	}
}

func planOnly(what string) error {
	return problem.New(problem.Refused, "this worker has --plan-only, and %s", what)
}

// admitWorkflow lets a fleet's children in wherever the fleet is allowed.
func (a *Activities) admitWorkflow(ctx context.Context, info activity.Info) error {
	var workflowType string
	if info.WorkflowType != nil { // An activity can also be started with no workflow.
		workflowType = info.WorkflowType.Name
	}
	refusal := a.limits.Workflow(workflowType)
	if refusal == nil || workflowType == "" || a.limits.Workflow(a.limits.FleetType) != nil {
		return refusal
	}
	run := info.WorkflowExecution
	if _, known := a.fleetRuns.Get(run.RunID); known {
		return nil
	}
	parent, err := parentType(ctx, run.ID, run.RunID)
	if err != nil {
		return err
	}
	if parent != a.limits.FleetType {
		return refusal
	}
	a.fleetRuns.Add(run.RunID, true)
	return nil
}

// parentType asks the server, which records the parent itself: a request cannot claim one.
func parentType(ctx context.Context, workflowID, runID string) (string, error) {
	client := activity.GetClient(ctx)
	run, err := client.DescribeWorkflow(ctx, workflowID, runID)
	if err != nil || run.ParentWorkflowExecution == nil {
		return "", err
	}
	parent, err := client.DescribeWorkflow(ctx, run.ParentWorkflowExecution.ID, run.ParentWorkflowExecution.RunID)
	if _, expired := errors.AsType[*serviceerror.NotFound](err); expired {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return parent.WorkflowType.Name, nil
}
