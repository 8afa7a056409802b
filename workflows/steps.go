package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// step is a running step. It schedules activities, and shows their progress in the status.
type step struct {
	*Step
	run *run
	// resumable is set if a failure of the step blocks the run instead of ending it.
	resumable bool
	// notAfter is when the step's maintenance window closes.
	notAfter time.Time
	// deletes is what the step's action was approved to delete.
	deletes guard.Approval
}

// step runs work as a step. A pending pause or stop takes effect first.
func (r *run) step(ctx workflow.Context, title string, work func(step) error) error {
	if err := r.safePoint(ctx); err != nil {
		return err
	}
	return r.recordStep(ctx, title, work)
}

// recordStep runs work as a step, with no safe point before it.
func (r *run) recordStep(ctx workflow.Context, title string, work func(step) error) error {
	return r.trackStep(ctx, &Step{Title: title}, work)
}

func pendingStep(action plan.Action) *Step {
	return &Step{Action: action.ID, Title: action.Title, State: StepPending}
}

func (r *run) trackStep(ctx workflow.Context, next *Step, work func(step) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s := step{Step: r.status.insertStep(next), run: r}
	s.State, s.StartedAt = StepRunning, cmp.Or(s.StartedAt, workflow.Now(ctx))
	r.showDetails(ctx)
	err := work(s)
	if errors.Is(err, errContinueAsNew) {
		s.State = StepPending // The next run takes it up, with its start.
		return err
	}
	s.EndedAt, s.WaitingFor, s.WaitingSince, s.Deadline = workflow.Now(ctx), "", time.Time{}, time.Time{}
	switch {
	case err == nil:
		s.State = StepDone
	case temporal.IsCanceledError(err), isInterruption(err):
		s.State = StepStopped
	default:
		_, message := describeError(err)
		s.State, s.LastError = StepFailed, text.Truncate(message, 1000)
	}
	r.showDetails(ctx)
	return err
}

// insertStep inserts a step after those that have started, so that the list is in order of time.
func (s *Status) insertStep(begun *Step) *Step {
	if i := slices.IndexFunc(s.Steps, func(step *Step) bool { return step.State == StepPending && step.key() == begun.key() }); i >= 0 {
		begun.StartedAt = s.Steps[i].StartedAt
		s.Steps = slices.Delete(s.Steps, i, i+1)
	}
	at := slices.IndexFunc(s.Steps, func(step *Step) bool { return step.State == StepPending })
	if at < 0 {
		at = len(s.Steps)
	}
	s.Steps = slices.Insert(s.Steps, at, begun)
	return begun
}

// key identifies a step: by its action, or by its title if it has none.
func (s *Step) key() string { return cmp.Or(s.Action, s.Title) }

// Annotate copies an activity's progress note to its step, if that is still running.
func (s *Status) Annotate(note activities.Progress) {
	for _, step := range s.Steps {
		if step.State == StepRunning && step.key() == cmp.Or(note.Action, note.Step) {
			step.WaitingFor = cmp.Or(note.WaitingFor, step.WaitingFor)
			step.LastError = cmp.Or(note.LastError, step.LastError)
		}
	}
}

func (s step) showWait(ctx workflow.Context, what string, limit spec.Duration) {
	now := workflow.Now(ctx)
	s.WaitingFor, s.WaitingSince, s.Deadline = what, now, now.Add(time.Duration(limit))
	s.run.showDetails(ctx)
}

// call schedules an activity under the step's title.
func (s step) call(ctx workflow.Context, p retryPolicy, timeout spec.Bound, activity any, args ...any) workflow.Future {
	s.showWait(ctx, "", timeout.Limit)
	return s.schedule(ctx, p, timeout, s.Title, activity, args...)
}

func (s step) schedule(ctx workflow.Context, p retryPolicy, timeout spec.Bound, summary string, activity any, args ...any) workflow.Future {
	r := s.run
	call := activities.Call{
		Cluster: r.status.Cluster, Identity: r.identity, Step: s.Title, Timeout: timeout,
		Action: s.Action, Deletes: s.deletes, Locked: r.locked,
		DryRun: r.options.DryRun, FirstContact: p.firstContact, Resumable: s.resumable && !r.inFleet, WindowCloses: s.notAfter, StripAfter: r.stripFinalizersAfter,
	}
	if p.detectsStall {
		call.StallTimeout = r.timeouts.Stall
	}
	ctx = workflow.WithActivityOptions(ctx, p.options(timeout, summary))
	return workflow.ExecuteActivity(ctx, activity, append([]any{call}, args...)...)
}

// write runs an activity that changes something, and waits for it.
func (s step) write(ctx workflow.Context, p retryPolicy, timeout spec.Bound, activity any, result any, args ...any) error {
	s.run.wrote = true
	return s.call(ctx, p, timeout, activity, args...).Get(ctx, result)
}

// updateSettings updates settings. It calls start again afterwards, which reads the change back and fails if it did not
// take.
func (s step) updateSettings(ctx workflow.Context, timeout spec.Bound, start any, arg any) error {
	if err := s.updateEKS(ctx, timeout, start, arg); err != nil || len(s.UpdateIDs) == 0 {
		return err
	}
	return s.updateEKS(ctx, timeout, start, arg)
}

// updateEKS starts an EKS update, and waits on its ID until it is Successful.
func (s step) updateEKS(ctx workflow.Context, timeout spec.Bound, start any, arg any) error {
	var op *plan.Operation
	if err := s.write(ctx, AWSWrite, s.run.timeouts.Busy, start, &op, arg); err != nil || op == nil {
		return err
	}
	status := &s.run.status
	status.StillRunning = append(status.StillRunning, *op)
	s.UpdateIDs = append(s.UpdateIDs, op.UpdateID)
	s.showWait(ctx, "EKS update "+op.UpdateID, timeout.Limit)
	err := s.schedule(ctx, AWSWait, timeout, "Wait for EKS: "+s.Title, act.AwaitUpdate, op).Get(ctx, nil)
	if err == nil {
		status.StillRunning = slices.DeleteFunc(status.StillRunning, func(o plan.Operation) bool { return o == *op })
	}
	return err
}
