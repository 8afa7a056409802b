package run

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// Sleep waits on a timer that the Web UI labels with summary.
func Sleep(ctx workflow.Context, d time.Duration, summary string) error {
	return workflow.NewTimerWithOptions(ctx, d, workflow.TimerOptions{Summary: shortSummary(summary)}).Get(ctx, nil)
}

// Await waits for a condition, and returns false if the time runs out first.
func Await(ctx workflow.Context, limit time.Duration, summary string, met func() bool) (bool, error) {
	return workflow.AwaitWithOptions(ctx,
		workflow.AwaitOptions{Timeout: limit, TimerOptions: workflow.TimerOptions{Summary: shortSummary(summary)}}, met)
}
