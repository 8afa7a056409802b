package nodes

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
)

// PollSurge returns the function that Surge polls, so that a test decides what happens between two polls.
func PollSurge(attempt *step.Attempt, update plan.VersionUpdate, canary bool) func(context.Context) (*Wave, error) {
	w := &wavePlanner{launcher: newLauncher(&roll{Attempt: attempt, update: update}), canary: canary}
	return func(ctx context.Context) (*Wave, error) {
		err := w.advance(ctx)
		return w.wave, err
	}
}
