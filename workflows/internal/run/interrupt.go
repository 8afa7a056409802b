package run

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// isInterrupted reports whether a pause, a stop or a regression is waiting for the next safe point.
func (r *Run) isInterrupted() bool {
	return r.Status.PauseRequested || r.stopRequested || r.Gate.regression != nil
}

// IsStopping reports whether the next safe point will pause or stop the run.
func (s Step) IsStopping() bool { return s.run.Status.PauseRequested || s.run.stopRequested }

// WriteUnlessInterrupted is Write for a long activity that is safe to stop anywhere. A pause, a stop or a regression
// cancels it. It reports that once the activity has ended, and the caller must then go to a safe point.
func (s Step) WriteUnlessInterrupted(
	ctx workflow.Context, p RetryPolicy, timeout spec.Timeout, activity any, args ...any,
) (interrupted bool, err error) {
	r := s.run
	writeCtx, stop := workflow.WithCancel(ctx)
	defer stop()
	workflow.Go(writeCtx, func(ctx workflow.Context) {
		if workflow.Await(ctx, func() bool { return r.isInterrupted() && r.Status.Phase == api.PhaseRunning }) == nil {
			stop()
		}
	})
	err = s.Write(writeCtx, p, timeout, activity, nil, args...)
	// Any error counts, since a cancelled activity whose worker has died ends with a timeout.
	if err != nil && writeCtx.Err() != nil && ctx.Err() == nil {
		return true, nil
	}
	return false, err
}

// UnlessInterrupted runs a read-only wait within a hop. A pause, a stop, a regression or the end of the step's
// maintenance window cancels it at once.
func (s Step) UnlessInterrupted(ctx workflow.Context, wait func(workflow.Context) workflow.Future) (err error) {
	r := s.run
	waitCtx, stop := workflow.WithCancel(ctx)
	defer stop()
	future := wait(waitCtx)
	ended := func() bool { return future.IsReady() || r.isInterrupted() }
	if s.WindowCloses.IsZero() {
		err = workflow.Await(ctx, ended)
	} else {
		left := max(s.WindowCloses.Sub(workflow.Now(ctx)), time.Millisecond)
		_, err = Await(waitCtx, left, "Wait until the maintenance window closes", ended)
	}
	switch {
	case err != nil:
		return err
	case future.IsReady():
		return future.Get(ctx, nil)
	case ended():
		return r.SafePoint(ctx)
	}
	return problem.New(problem.OutsideWindow, "the maintenance window has closed")
}
