package run

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Step is a running step. It schedules activities, and shows their progress in the status.
type Step struct {
	*api.Step
	Run *Run
	// Resumable is set if a failure of the step blocks the run instead of ending it.
	Resumable bool
	// NotAfter is when the step's maintenance window closes.
	NotAfter time.Time
	// Deletes is what the step's action was approved to delete.
	Deletes guard.Approval
}

// Step runs work as a step. A pending pause or stop takes effect first.
func (r *Run) Step(ctx workflow.Context, title string, work func(Step) error) error {
	if err := r.SafePoint(ctx); err != nil {
		return err
	}
	return r.RecordStep(ctx, title, work)
}

// RecordStep runs work as a step, with no safe point before it.
func (r *Run) RecordStep(ctx workflow.Context, title string, work func(Step) error) error {
	return r.trackStep(ctx, &api.Step{Title: title}, work)
}

func PendingStep(action api.Action) *api.Step {
	return &api.Step{Action: action.ID, Title: action.Title, State: api.StepPending}
}

func (r *Run) trackStep(ctx workflow.Context, next *api.Step, work func(Step) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s := Step{Step: insertStep(&r.Status, next), Run: r}
	s.State, s.StartedAt = api.StepRunning, cmp.Or(s.StartedAt, workflow.Now(ctx))
	r.ShowDetails(ctx)
	err := work(s)
	if errors.Is(err, ErrContinueAsNew) {
		s.State = api.StepPending // The next run takes it up, with its start.
		return err
	}
	s.EndedAt = workflow.Now(ctx)
	s.WaitingFor = ""
	s.WaitingSince = time.Time{}
	s.Deadline = time.Time{}
	switch {
	case err == nil:
		s.State = api.StepDone
	case temporal.IsCanceledError(err), IsInterruption(err):
		s.State = api.StepStopped
	default:
		_, message := DescribeError(err)
		s.State, s.LastError = api.StepFailed, text.Truncate(message, 1000)
	}
	r.ShowDetails(ctx)
	return err
}

// insertStep inserts a step after those that have started, so that the list is in order of time.
func insertStep(s *api.Status, begun *api.Step) *api.Step {
	if i := slices.IndexFunc(s.Steps, func(step *api.Step) bool {
		return step.State == api.StepPending && step.Key() == begun.Key()
	}); i >= 0 {
		begun.StartedAt = s.Steps[i].StartedAt
		s.Steps = slices.Delete(s.Steps, i, i+1)
	}
	at := slices.IndexFunc(s.Steps, func(step *api.Step) bool { return step.State == api.StepPending })
	if at < 0 {
		at = len(s.Steps)
	}
	s.Steps = slices.Insert(s.Steps, at, begun)
	return begun
}

func (s Step) ShowWait(ctx workflow.Context, what string, limit api.Duration) {
	now := workflow.Now(ctx)
	s.WaitingFor = what
	s.WaitingSince = now
	s.Deadline = now.Add(time.Duration(limit))
	s.Run.ShowDetails(ctx)
}

// Call schedules an activity under the step's title.
func (s Step) Call(
	ctx workflow.Context, p RetryPolicy, timeout spec.Timeout, activity any, args ...any,
) workflow.Future {
	s.ShowWait(ctx, "", timeout.Limit)
	return s.Schedule(ctx, p, timeout, s.Title, activity, args...)
}

func (s Step) Schedule(
	ctx workflow.Context, p RetryPolicy, timeout spec.Timeout, summary string, activity any, args ...any,
) workflow.Future {
	r := s.Run
	call := activities.Call{
		Cluster: r.Status.Cluster, Identity: r.Identity, Step: s.Title, Timeout: timeout,
		Action: s.Action, Deletes: s.Deletes, Locked: r.Locked,
		DryRun: r.Options.DryRun, FirstContact: p.firstContact, Resumable: s.Resumable && !r.InFleet,
		WindowCloses: s.NotAfter, StripAfter: r.StripFinalizersAfter,
	}
	if p.detectsStall {
		call.StallTimeout = r.Timeouts.Stall
	}
	ctx = workflow.WithActivityOptions(ctx, p.options(timeout, summary))
	return workflow.ExecuteActivity(ctx, activity, append([]any{call}, args...)...)
}

// Write runs an activity that changes something, and waits for it.
func (s Step) Write(
	ctx workflow.Context, p RetryPolicy, timeout spec.Timeout, activity any, result any, args ...any,
) error {
	s.Run.Wrote = true
	return s.Call(ctx, p, timeout, activity, args...).Get(ctx, result)
}

// UpdateSettings updates settings. It calls start again afterwards, which reads the change back and fails if it did not
// take.
func (s Step) UpdateSettings(ctx workflow.Context, timeout spec.Timeout, start any, arg any) error {
	if err := s.UpdateEKS(ctx, timeout, start, arg); err != nil || len(s.UpdateIDs) == 0 {
		return err
	}
	return s.UpdateEKS(ctx, timeout, start, arg)
}

// UpdateEKS starts an EKS update, and waits on its ID until it is Successful.
func (s Step) UpdateEKS(ctx workflow.Context, timeout spec.Timeout, start any, arg any) error {
	var op *api.Operation
	if err := s.Write(ctx, AWSWrite, s.Run.Timeouts.Busy, start, &op, arg); err != nil || op == nil {
		return err
	}
	status := &s.Run.Status
	status.StillRunning = append(status.StillRunning, *op)
	s.UpdateIDs = append(s.UpdateIDs, op.UpdateID)
	s.ShowWait(ctx, "EKS update "+op.UpdateID, timeout.Limit)
	err := s.Schedule(ctx, AWSWait, timeout, "Wait for EKS: "+s.Title, Act.AwaitUpdate, op).Get(ctx, nil)
	if err == nil {
		status.StillRunning = slices.DeleteFunc(status.StillRunning, func(o api.Operation) bool { return o == *op })
	}
	return err
}
