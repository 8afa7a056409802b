package run

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Step is a running step. It calls activities, and shows their progress in the status.
type Step struct {
	*api.Step
	// Timeouts and Gate are those of the step's run.
	Timeouts *spec.Timeouts
	Gate     *Gate
	// Resumable is set if a failure of the step blocks the run instead of ending it.
	Resumable bool
	// WindowCloses is when the step's maintenance window closes.
	WindowCloses time.Time
	// Deletes is what the step's action was approved to delete.
	Deletes guard.Approval

	run *Run
}

func (r *Run) newStep(shown *api.Step) Step {
	return Step{Step: shown, Timeouts: &r.Timeouts, Gate: &r.Gate, run: r}
}

// UnlistedStep returns a step that the status does not list, for bookkeeping and clean-up.
func (r *Run) UnlistedStep(title string) Step { return r.newStep(&api.Step{Title: title}) }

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

// PendingStep returns the step that the status shows for an action until it starts.
func PendingStep(action api.Action) *api.Step {
	return &api.Step{Action: action.ID, Title: action.Title, State: api.StepPending}
}

func (r *Run) trackStep(ctx workflow.Context, next *api.Step, work func(Step) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s := r.newStep(insertStep(&r.Status, next))
	s.State = api.StepRunning
	s.StartedAt = cmp.Or(s.StartedAt, workflow.Now(ctx))
	r.ShowDetails(ctx)
	err := orCancelled(ctx, work(s))
	if errors.Is(err, ErrContinueAsNew) {
		s.State = api.StepPending // The next execution continues it, and keeps its start time.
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
		s.State = api.StepFailed
		s.LastError = text.Truncate(message, 1000)
	}
	r.ShowDetails(ctx)
	return err
}

// insertStep inserts a step after those that have started, so that the list is in order of time.
func insertStep(s *api.Status, started *api.Step) *api.Step {
	if i := slices.IndexFunc(s.Steps, func(step *api.Step) bool {
		return step.State == api.StepPending && step.Key() == started.Key()
	}); i >= 0 {
		started.StartedAt = s.Steps[i].StartedAt
		s.Steps = slices.Delete(s.Steps, i, i+1)
	}
	at := slices.IndexFunc(s.Steps, func(step *api.Step) bool { return step.State == api.StepPending })
	if at < 0 {
		at = len(s.Steps)
	}
	s.Steps = slices.Insert(s.Steps, at, started)
	return started
}

// ShowWait shows what the step waits for, and for how long at most. If what is empty, the activity's progress fills it
// in.
func (s Step) ShowWait(ctx workflow.Context, what string, limit api.Duration) {
	now := workflow.Now(ctx)
	s.WaitingFor = what
	s.WaitingSince = now
	s.Deadline = now.Add(time.Duration(limit))
	s.run.ShowDetails(ctx)
}

// PendingSteps returns a pending step for each of a plan's actions.
func PendingSteps(p *plan.Plan) (steps []*api.Step) {
	for _, action := range p.Actions {
		steps = append(steps, PendingStep(action))
	}
	return steps
}
