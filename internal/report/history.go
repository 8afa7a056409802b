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

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/workflows"
)

// span is an activity or a timer.
type span struct {
	// activity is its type and step the title that it ran under. A timer has neither.
	activity, step    string
	summary, updateID string
	start, end        time.Time
	state             workflows.StepState
}

// past is what a history adds to a run's own account, or has in its place.
type past struct {
	data     converter.DataConverter
	spans    []*span
	requests []Request
	cluster  workflows.ClusterRef
	plan     *workflows.Plan
	// storedPlan is the one in the run's result.
	storedPlan json.RawMessage

	// byEvent has the spans of the run that is being read, and previous is the run that it continues.
	byEvent  map[int64]*span
	previous string
}

// history also reads the runs that a fleet continued from.
func (r Reader) history(ctx context.Context, run *Run) (*past, error) {
	p := &past{data: r.Data}
	for runID := run.RunID; runID != ""; runID = p.previous {
		p.byEvent, p.previous = map[int64]*span{}, ""
		for events := r.Client.GetWorkflowHistory(ctx, run.WorkflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			if isGone(err) && runID != run.RunID {
				run.Gaps = append(run.Gaps, "Temporal no longer has the first part of this run's history, so early requests are missing.")
				break
			}
			if err != nil {
				return nil, err
			}
			if at := event.GetEventTime().AsTime(); at.Before(run.StartedAt) {
				run.StartedAt = at
			}
			p.noteRequest(event)
			p.noteSpan(event)
			if plan := StoredPlan(p.data, event); plan != nil {
				p.storedPlan = plan
			}
		}
	}
	slices.SortStableFunc(p.requests, func(x, y Request) int { return x.At.Compare(y.At) })
	slices.SortStableFunc(p.spans, func(x, y *span) int { return x.start.Compare(y.start) })
	return p, nil
}

func (p *past) noteRequest(event *history.HistoryEvent) {
	request := Request{At: event.GetEventTime().AsTime()}
	if who := event.GetPrincipal(); who.GetName() != "" {
		request.Principal = strings.TrimPrefix(who.GetType()+":"+who.GetName(), ":")
	}
	switch event.GetEventType() {
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
		started := event.GetWorkflowExecutionStartedEventAttributes()
		if p.previous = started.GetContinuedExecutionRunId(); p.previous != "" {
			return
		}
		request.Action, request.Identity, request.Via = "start", started.GetIdentity(), fromRun(started.GetParentWorkflowExecution(), "")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
		update := event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest()
		// The event comes of the worker's call, so its principal would name the wrong party.
		request.Action, request.Identity, request.Via, request.Principal = update.GetInput().GetName(), update.GetMeta().GetIdentity(), "update", ""
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
		signal := event.GetWorkflowExecutionSignaledEventAttributes()
		if signal.GetSignalName() == activities.NoteSignal {
			return
		}
		request.Action, request.Identity, request.Via = signal.GetSignalName(), signal.GetIdentity(), fromRun(signal.GetExternalWorkflowExecution(), "signal")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
		cancel := event.GetWorkflowExecutionCancelRequestedEventAttributes()
		request.Action, request.Identity, request.Via = "cancel", cancel.GetIdentity(), fromRun(cancel.GetExternalWorkflowExecution(), "")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
		request.Action, request.Identity = "terminate", event.GetWorkflowExecutionTerminatedEventAttributes().GetIdentity()
	default:
		return
	}
	p.requests = append(p.requests, request)
}

func fromRun(sender *common.WorkflowExecution, otherwise string) string {
	if sender.GetWorkflowId() == "" {
		return otherwise
	}
	return "run " + sender.GetWorkflowId()
}

func (p *past) noteSpan(event *history.HistoryEvent) {
	end := func(begun int64, state workflows.StepState) *span {
		s := cmp.Or(p.byEvent[begun], &span{})
		s.end, s.state = event.GetEventTime().AsTime(), state
		return s
	}
	switch event.GetEventType() {
	case enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED, enums.EVENT_TYPE_TIMER_STARTED:
		p.begin(event)
	case enums.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
		completed := event.GetActivityTaskCompletedEventAttributes()
		if s := end(completed.GetScheduledEventId(), workflows.StepDone); p.plan == nil && strings.HasPrefix(s.activity, "Plan") {
			if plan := decode[workflows.Plan](p.data, completed.GetResult().GetPayloads(), 0); plan.Hash != "" {
				p.plan = &plan
			}
		}
	case enums.EVENT_TYPE_ACTIVITY_TASK_FAILED:
		end(event.GetActivityTaskFailedEventAttributes().GetScheduledEventId(), workflows.StepFailed)
	case enums.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
		end(event.GetActivityTaskTimedOutEventAttributes().GetScheduledEventId(), workflows.StepFailed)
	case enums.EVENT_TYPE_ACTIVITY_TASK_CANCELED:
		end(event.GetActivityTaskCanceledEventAttributes().GetScheduledEventId(), workflows.StepStopped)
	case enums.EVENT_TYPE_TIMER_FIRED:
		end(event.GetTimerFiredEventAttributes().GetStartedEventId(), workflows.StepDone)
	case enums.EVENT_TYPE_TIMER_CANCELED:
		end(event.GetTimerCanceledEventAttributes().GetStartedEventId(), workflows.StepDone)
	}
}

func (p *past) begin(event *history.HistoryEvent) {
	scheduled := event.GetActivityTaskScheduledEventAttributes()
	input := scheduled.GetInput().GetPayloads()
	call := decode[activities.Call](p.data, input, 0)
	s := &span{
		activity: scheduled.GetActivityType().GetName(), step: call.Step, start: event.GetEventTime().AsTime(),
		summary: decode[string](p.data, []*common.Payload{event.GetUserMetadata().GetSummary()}, 0),
	}
	if s.activity == "AwaitUpdate" {
		s.updateID = decode[workflows.Operation](p.data, input, 1).UpdateID
	}
	if call.Cluster.Name != "" {
		p.cluster = call.Cluster
	}
	p.spans, p.byEvent[event.GetEventId()] = append(p.spans, s), s
}

// decode gives the zero value for a payload of another shape, which only costs the timeline some detail.
func decode[T any](data converter.DataConverter, payloads []*common.Payload, i int) (value T) {
	if i >= len(payloads) || payloads[i] == nil || data.FromPayload(payloads[i], &value) != nil {
		return *new(T)
	}
	return value
}
