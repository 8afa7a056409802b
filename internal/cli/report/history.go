package report

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// activityCall is what the report reads from every activity's first argument.
type activityCall struct {
	Cluster api.ClusterRef `json:"cluster"`
	Step    string         `json:"step"`
}

// span is an activity or a timer.
type span struct {
	// activity is the activity's type, and step the title of its step. Both are empty for a timer.
	activity, step    string
	summary, updateID string
	start, end        time.Time
	state             api.StepState
}

// runHistory is what a run's history adds to its status, or provides if there is no status.
type runHistory struct {
	data     converter.DataConverter
	spans    []*span
	requests []Request
	cluster  api.ClusterRef
	plan     *api.Plan
	// storedPlan is the raw plan in the run's result.
	storedPlan json.RawMessage

	// byEvent holds the spans of the run being read, by event ID. previousRunID is the run that it continued from.
	byEvent       map[int64]*span
	previousRunID string
}

// readHistory reads a run's history, including that of the runs it continued from.
func (r Reader) readHistory(ctx context.Context, run *Run) (*runHistory, error) {
	p := &runHistory{data: r.Data}
	for runID := run.RunID; runID != ""; runID = p.previousRunID {
		p.byEvent = map[int64]*span{}
		p.previousRunID = ""
		events := r.Client.GetWorkflowHistory(ctx, run.WorkflowID, runID, false,
			enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			if isNotFound(err) && runID != run.RunID {
				run.Gaps = append(run.Gaps,
					"Temporal no longer has the first part of this run's history, so early requests are missing.")
				break
			}
			if err != nil {
				return nil, err
			}
			if at := event.GetEventTime().AsTime(); at.Before(run.StartedAt) {
				run.StartedAt = at
			}
			p.addRequest(event)
			p.addSpanEvent(event)
			if plan := StoredPlan(p.data, event); plan != nil {
				p.storedPlan = plan
			}
		}
	}
	slices.SortStableFunc(p.requests, func(x, y Request) int { return x.At.Compare(y.At) })
	slices.SortStableFunc(p.spans, func(x, y *span) int { return x.start.Compare(y.start) })
	return p, nil
}

func (p *runHistory) addRequest(event *history.HistoryEvent) {
	request := Request{At: event.GetEventTime().AsTime()}
	if who := event.GetPrincipal(); who.GetName() != "" {
		request.Principal = strings.TrimPrefix(who.GetType()+":"+who.GetName(), ":")
	}
	switch event.GetEventType() {
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
		started := event.GetWorkflowExecutionStartedEventAttributes()
		p.previousRunID = started.GetContinuedExecutionRunId()
		if p.previousRunID != "" {
			return
		}
		request.Action = "start"
		request.Identity = started.GetIdentity()
		request.Via = senderRun(started.GetParentWorkflowExecution(), "")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
		update := event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest()
		// The worker writes this event, so its principal is the worker's and not the sender's.
		request.Action = update.GetInput().GetName()
		request.Identity = update.GetMeta().GetIdentity()
		request.Via = "update"
		request.Principal = ""
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
		signal := event.GetWorkflowExecutionSignaledEventAttributes()
		if signal.GetSignalName() == protocol.ProgressSignal {
			return // Activities send it, so it is not a client's request.
		}
		request.Action = signal.GetSignalName()
		request.Identity = signal.GetIdentity()
		request.Via = senderRun(signal.GetExternalWorkflowExecution(), "signal")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
		cancel := event.GetWorkflowExecutionCancelRequestedEventAttributes()
		request.Action = "cancel"
		request.Identity = cancel.GetIdentity()
		request.Via = senderRun(cancel.GetExternalWorkflowExecution(), "")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
		request.Action = "terminate"
		request.Identity = event.GetWorkflowExecutionTerminatedEventAttributes().GetIdentity()
	default:
		return
	}
	p.requests = append(p.requests, request)
}

// senderRun returns "run ID" if a workflow sent the request, and otherwise the fallback.
func senderRun(sender *common.WorkflowExecution, fallback string) string {
	if sender.GetWorkflowId() == "" {
		return fallback
	}
	return "run " + sender.GetWorkflowId()
}

func (p *runHistory) addSpanEvent(event *history.HistoryEvent) {
	end := func(startEventID int64, state api.StepState) *span {
		s := cmp.Or(p.byEvent[startEventID], &span{})
		s.end = event.GetEventTime().AsTime()
		s.state = state
		return s
	}
	switch event.GetEventType() {
	case enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED, enums.EVENT_TYPE_TIMER_STARTED:
		p.startSpan(event)
	case enums.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
		completed := event.GetActivityTaskCompletedEventAttributes()
		s := end(completed.GetScheduledEventId(), api.StepDone)
		if p.plan == nil && strings.HasPrefix(s.activity, "Plan") {
			if plan := decode[api.Plan](p.data, completed.GetResult().GetPayloads(), 0); plan.Hash != "" {
				p.plan = &plan
			}
		}
	case enums.EVENT_TYPE_ACTIVITY_TASK_FAILED:
		end(event.GetActivityTaskFailedEventAttributes().GetScheduledEventId(), api.StepFailed)
	case enums.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
		end(event.GetActivityTaskTimedOutEventAttributes().GetScheduledEventId(), api.StepFailed)
	case enums.EVENT_TYPE_ACTIVITY_TASK_CANCELED:
		end(event.GetActivityTaskCanceledEventAttributes().GetScheduledEventId(), api.StepStopped)
	case enums.EVENT_TYPE_TIMER_FIRED:
		end(event.GetTimerFiredEventAttributes().GetStartedEventId(), api.StepDone)
	case enums.EVENT_TYPE_TIMER_CANCELED:
		end(event.GetTimerCanceledEventAttributes().GetStartedEventId(), api.StepDone)
	default: // No other event starts or ends a span.
	}
}

func (p *runHistory) startSpan(event *history.HistoryEvent) {
	scheduled := event.GetActivityTaskScheduledEventAttributes()
	input := scheduled.GetInput().GetPayloads()
	call := decode[activityCall](p.data, input, 0)
	s := &span{
		activity: scheduled.GetActivityType().GetName(), step: call.Step, start: event.GetEventTime().AsTime(),
		summary: decode[string](p.data, []*common.Payload{event.GetUserMetadata().GetSummary()}, 0),
	}
	if activityCategory(s.activity) == categoryEKS {
		s.updateID = decode[struct{ UpdateID string }](p.data, input, 1).UpdateID
	}
	if call.Cluster.Name != "" {
		p.cluster = call.Cluster
	}
	p.spans = append(p.spans, s)
	p.byEvent[event.GetEventId()] = s
}

// decode returns payload i, or the zero value if it is missing or of another type. That only costs the timeline some
// detail.
func decode[T any](data converter.DataConverter, payloads []*common.Payload, i int) (value T) {
	if i >= len(payloads) || payloads[i] == nil || data.FromPayload(payloads[i], &value) != nil {
		return *new(T)
	}
	return value
}
