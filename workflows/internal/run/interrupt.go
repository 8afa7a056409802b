package run

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
)

// isInterrupted reports whether a pause, a stop or a regression is waiting for the next safe point.
func (r *Run) isInterrupted() bool {
	return r.Status.PauseRequested || r.stopRequested || r.Gate.regression != nil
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
