package run

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// nextOpening returns the present or next maintenance window, or zero if there are none. It is a side effect, since
// two workers may have different time zone tables.
func nextOpening(ctx workflow.Context, windows []api.Window) (opening spec.Opening, err error) {
	if len(windows) == 0 {
		return opening, nil
	}
	now := workflow.Now(ctx)
	err = workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Find the maintenance window"},
		func(workflow.Context) any {
			next, _ := spec.NextOpening(windows, now) // A zone that this worker lacks leaves it zero.
			return next
		}).Get(&opening)
	if err == nil && opening.Closes.IsZero() {
		err = problem.New(problem.Failed,
			"no maintenance window opens in the next two weeks; check the windows and their time zones")
	}
	return opening, err
}

// AwaitWindow waits until a window is open, or until the run is interrupted.
func (r *Run) AwaitWindow(
	ctx workflow.Context, windows []api.Window, interrupted func() bool,
) (waited bool, err error) {
	opening, err := nextOpening(ctx, windows)
	left := opening.Opens.Sub(workflow.Now(ctx))
	if err != nil || left <= 0 {
		return false, err
	}
	const title = "Wait for the maintenance window"
	return true, r.RecordStep(ctx, title, func(s Step) error {
		s.ShowWait(ctx, "the window that opens at "+opening.Opens.Format(time.RFC3339), api.Duration(left))
		_, err := Await(ctx, left, title, interrupted)
		return err
	})
}

// RequireOpenWindow fails unless a window is open, and returns when it closes. Activities start no disruptive write
// after that. During hops, the failure makes the run wait for the next window.
func (r *Run) RequireOpenWindow(ctx workflow.Context, windows []api.Window) (closes time.Time, err error) {
	if err := r.SafePoint(ctx); err != nil {
		return closes, err
	}
	opening, err := nextOpening(ctx, windows)
	if err == nil && opening.Opens.After(workflow.Now(ctx)) {
		err = problem.New(problem.OutsideWindow, "the maintenance window is closed")
	}
	return opening.Closes, err
}
