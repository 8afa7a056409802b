package run

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// StopSignal is the signal with which a fleet stops a child.
const StopSignal = "stop at a safe point"

var errStopped = problem.New(problem.Stopped, "its fleet stopped it at a safe point")

// IsInterruption reports whether err ends a step without being a failure: a pause, a replan, a stop or a closed window.
func IsInterruption(err error) bool {
	_, early := errors.AsType[HopEndError](err)
	return early || HasKind(err, problem.Stopped, problem.OutsideWindow)
}

// BlockedError is a failure that blocks the run until an operator resumes it.
type BlockedError struct {
	Step     string
	Cause    error
	Findings []api.Finding
	// Forceable names the groups that resume could roll past their PodDisruptionBudgets.
	Forceable []string
	// skip is called if the operator skips the step. It is nil if the step cannot be skipped.
	skip Routine
}

func (o *BlockedError) Error() string { return o.Cause.Error() }

// AsBlocked turns an activity's failure or timeout into a block. It returns any other error unchanged, which ends the
// run.
func AsBlocked(err error, step string, skip func()) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	return &BlockedError{Step: step, Cause: err, skip: func(workflow.Context) error {
		skip()
		return nil
	}}
}

// RetryAfterResume waits for a resume if err is a block, and then retries or skips the step. During hops it returns the
// block instead, so that the hop is planned again.
func (r *Run) RetryAfterResume(ctx workflow.Context, again Routine, err error) error {
	blocked, ok := errors.AsType[*BlockedError](err)
	if !ok || r.InHops {
		return err
	}
	resume, err := r.WaitForResume(ctx, blocked)
	switch {
	case err != nil:
		return err
	case resume.Skip:
		return r.Skip(ctx, blocked)
	}
	return again(ctx)
}

func (r *Run) Skip(ctx workflow.Context, blocked *BlockedError) error {
	r.Status.Skipped = append(r.Status.Skipped, blocked.Step)
	return blocked.skip(ctx)
}

// SafePoint applies a pending stop, regression or pause. It runs before each step, and between the nodes of a long
// one.
func (r *Run) SafePoint(ctx workflow.Context) error {
	if r.StopRequested {
		return errStopped
	}
	if r.Gate.regression != nil {
		return r.Gate.regression
	}
	if !r.PauseRequested || r.Status.Phase != api.Running && r.Status.Phase != api.Paused {
		return nil
	}
	if r.InHops {
		return HopEndError(HopPaused)
	}
	// Parallel steps arrive here one by one. The first that finds the others idle waits for the resume on behalf of
	// all.
	idle := func() bool {
		return !slices.ContainsFunc(r.Status.Steps, func(s *api.Step) bool { return s.State == api.StepRunning })
	}
	if err := workflow.Await(ctx, func() bool { return !r.PauseRequested || idle() }); err != nil || !r.PauseRequested {
		return err
	}
	_, err := r.WaitForResume(ctx, nil)
	return err
}

// WaitForResume waits for a resume and returns it. blocked is nil for a pause.
func (r *Run) WaitForResume(ctx workflow.Context, blocked *BlockedError) (resume api.Resume, err error) {
	// Parallel steps must not each wait for the whole timeout in turn.
	if r.resumeTimedOut != nil {
		return resume, r.resumeTimedOut
	}
	phase := api.Paused
	title := "Wait for resume (paused)"
	limit := r.Timeouts.Resume.Limit
	if blocked != nil {
		_, cause := DescribeError(blocked.Cause)
		phase, title = api.Blocked, "Wait for resume (blocked)"
		r.Status.Blocked = &api.BlockedStep{
			Step: blocked.Step, Cause: cause, Findings: blocked.Findings, Skippable: blocked.skip != nil,
			ForceNodeGroups: blocked.Forceable,
		}
	}
	err = r.RecordStep(ctx, title, func(s Step) error {
		s.ShowWait(ctx, "somebody to resume or cancel the run", limit)
		r.SetPhase(ctx, phase)
		resumed, err := Await(ctx, time.Duration(limit), title, func() bool {
			return r.pendingResume != nil || r.StopRequested
		})
		if r.StopRequested {
			return errStopped
		}
		if err == nil && !resumed {
			r.resumeTimedOut = problem.New(problem.TimedOut,
				"nobody resumed the run within %s (timeouts.resume)", limit)
			return r.resumeTimedOut
		}
		return err
	})
	if err != nil {
		return resume, err
	}
	resume = *r.pendingResume
	r.pendingResume = nil
	r.Status.Blocked = nil
	r.SetPhase(ctx, api.Running)
	return resume, nil
}

// CauseOf returns the cause of a block, for a run that fails instead of waiting for a resume.
func CauseOf(err error) error {
	if blocked, ok := errors.AsType[*BlockedError](err); ok {
		return blocked.Cause
	}
	return err
}
