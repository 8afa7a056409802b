package main

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/eksflow/eksflow/internal/temporal"
	"github.com/eksflow/eksflow/internal/temporal/codec"
	"github.com/eksflow/eksflow/workflows/api"
)

var discardLogger = slog.New(slog.DiscardHandler)

// fakeTemporal is the part of Temporal's gRPC API that the worker uses besides running workflows.
type fakeTemporal struct {
	workflowservice.UnimplementedWorkflowServiceServer

	runs             []*workflow.WorkflowExecutionInfo
	pollers          []*taskqueue.PollerInfo
	searchAttributes []string
	// activityTasks feeds the activity pollers, and activityResults receives "completed" or a failure's message.
	activityTasks   chan *workflowservice.PollActivityTaskQueueResponse
	activityResults chan string

	mu sync.Mutex
	// namespaceErrors are returned by the next calls to DescribeNamespace.
	namespaceErrors []error
	// heartbeats has the arrival of each heartbeat. The replies request a cancel from number cancelAt on.
	heartbeats []time.Time
	cancelAt   int
}

// start serves the fake, and returns worker settings that point to it.
func (f *fakeTemporal) start(t *testing.T) *settings {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	workflowservice.RegisterWorkflowServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	t.Setenv("TEMPORAL_CONFIG_FILE", filepath.Join(t.TempDir(), "absent.toml"))
	t.Setenv(codec.KeysVariable, "")
	return &settings{temporal: temporal.Settings{Address: listener.Addr().String(), TaskQueue: "queue"}}
}

// connect serves the fake, and returns a real client of it.
func (f *fakeTemporal) connect(t *testing.T) client.Client {
	temporal, err := f.start(t).connect(t.Context(), discardLogger)
	require.NoError(t, err)
	t.Cleanup(temporal.Close)
	return temporal
}

// addRun adds an UpgradeCluster run, and returns its execution.
func (f *fakeTemporal) addRun(
	t *testing.T, state enums.WorkflowExecutionStatus, memo map[string]any,
) *common.WorkflowExecution {
	fields := map[string]*common.Payload{}
	for key, value := range memo {
		payload, err := converter.GetDefaultDataConverter().ToPayload(value)
		require.NoError(t, err)
		fields[key] = payload
	}
	id := strconv.Itoa(len(f.runs))
	execution := &common.WorkflowExecution{WorkflowId: id, RunId: id}
	f.runs = append(f.runs, &workflow.WorkflowExecutionInfo{
		Execution: execution, Type: &common.WorkflowType{Name: api.UpgradeClusterType}, Status: state,
		Memo: &common.Memo{Fields: fields},
	})
	return execution
}

func (f *fakeTemporal) DescribeNamespace(
	context.Context, *workflowservice.DescribeNamespaceRequest,
) (*workflowservice.DescribeNamespaceResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.namespaceErrors) == 0 {
		return &workflowservice.DescribeNamespaceResponse{}, nil
	}
	err := f.namespaceErrors[0]
	f.namespaceErrors = f.namespaceErrors[1:]
	return nil, err
}

func (*fakeTemporal) GetSystemInfo(
	context.Context, *workflowservice.GetSystemInfoRequest,
) (*workflowservice.GetSystemInfoResponse, error) {
	return &workflowservice.GetSystemInfoResponse{}, nil
}

// ListWorkflowExecutions returns the open or the closed runs, at most one to a page.
func (f *fakeTemporal) ListWorkflowExecutions(
	_ context.Context, request *workflowservice.ListWorkflowExecutionsRequest,
) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	page := &workflowservice.ListWorkflowExecutionsResponse{}
	index, _ := strconv.Atoi(string(request.GetNextPageToken()))
	if index == len(f.runs) {
		return page, nil
	}
	page.NextPageToken = []byte(strconv.Itoa(index + 1))
	if isOpen := f.runs[index].GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING; isOpen == strings.Contains(
		request.GetQuery(), "'Running'") {
		page.Executions = f.runs[index : index+1]
	}
	return page, nil
}

func (f *fakeTemporal) DescribeWorkflowExecution(
	_ context.Context, request *workflowservice.DescribeWorkflowExecutionRequest,
) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	for _, run := range f.runs {
		if run.GetExecution().GetRunId() == request.GetExecution().GetRunId() {
			return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: run}, nil
		}
	}
	return nil, status.Error(codes.NotFound, "no such run")
}

func (f *fakeTemporal) CountWorkflowExecutions(
	_ context.Context, request *workflowservice.CountWorkflowExecutionsRequest,
) (*workflowservice.CountWorkflowExecutionsResponse, error) {
	for _, name := range f.searchAttributes {
		if strings.HasPrefix(request.GetQuery(), name+" ") {
			return &workflowservice.CountWorkflowExecutionsResponse{}, nil
		}
	}
	return nil, status.Error(codes.InvalidArgument, "invalid search attribute")
}

func (f *fakeTemporal) DescribeTaskQueue(
	context.Context, *workflowservice.DescribeTaskQueueRequest,
) (*workflowservice.DescribeTaskQueueResponse, error) {
	return &workflowservice.DescribeTaskQueueResponse{Pollers: f.pollers}, nil
}

func (f *fakeTemporal) PollActivityTaskQueue(
	ctx context.Context, _ *workflowservice.PollActivityTaskQueueRequest,
) (*workflowservice.PollActivityTaskQueueResponse, error) {
	select {
	case task := <-f.activityTasks:
		return task, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *fakeTemporal) RespondActivityTaskCompleted(
	context.Context, *workflowservice.RespondActivityTaskCompletedRequest,
) (*workflowservice.RespondActivityTaskCompletedResponse, error) {
	f.activityResults <- "completed"
	return &workflowservice.RespondActivityTaskCompletedResponse{}, nil
}

func (f *fakeTemporal) RespondActivityTaskFailed(
	_ context.Context, request *workflowservice.RespondActivityTaskFailedRequest,
) (*workflowservice.RespondActivityTaskFailedResponse, error) {
	f.activityResults <- request.GetFailure().GetMessage()
	return &workflowservice.RespondActivityTaskFailedResponse{}, nil
}
