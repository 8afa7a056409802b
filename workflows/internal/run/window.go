package run

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// NextOpening returns the present or next maintenance window, or zero if there are none. It is a side effect, since
// two workers may have different time zone tables.
func NextOpening(ctx workflow.Context, windows []api.Window) (opening spec.Opening, err error) {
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
	opening, err := NextOpening(ctx, windows)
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
