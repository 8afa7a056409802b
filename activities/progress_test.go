package activities

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestStallClockCarriesOverToTheNextAttempt(t *testing.T) {
	twoPodsLeft := problem.AwaitFewer("pods", 2, "two pods")
	first := &progressReporter{}
	first.RecordPoll(0, twoPodsLeft)
	first.RecordPoll(time.Hour, twoPodsLeft)
	nextAttempt := func(ctx context.Context) error {
		call := Call{
			Timeout:      spec.Timeout{Limit: api.Duration(time.Minute)},
			StallTimeout: spec.Timeout{Name: "stall", Limit: api.Duration(time.Hour)},
		}
		return newAttempt(ctx, call, newProgressReporter(ctx, protocol.Progress{})).
			Wait(ctx, func() error { return twoPodsLeft })
	}
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivity(nextAttempt)
	env.SetHeartbeatDetails(first.details())
	_, err := env.ExecuteActivity(nextAttempt)
	require.ErrorContains(t, err, "timeouts.stall")
}
