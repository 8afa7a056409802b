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

// step is a line of the status while its work runs.
type step struct {
	*Step
	run *run
	// resumable is set where a failure leaves the run waiting for a person.
	resumable bool
	// notAfter is when the step's maintenance window closes.
	notAfter time.Time
	// deletes is what the step's action was approved to delete.
	deletes guard.Approval
}

// step does work under a title, unless the run is to pause first.
func (r *run) step(ctx workflow.Context, title string, work func(step) error) error {
	if err := r.safePoint(ctx); err != nil {
		return err
	}
	return r.record(ctx, title, work)
}

// record notes the start and the end of some work.
func (r *run) record(ctx workflow.Context, title string, work func(step) error) error {
	return r.recordStep(ctx, &Step{Title: title}, work)
}

func pendingStep(action plan.Action) *Step {
	return &Step{Action: action.ID, Title: action.Title, State: StepPending}
}

func (r *run) recordStep(ctx workflow.Context, next *Step, work func(step) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s := step{Step: r.status.begin(next), run: r}
	s.State, s.StartedAt = StepRunning, cmp.Or(s.StartedAt, workflow.Now(ctx))
	r.show(ctx)
	err := work(s)
	if errors.Is(err, errContinue) {
		s.State = StepPending // The next run takes it up, with its start.
		return err
	}
	s.EndedAt, s.WaitingFor, s.WaitingSince, s.Deadline = workflow.Now(ctx), "", time.Time{}, time.Time{}
	switch {
	case err == nil:
		s.State = StepDone
	case temporal.IsCanceledError(err), interruption(err):
		s.State = StepStopped
	default:
		_, message := explain(err)
		s.State, s.LastError = StepFailed, text.Clip(message, 1000)
	}
	r.show(ctx)
	return err
}

// begin puts a step after those that have begun, so that the list reads in the order of events.
func (s *Status) begin(begun *Step) *Step {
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

// key tells a step from the others: by its action, or by its title if it has none.
func (s *Step) key() string { return cmp.Or(s.Action, s.Title) }

// Annotate adds what an activity has reported to its step, if that still runs.
func (s *Status) Annotate(note activities.Note) {
	for _, step := range s.Steps {
		if step.State == StepRunning && step.key() == cmp.Or(note.Action, note.Step) {
			step.WaitingFor = cmp.Or(note.WaitingFor, step.WaitingFor)
			step.LastError = cmp.Or(note.LastError, step.LastError)
		}
	}
}

func (s step) waitFor(ctx workflow.Context, what string, limit spec.Duration) {
	now := workflow.Now(ctx)
	s.WaitingFor, s.WaitingSince, s.Deadline = what, now, now.Add(time.Duration(limit))
	s.run.show(ctx)
}

// call runs an activity under the step's title.
func (s step) call(ctx workflow.Context, p policy, bound spec.Bound, activity any, args ...any) workflow.Future {
	s.waitFor(ctx, "", bound.Limit)
	return s.schedule(ctx, p, bound, s.Title, activity, args...)
}

func (s step) schedule(ctx workflow.Context, p policy, bound spec.Bound, summary string, activity any, args ...any) workflow.Future {
	r := s.run
	call := activities.Call{
		Cluster: r.status.Cluster, Identity: r.identity, Step: s.Title, Bound: bound,
		Action: s.Action, Deletes: s.deletes, Locked: r.locked,
		DryRun: r.options.DryRun, FirstContact: p.firstContact, Resumable: s.resumable && !r.inFleet, NotAfter: s.notAfter, StripAfter: r.stripAfter,
	}
	if p.stalls {
		call.Stall = r.bounds.Stall
	}
	ctx = workflow.WithActivityOptions(ctx, p.options(bound, summary))
	return workflow.ExecuteActivity(ctx, activity, append([]any{call}, args...)...)
}

// write runs an activity that changes something.
func (s step) write(ctx workflow.Context, p policy, bound spec.Bound, activity any, result any, args ...any) error {
	s.run.wrote = true
	return s.call(ctx, p, bound, activity, args...).Get(ctx, result)
}

// configure is update for a change of settings. It asks twice, and the second time reads the change back.
func (s step) configure(ctx workflow.Context, bound spec.Bound, start any, arg any) error {
	if err := s.update(ctx, bound, start, arg); err != nil || len(s.UpdateIDs) == 0 {
		return err
	}
	return s.update(ctx, bound, start, arg)
}

// update starts an EKS update and follows it, by its ID, until it is Successful.
func (s step) update(ctx workflow.Context, bound spec.Bound, start any, arg any) error {
	var op *plan.Operation
	if err := s.write(ctx, awsWrite, s.run.bounds.Busy, start, &op, arg); err != nil || op == nil {
		return err
	}
	status := &s.run.status
	status.StillRunning = append(status.StillRunning, *op)
	s.UpdateIDs = append(s.UpdateIDs, op.UpdateID)
	s.waitFor(ctx, "EKS update "+op.UpdateID, bound.Limit)
	err := s.schedule(ctx, awsWait, bound, "Wait for EKS: "+s.Title, act.AwaitUpdate, op).Get(ctx, nil)
	if err == nil {
		status.StillRunning = slices.DeleteFunc(status.StillRunning, func(o plan.Operation) bool { return o == *op })
	}
	return err
}
