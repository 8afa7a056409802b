package workflows_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

const replayAdvice = "a run that is open would not survive this change; see Compatibility in docs/architecture.md"

// readHistories decodes the recorded histories once, since that takes most of these tests' time.
var readHistories = sync.OnceValues(func() (map[string]*history.History, error) {
	files, err := filepath.Glob("testdata/recorded/*/*.json.gz")
	if err != nil {
		return nil, err
	}
	histories := map[string]*history.History{}
	for _, name := range files {
		h, err := readHistory(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		histories[strings.TrimPrefix(name, "testdata/recorded/")] = h
	}
	return histories, nil
})

func readHistory(name string) (*history.History, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return client.HistoryFromJSON(plain, client.HistoryJSONOptions{})
}

// recordedHistories returns the histories by SET/FILE. Tests share them, and must not change them.
func recordedHistories(t *testing.T) map[string]*history.History {
	histories, err := readHistories()
	require.NoError(t, err)
	return histories
}

// hasOtherFormat reads the last memo that the run recorded. A lock records none, and has never changed.
func hasOtherFormat(h *history.History) bool {
	for _, event := range slices.Backward(h.GetEvents()) {
		if memo := event.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo(); memo != nil {
			return protocol.HasOtherFormat(converter.GetDefaultDataConverter(), memo)
		}
	}
	return false
}

// replay returns the activities that the workflow asked for.
func replay(t *testing.T, h *history.History) ([]activityCall, error) {
	seen := &recorder{}
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Interceptors: []interceptor.WorkerInterceptor{seen}, DisableDeadlockDetection: true,
	})
	require.NoError(t, err)
	workflows.Register(replayer)
	start := h.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
	err = replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), h,
		worker.ReplayWorkflowHistoryOptions{
			OriginalExecution: workflow.Execution{ID: start.GetWorkflowId(), RunID: start.GetOriginalExecutionRunId()},
		})
	return seen.calls, err
}

func TestHistoriesOfAnotherFormatAreRefusedBeforeAnyActivity(t *testing.T) {
	refused := 0
	for name, h := range recordedHistories(t) {
		if hasOtherFormat(h) {
			refused++
			calls, err := replay(t, h)
			require.Empty(t, calls, name)
			require.ErrorContains(t, err, "eksflow restart", name)
		}
	}
	require.NotZero(t, refused)
}

// Closed runs are never replayed, so those of every format must still be read.
func TestRecordedResultsAndRequestsStillDecode(t *testing.T) {
	data := converter.GetDefaultDataConverter()
	failures := temporal.GetDefaultFailureConverter()
	for name, h := range recordedHistories(t) {
		start := h.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
		if kind := start.GetWorkflowType().GetName(); kind == protocol.NotificationType || protocol.IsWavesType(kind) ||
			kind == api.ExpireClusterType {
			continue // None is a run, and so has no Result.
		}
		request := map[string]interface{ Validate() error }{
			api.UpgradeClusterType:  &validate.Input[api.UpgradeInput]{},
			api.RollbackClusterType: &validate.Input[api.RollbackInput]{},
			api.ApplyClusterType:    &validate.Input[api.ApplyInput]{},
			api.TeardownClusterType: &validate.Input[api.TeardownInput]{},
			api.ImportClusterType:   &validate.Input[api.ImportInput]{},
			api.UpgradeFleetType:    &validate.Input[api.FleetInput]{},
		}[start.GetWorkflowType().GetName()]
		if request != nil {
			require.NoError(t, data.FromPayloads(start.GetInput(), request), name)
			require.NoError(t, request.Validate(), name)
		}

		var result api.Result
		switch last := h.GetEvents()[len(h.GetEvents())-1]; last.GetEventType() {
		case enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:
			require.NoError(t,
				data.FromPayloads(last.GetWorkflowExecutionCompletedEventAttributes().GetResult(), &result), name)
		case enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED:
			require.NoError(t,
				data.FromPayloads(last.GetWorkflowExecutionCanceledEventAttributes().GetDetails(), &result), name)
		case enums.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:
			var found bool
			result, found = api.ResultFromError(
				failures.FailureToError(last.GetWorkflowExecutionFailedEventAttributes().GetFailure()))
			require.True(t, found, name)
		default:
			continue
		}
		require.NotEmpty(t, result.Outcome, name)
		require.NotEmpty(t, result.Steps, name)
	}
}

