package main

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/limits"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func (f *fakeTemporal) RecordActivityTaskHeartbeat(
	context.Context, *workflowservice.RecordActivityTaskHeartbeatRequest,
) (*workflowservice.RecordActivityTaskHeartbeatResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heartbeats = append(f.heartbeats, time.Now())
	return &workflowservice.RecordActivityTaskHeartbeatResponse{CancelRequested: len(f.heartbeats) >= f.cancelAt}, nil
}

func (f *fakeTemporal) RespondActivityTaskCanceled(
	context.Context, *workflowservice.RespondActivityTaskCanceledRequest,
) (*workflowservice.RespondActivityTaskCanceledResponse, error) {
	f.activityResults <- "cancelled"
	return &workflowservice.RespondActivityTaskCanceledResponse{}, nil
}

// runUntilCancelled runs a real activity on a real worker, and requests a cancel in the reply to one heartbeat. It
// returns how the activity ended, and when each heartbeat arrived.
func runUntilCancelled(t *testing.T, c *steptest.Cluster, cancelAt int, name string, arg any) (string, []time.Time) {
	fake := &fakeTemporal{
		activityTasks: make(chan *workflowservice.PollActivityTaskQueueResponse), activityResults: make(chan string, 1),
		cancelAt: cancelAt,
	}
	run := fake.addRun(t, enums.WORKFLOW_EXECUTION_STATUS_RUNNING, memoWithState("running"))
	data := converter.GetDefaultDataConverter()
	var s settings
	s.temporal.DataConverter = data
	options := s.workerOptions("test", nil)
	options.DisableWorkflowWorker = true
	w := worker.New(fake.connect(t), "queue", options)
	w.RegisterActivity(activities.New(c.AWS.Pool(), limits.Limits{}))
	require.NoError(t, w.Start())
	defer w.Stop()

	input, err := data.ToPayloads(activities.Call{
		Cluster: api.ClusterRef{Name: "shop", Region: "us-west-2"}, Locked: true,
		Timeout: spec.Timeout{Limit: api.Duration(time.Minute)},
	}, arg)
	require.NoError(t, err)
	fake.activityTasks <- &workflowservice.PollActivityTaskQueueResponse{
		TaskToken: []byte("token"), WorkflowExecution: run, Attempt: 1, Input: input,
		WorkflowType:  &common.WorkflowType{Name: api.UpgradeClusterType},
		ActivityType:  &common.ActivityType{Name: name},
		ScheduledTime: timestamppb.Now(), StartedTime: timestamppb.Now(),
		StartToCloseTimeout: durationpb.New(time.Hour), HeartbeatTimeout: durationpb.New(10 * time.Second),
	}
	result := <-fake.activityResults
	fake.mu.Lock()
	defer fake.mu.Unlock()
	return result, fake.heartbeats
}

func TestWaitingStepSendsOneHeartbeatInThreeSeconds(t *testing.T) {
	c := steptest.New(t)
	c.AWS.Respond("GET /clusters/shop/updates/u", `{"update":{"status":"InProgress"}}`)
	result, heartbeats := runUntilCancelled(t, c, 2, "AwaitUpdate", api.Operation{UpdateID: "u"})
	require.Equal(t, "cancelled", result)
	require.Len(t, heartbeats, 2, "the first reply with a cancel ends the step")
	// A slow machine can only widen the gap.
	require.GreaterOrEqual(t, heartbeats[1].Sub(heartbeats[0]), 3*time.Second)
}

func TestCancelThatAConfirmationFindsEndsTheStepAsCancelled(t *testing.T) {
	const update = "POST /clusters/shop/addons/coredns/update"
	c := steptest.New(t)
	c.AWS.Respond("GET /clusters/shop/updates", "{}")
	c.AWS.Respond("GET /clusters/shop/addons/coredns", `{"addon":{"addonName":"coredns","addonVersion":"v1"}}`)
	c.AWS.Fail(update, http.StatusConflict, "ResourceInUseException", "Addon is in use")
	result, heartbeats := runUntilCancelled(t, c, 3, "StartAddonUpdate", plan.VersionUpdate{
		Resource: api.Resource{Kind: api.ResourceAddon, Name: "coredns"}, From: "v1", To: "v2",
	})
	require.Equal(t, "cancelled", result)
	require.LessOrEqual(t, len(heartbeats), 4, "the first reply with a cancel is passed on to the SDK")
	require.NotEmpty(t, c.AWS.Requests(update))
}
