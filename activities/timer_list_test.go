package activities

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestUnreadableTimerCountsOnlyForAListedCluster(t *testing.T) {
	const key = "123456789012/us-west-2/shop"
	var timer client.WorkflowExecutionDescription // It has no memo to decode.
	timer.WorkflowExecution.ID = api.TimerPrefix + key
	timer.Status = enums.WORKFLOW_EXECUTION_STATUS_RUNNING

	var runs OpenRuns
	runs.addTimer(&timer, []string{"123456789012/us-west-2/blog"})
	require.Zero(t, runs.Undecodable)
	runs.addTimer(&timer, []string{key})
	require.Equal(t, 1, runs.Undecodable)
}