// A request that was valid when its run began is, to a worker with stricter rules, an invalid one.
func TestOpenRunReplaysUnderStricterRules(t *testing.T) {
	replayed := 0
	for name, h := range recordedHistories(t) {
		if hasOtherFormat(h) || !strings.HasSuffix(name, "/UpgradeCluster-blocked.json.gz") {
			continue
		}
		h, err := readHistory("testdata/recorded/" + name) // A copy, which this test changes.
		require.NoError(t, err)
		input := h.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads()[0]
		input.Data = append([]byte(`{"noLongerAllowed":true,`), input.GetData()[1:]...)
		var request validate.Input[api.UpgradeInput]
		require.NoError(t, json.Unmarshal(input.GetData(), &request))
		require.Error(t, request.Validate())

		calls, err := replay(t, h)
		require.NoError(t, err, name)
		require.NotEmpty(t, calls, name)
		replayed++
	}
	require.NotZero(t, replayed)
}

func TestRecordedHistoriesReplay(t *testing.T) {
	for name, h := range recordedHistories(t) {
		if hasOtherFormat(h) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			calls, err := replay(t, h)
			require.NoError(t, err, replayAdvice)

			// Temporal compares only activities' types, so it would let an add-on's update pass for a node group's.
			for _, event := range h.GetEvents() {
				if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
					want := callOf(t, scheduled)
					// A call that is cancelled at once leaves no event.
					at := slices.IndexFunc(calls, want.sameSubject)
					require.GreaterOrEqual(t, at, 0,
						"event %d, %v, is out of order: %s", event.GetEventId(), want, replayAdvice)
					calls = calls[at+1:]
				}
			}
		})
	}
}

// typeNames is a registry that only lists.
type typeNames []string

func (n *typeNames) RegisterWorkflow(function any) {
	name := runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	*n = append(*n, name[strings.LastIndex(name, ".")+1:])
}

func TestEveryWorkflowIsRecordedOpenAndClosed(t *testing.T) {
	var registered typeNames
	workflows.Register(&registered)
	ends := []enums.EventType{
		enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, enums.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED,
		enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED,
		enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED, enums.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW,
	}
	var open, closed []string
	var reached []enums.EventType
	for _, h := range recordedHistories(t) {
		if hasOtherFormat(h) {
			continue
		}
		events := h.GetEvents()
		name := events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()
		last := events[len(events)-1].GetEventType()
		if slices.Contains(ends, last) {
			closed = append(closed, name)
			reached = append(reached, last)
		} else {
			open = append(open, name)
		}
	}
	const advice = "no set of this history format has them all; run: make record SET=NAME"
	require.Subset(t, open, registered, advice)
	require.Subset(t, closed, registered, advice)
	require.Subset(t, reached, ends, advice)
}

// activityCall is an activity's type, and its arguments as plain JSON values.
type activityCall struct {
	activity  string
	arguments []any
}

func callOf(t *testing.T, scheduled *history.ActivityTaskScheduledEventAttributes) activityCall {
	call := activityCall{activity: scheduled.GetActivityType().GetName()}
	for _, payload := range scheduled.GetInput().GetPayloads() {
		var argument any
		if len(payload.GetData()) > 0 {
			require.NoError(t, json.Unmarshal(payload.GetData(), &argument))
		}
		call.arguments = append(call.arguments, argument)
	}
	return call
}

// sameSubject compares only what says which thing a call is about, so that wording and other fields may change.
func (c activityCall) sameSubject(other activityCall) bool {
	for i := range min(len(c.arguments), len(other.arguments)) {
		ours, _ := c.arguments[i].(map[string]any)
		theirs, _ := other.arguments[i].(map[string]any)
		for _, field := range []string{"name", "id", "to"} {
			if ours[field] != nil && !reflect.DeepEqual(ours[field], theirs[field]) {
				return false
			}
		}
	}
	return c.activity == other.activity
}

// recorder records the activities that a workflow asks for.
type recorder struct {
	interceptor.WorkerInterceptorBase
	calls []activityCall
}

func (w *recorder) InterceptWorkflow(
	_ workflow.Context, next interceptor.WorkflowInboundInterceptor,
) interceptor.WorkflowInboundInterceptor {
	return &recorderInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, w}
}

type recorderInbound struct {
	interceptor.WorkflowInboundInterceptorBase
	recorder *recorder
}

func (w *recorderInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return w.Next.Init(&recorderOutbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}, w.recorder})
}

type recorderOutbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	recorder *recorder
}

func (w *recorderOutbound) ExecuteActivity(ctx workflow.Context, activity string, arguments ...any) workflow.Future {
	call := activityCall{activity: activity}
	data, err := json.Marshal(arguments)
	if err == nil {
		err = json.Unmarshal(data, &call.arguments)
	}
	if err != nil {
		panic(err) // The replayer reports it.
	}
	w.recorder.calls = append(w.recorder.calls, call)
	return w.Next.ExecuteActivity(ctx, activity, arguments...)
}
