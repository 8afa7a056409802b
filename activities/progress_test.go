package activities

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

func TestStallClockCarriesOverToTheNextAttempt(t *testing.T) {
	twoPodsLeft := problem.AwaitFewer("pods", 2, "two pods")
	first := &progressReporter{}
	first.RecordPoll(0, twoPodsLeft)
	first.RecordPoll(time.Hour, twoPodsLeft)
	nextAttempt := func(ctx context.Context) error {
		call := Call{Timeout: spec.Bound{Limit: spec.Duration(time.Minute)}, StallTimeout: spec.Bound{Name: "stall", Limit: spec.Duration(time.Hour)}}
		return newAttempt(ctx, call, newProgressReporter(ctx, Progress{})).Wait(ctx, func() error { return twoPodsLeft })
	}
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivity(nextAttempt)
	env.SetHeartbeatDetails(first.details())
	_, err := env.ExecuteActivity(nextAttempt)
	require.ErrorContains(t, err, "timeouts.stall")
}
