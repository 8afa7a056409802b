package run

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// Call runs an activity under the step's title, and waits for it. result is a pointer, or nil. The activity gets an
// activities.Call, and then args.
func (s Step) Call(ctx workflow.Context, p RetryPolicy, timeout spec.Timeout, activity, result any, args ...any) error {
	s.ShowWait(ctx, "", timeout.Limit)
	return s.Schedule(ctx, p, timeout, s.Title, activity, args...).Get(ctx, result)
}

// Write is Call for an activity that changes something. After it, a failed run no longer says that nothing changed.
func (s Step) Write(
	ctx workflow.Context, p RetryPolicy, timeout spec.Timeout, activity any, result any, args ...any,
) error {
	s.run.wrote = true
	return s.Call(ctx, p, timeout, activity, result, args...)
}

// Schedule starts an activity with its own summary, and does not wait. It leaves the step's wait as it is.
func (s Step) Schedule(
	ctx workflow.Context, p RetryPolicy, timeout spec.Timeout, summary string, activity any, args ...any,
) workflow.Future {
	r := s.run
	call := activities.Call{
		Cluster: r.Status.Cluster, Identity: r.Identity, Step: s.Title, Timeout: timeout,
		Action: s.Action, Deletes: s.Deletes, Locked: r.locked,
		DryRun: r.Options.DryRun, FirstContact: p.firstContact, Resumable: s.Resumable && !r.inFleet,
		WindowCloses: s.WindowCloses, StripAfter: r.stripFinalizersAfter, Roles: r.Roles,
	}
	if p.detectsStall {
		call.StallTimeout = r.Timeouts.Stall
	}
	ctx = workflow.WithActivityOptions(ctx, p.options(timeout, summary))
	return workflow.ExecuteActivity(ctx, activity, append([]any{call}, args...)...)
}

// UpdateEKS starts an EKS update, and waits on its ID until it is Successful.
func (s Step) UpdateEKS(ctx workflow.Context, timeout spec.Timeout, start any, arg any) error {
	var op *api.Operation
	if err := s.Write(ctx, AWSWrite, s.Timeouts.Busy, start, &op, arg); err != nil || op == nil {
		return err
	}
	status := &s.run.Status
	status.StillRunning = append(status.StillRunning, *op)
	s.UpdateIDs = append(s.UpdateIDs, op.UpdateID)
	s.ShowWait(ctx, "EKS update "+op.UpdateID, timeout.Limit)
	err := s.Schedule(ctx, AWSWait, timeout, "Wait for EKS: "+s.Title, acts.AwaitUpdate, op).Get(ctx, nil)
	if err == nil || failedInActivity(err, problem.Failed) { // Either way, the update has ended.
		status.StillRunning = slices.DeleteFunc(status.StillRunning, func(o api.Operation) bool { return o == *op })
	}
	return err
}

// UpdateSettings updates settings. It calls start again afterwards, which reads the change back and fails if it did not
// take.
func (s Step) UpdateSettings(ctx workflow.Context, timeout spec.Timeout, start any, arg any) error {
	if err := s.UpdateEKS(ctx, timeout, start, arg); err != nil || len(s.UpdateIDs) == 0 {
		return err
	}
	return s.UpdateEKS(ctx, timeout, start, arg)
}

// SafePoint is the run's, for a step that has safe points of its own. The step counts as idle meanwhile, so that a
// pause does not wait for it.
func (s Step) SafePoint(ctx workflow.Context) error {
	s.run.idleSteps++
	defer func() { s.run.idleSteps-- }()
	return s.run.SafePoint(ctx)
}

// InTurn runs work while no parallel step does so.
func (s Step) InTurn(ctx workflow.Context, work func() error) error {
	r := s.run
	if err := workflow.Await(ctx, func() bool { return !r.turnTaken }); err != nil {
		return err
	}
	r.turnTaken = true
	defer func() { r.turnTaken = false }()
	return work()
}
