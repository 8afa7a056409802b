package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

func sleep(ctx workflow.Context, d time.Duration, summary string) error {
	return workflow.NewTimerWithOptions(ctx, d, workflow.TimerOptions{Summary: summaryOf(summary)}).Get(ctx, nil)
}

// await is false if the time ran out first.
func await(ctx workflow.Context, limit time.Duration, summary string, met func() bool) (bool, error) {
	return workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{Timeout: limit, TimerOptions: workflow.TimerOptions{Summary: summaryOf(summary)}}, met)
}
