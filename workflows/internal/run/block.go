package run

import (
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// StopSignal is the signal with which a fleet or a long run stops its child.
const StopSignal = "stop at a safe point"

var errStopped = problem.New(problem.Stopped, "its fleet stopped it at a safe point")

// IsInterruption reports whether err ends a step without being a failure: a pause, a replan, a stop or a closed window.
func IsInterruption(err error) bool {
	_, early := errors.AsType[hopEndError](err)
	return early || HasKind(err, problem.Stopped, problem.OutsideWindow)
}

// blockedError is a failure that blocks the run until an operator resumes it.
type blockedError struct {
	step     string
	cause    error
	findings []api.Finding
	// forceable names the groups that resume could roll past their PodDisruptionBudgets.
	forceable []string
	// skip is called if the operator skips the step. It is nil if the step cannot be skipped.
	skip Routine
}

func (e *blockedError) Error() string { return e.cause.Error() }

// AsBlocked turns an activity's failure or timeout into a block, and returns any other error unchanged. onSkip is
// called if the operator skips the step. forceable names the node groups that the status offers to force.
func AsBlocked(err error, step string, onSkip func(), forceable ...string) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	skip := func(workflow.Context) error {
		onSkip()
		return nil
	}
	return &blockedError{step: step, cause: err, forceable: forceable, skip: skip}
}

// BlockedByFindings returns a block that cannot be skipped. The operator must fix or waive the blockers.
func BlockedByFindings(step string, blockers []api.Finding) error {
	return &blockedError{step: step, cause: BlockersError(blockers), findings: blockers}
}

// WaitWhilePaused shows the run as paused, and waits for a resume. It is for a fleet, which has its own safe points.
func (r *Run) WaitWhilePaused(ctx workflow.Context) error {
	_, err := r.waitForResume(ctx, nil)
	return err
}

// RetryAfterResume waits for a resume if err is a block, and then retries or skips the step. During hops it returns the
// block instead, so that the hop is planned again.
func (r *Run) RetryAfterResume(ctx workflow.Context, again Routine, err error) error {
	blocked, ok := errors.AsType[*blockedError](err)
	if !ok || r.inHops {
		return err
	}
	resume, err := r.waitForResume(ctx, blocked)
	switch {
	case err != nil:
		return err
	case resume.Skip:
		return r.skipStep(ctx, blocked)
	}
	return again(ctx)
}

func (r *Run) skipStep(ctx workflow.Context, blocked *blockedError) error {
	r.Status.Skipped = append(r.Status.Skipped, blocked.step)
	return blocked.skip(ctx)
}

// SafePoint applies a pending stop, regression or pause. It runs before each step, and between the nodes of a long
// one.
func (r *Run) SafePoint(ctx workflow.Context) error {
	if r.stopRequested {
		return errStopped
	}
	if r.Gate.regression != nil {
		return r.Gate.regression
	}
	if !r.Status.PauseRequested || r.Status.Phase != api.PhaseRunning && r.Status.Phase != api.PhasePaused {
		return nil
	}
	if r.inHops {
		return EndHop(hopPaused)
	}
	// Parallel steps arrive here one by one. The first that finds the others idle waits for the resume on behalf of
	// all.
	idle := func() bool {
		running := 0
		for _, s := range r.Status.Steps {
			if s.State == api.StepRunning {
				running++
			}
		}
		return running <= r.idleSteps
	}
	if err := workflow.Await(ctx, func() bool {
		return !r.Status.PauseRequested || idle()
	}); err != nil || !r.Status.PauseRequested {
		return err
	}
	return r.WaitWhilePaused(ctx)
}

// waitForResume waits for a resume and returns it. blocked is nil for a pause.
func (r *Run) waitForResume(ctx workflow.Context, blocked *blockedError) (resume api.Resume, err error) {
	// Parallel steps must not each wait for the whole timeout in turn.
	if r.resumeTimedOut != nil {
		return resume, r.resumeTimedOut
	}
	phase := api.PhasePaused
	title := "Wait for resume (paused)"
	limit := r.Timeouts.Resume.Limit
	if blocked != nil {
		_, cause := DescribeError(blocked.cause)
		phase = api.PhaseBlocked
		title = "Wait for resume (blocked)"
		r.Status.Blocked = &api.BlockedStep{
			Step: blocked.step, Cause: cause, Findings: blocked.findings, Skippable: blocked.skip != nil,
			ForceNodeGroups: blocked.forceable,
		}
	}
	err = r.RecordStep(ctx, title, func(s Step) error {
		s.ShowWait(ctx, "somebody to resume or cancel the run", limit)
		r.SetPhase(ctx, phase)
		if blocked != nil {
			r.notifyBlocked(ctx, s)
		}
		resumed, err := Await(ctx, time.Duration(limit), title, func() bool {
			return r.pendingResume != nil || r.stopRequested
		})
		if r.stopRequested {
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
	r.SetPhase(ctx, api.PhaseRunning)
	return resume, nil
}

// causeOf returns the cause of a block, for a run that fails instead of waiting for a resume.
func causeOf(err error) error {
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		return blocked.cause
	}
	return err
}
