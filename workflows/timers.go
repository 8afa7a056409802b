package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

func sleep(ctx workflow.Context, d time.Duration, summary string) error {
	return workflow.NewTimerWithOptions(ctx, d, workflow.TimerOptions{Summary: shortSummary(summary)}).Get(ctx, nil)
}

// await waits for a condition, and returns false if the time runs out first.
func await(ctx workflow.Context, limit time.Duration, summary string, met func() bool) (bool, error) {
	return workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{Timeout: limit, TimerOptions: workflow.TimerOptions{Summary: shortSummary(summary)}}, met)
}
