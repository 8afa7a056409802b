package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/report"
	"github.com/eksflow/eksflow/workflows"
)

// snapshot is a run at one moment, and what -o json prints.
type snapshot struct {
	runRef
	workflows.Status
	// NeedsRestart is set on an open run that this release's workers cannot replay. It reads as blocked.
	NeedsRestart bool `json:"needsRestart,omitempty"`

	// restarts is the run to restart for it: itself, or its fleet.
	restarts runRef
	// restarted is set on a run that eksflow restart began.
	restarted bool
	// holderAdvice says what to do about a holder that needs a restart.
	holderAdvice string
	// storedPlan is the plan of a closed run of another release, with the fields that only that one knew.
	storedPlan json.RawMessage
}

// MarshalJSON prefers the stored plan.
func (s snapshot) MarshalJSON() ([]byte, error) {
	type fields snapshot
	var value any = fields(s)
	if s.storedPlan != nil {
		value = struct {
			fields
			Plan json.RawMessage `json:"plan"`
		}{fields(s), s.storedPlan}
	}
	var data bytes.Buffer
	out := json.NewEncoder(&data)
	out.SetEscapeHTML(false)
	err := out.Encode(value)
	return data.Bytes(), err
}

// unanswered is a query that no worker took.
type unanswered struct{ taskQueue string }

func (u unanswered) Error() string {
	return noWorker(u.taskQueue) + " The run is safe, and goes on when a worker starts."
}

func (a *app) describe(ctx context.Context, workflowID, runID string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	described, err := a.client.DescribeWorkflow(ctx, workflowID, runID)
	if err != nil {
		return nil, err
	}
	return described.RawResponse, nil
}

func (a *app) snapshot(ctx context.Context, run runRef) (snapshot, error) {
	s := snapshot{runRef: run}
	described, err := a.describe(ctx, run.WorkflowID, run.RunID)
	if err != nil {
		return s, err
	}
	info := described.GetWorkflowExecutionInfo()
	if s.RunID = info.GetExecution().GetRunId(); info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		return a.snapshot(ctx, runRef{WorkflowID: run.WorkflowID})
	}
	listed := a.listedRunOf(info)
	switch {
	case listed.NeedsRestart:
		return stranded(listed), nil
	case listed.Open:
		err = a.query(ctx, described, &s.Status)
	default:
		s.Phase = workflows.Finished
		s.Result, err = a.result(ctx, listed)
		if err == nil && workflows.HasOtherFormat(a.temporal.Data, info.GetMemo()) {
			event, _ := a.closeEvent(ctx, s.runRef) // It has just been read.
			s.storedPlan = report.StoredPlan(a.temporal.Data, event)
		}
	}
	if err != nil {
		return s, err
	}
	if listed.Open {
		for _, pending := range described.GetPendingActivities() {
			s.Annotate(a.noteOf(pending))
		}
	}
	s.restarted, s.holderAdvice = listed.restarted, a.holderAdvice(ctx, s.Holder)
	return s, nil
}

// query asks a worker for an open run's status. It tells a worker that fails from none at all.
func (a *app) query(ctx context.Context, run *workflowservice.DescribeWorkflowExecutionResponse, status *workflows.Status) error {
	info := run.GetWorkflowExecutionInfo()
	queryCtx, cancel := context.WithTimeout(ctx, workerPatience)
	defer cancel()
	execution := info.GetExecution()
	answer, err := a.client.QueryWorkflow(queryCtx, execution.GetWorkflowId(), execution.GetRunId(), workflows.StatusQuery)
	if err == nil {
		return answer.Get(status)
	}
	if failing := a.failingTask(ctx, run); failing != nil {
		return failing
	}
	if refused, ok := errors.AsType[*serviceerror.QueryFailed](err); ok {
		return taskFailure{cmp.Or(refused.Message, a.messageOf(refused.Failure))}
	}
	_, noPoller := errors.AsType[*serviceerror.FailedPrecondition](err)
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	if noPoller || late || queryCtx.Err() != nil {
		return unanswered{info.GetTaskQueue()}
	}
	return err
}

// noteOf reads an activity's last heartbeat, which is fresher than the query's answer.
func (a *app) noteOf(pending *workflow.PendingActivityInfo) activities.Note {
	var note activities.Note
	if a.temporal.Data.FromPayloads(pending.GetHeartbeatDetails(), &note) != nil {
		return activities.Note{}
	}
	failure := pending.GetLastFailure()
	note.LastError = a.messageOf(failure)
	if failure.GetTimeoutFailureInfo() != nil {
		note.LastError = "its worker went silent, so the step was handed on"
	}
	return note
}

// result reads how a closed run ended. It needs no worker.
func (a *app) result(ctx context.Context, run listedRun) (workflows.Result, error) {
	var result workflows.Result
	err := a.client.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, &result)
	closed, ok := errors.AsType[*temporal.WorkflowExecutionError](err)
	if !ok {
		return result, err
	}
	if carried, ok := workflows.ResultIn(err); ok {
		return carried, nil
	}
	return withoutResult(run, a.terminationReason(ctx, run.runRef), closed.Unwrap()), nil
}

// observation is one attempt at a snapshot.
type observation struct {
	snapshot
	err error
}

// observe sends snapshots until ctx ends: quickly at first, for runs that are over at once.
func (a *app) observe(ctx context.Context, run runRef) <-chan observation {
	observations := make(chan observation)
	go func() {
		for began := time.Now(); ; time.Sleep(min(max(time.Since(began)/10, 100*time.Millisecond), time.Second)) {
			s, err := a.snapshot(ctx, run)
			select {
			case observations <- observation{s, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return observations
}
