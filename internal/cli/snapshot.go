package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/cli/report"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// snapshot is a run's status at one moment. It is what -o json prints.
type snapshot struct {
	runRef
	api.Status
	// NeedsRestart is set on an open run that this release's workers cannot replay. Its phase is blocked.
	NeedsRestart bool `json:"needsRestart,omitempty"`

	// restartTarget is the run to restart if NeedsRestart is set: this run, or its fleet.
	restartTarget runRef
	// restarted is set on a run that eksflow restart started.
	restarted bool
	// lockHolderAdvice says what to do if the run that holds the lock needs a restart.
	lockHolderAdvice string
	// storedPlan is the raw plan of another release's closed run. It keeps the fields that this release does not know.
	storedPlan json.RawMessage
}

// MarshalJSON encodes the snapshot, with the stored plan in place of the decoded one if there is one.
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
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return data.Bytes(), err
}

// noWorkerError means that no worker answered a query.
type noWorkerError struct{ taskQueue string }

func (u noWorkerError) Error() string {
	return noWorkerMessage(u.taskQueue) + " The run is safe, and continues when a worker starts."
}

func (a *app) describe(
	ctx context.Context, workflowID, runID string,
) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	described, err := a.client.DescribeWorkflow(ctx, workflowID, runID)
	if err != nil {
		return nil, err
	}
	return described.RawResponse, nil
}

// readSnapshot reads a run's status: from a worker if it is open, and from its result if it is closed.
func (a *app) readSnapshot(ctx context.Context, run runRef) (snapshot, error) {
	s := snapshot{runRef: run}
	described, err := a.describe(ctx, run.WorkflowID, run.RunID)
	if err != nil {
		return s, err
	}
	info := described.GetWorkflowExecutionInfo()
	s.RunID = info.GetExecution().GetRunId()
	if info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		return a.readSnapshot(ctx, runRef{WorkflowID: run.WorkflowID})
	}
	listed := a.decodeRun(info)
	switch {
	case listed.NeedsRestart:
		return needsRestartSnapshot(listed), nil
	case listed.Open:
		err = a.queryStatus(ctx, described, &s.Status)
	default:
		s.Phase = api.PhaseFinished
		s.Result, err = a.readResult(ctx, listed)
		if err == nil && protocol.HasOtherFormat(a.temporal.DataConverter, info.GetMemo()) {
			event, _ := a.closeEvent(ctx, s.runRef) // The result was just read from this event.
			s.storedPlan = report.StoredPlan(a.temporal.DataConverter, event)
		}
	}
	if err != nil {
		return s, err
	}
	if listed.Open {
		for _, pending := range a.pendingActivities(ctx, described) {
			protocol.ApplyProgress(&s.Status, a.heartbeatProgress(pending))
		}
		// The run's own clock stands still between its events, so it cannot see a step overrun.
		s.ExpectedEnd = estimate.ExpectedEnd(&s.Status, time.Now())
	}
	a.noteLocalTTL(s.Plan)
	if s.Expiry != nil { // The ttl may have been changed since the run recorded it.
		timer, err := a.readTimer(ctx, s.Expiry.WorkflowID)
		if err != nil {
			return s, err
		}
		s.Expiry = timer.Expiry
	}
	s.restarted = listed.restarted
	s.lockHolderAdvice = a.lockHolderAdvice(ctx, s.Holder)
	return s, nil
}

// queryStatus asks a worker for an open run's status. It returns a workflowTaskError if the worker fails, and a
// noWorkerError if there is none.
func (a *app) queryStatus(
	ctx context.Context, run *workflowservice.DescribeWorkflowExecutionResponse, status any,
) error {
	info := run.GetWorkflowExecutionInfo()
	queryCtx, cancel := context.WithTimeout(ctx, workerTimeout)
	defer cancel()
	execution := info.GetExecution()
	answer, err := a.client.QueryWorkflow(queryCtx, execution.GetWorkflowId(), execution.GetRunId(), api.StatusQuery)
	if err == nil {
		return answer.Get(status)
	}
	if failing := a.lastWorkflowTaskError(ctx, run); failing != nil {
		return failing
	}
	if queryFailed, ok := errors.AsType[*serviceerror.QueryFailed](err); ok {
		return workflowTaskError{cmp.Or(queryFailed.Message, a.failureMessage(queryFailed.Failure))}
	}
	_, noPoller := errors.AsType[*serviceerror.FailedPrecondition](err)
	_, timedOut := errors.AsType[*serviceerror.DeadlineExceeded](err)
	if noPoller || timedOut || queryCtx.Err() != nil {
		return noWorkerError{info.GetTaskQueue()}
	}
	return err
}

// pendingActivities returns a run's pending activities, and those of its parts that can be read.
func (a *app) pendingActivities(
	ctx context.Context, run *workflowservice.DescribeWorkflowExecutionResponse,
) []*workflow.PendingActivityInfo {
	pending := run.GetPendingActivities()
	for _, child := range run.GetPendingChildren() {
		if protocol.IsWavesType(child.GetWorkflowTypeName()) {
			waves, _ := a.describe(ctx, child.GetWorkflowId(), child.GetRunId())
			pending = append(pending, waves.GetPendingActivities()...)
		}
	}
	return pending
}

// heartbeatProgress returns the progress in an activity's last heartbeat, which is more recent than the status query's.
func (a *app) heartbeatProgress(pending *workflow.PendingActivityInfo) protocol.Progress {
	var note protocol.Progress
	if a.temporal.DataConverter.FromPayloads(pending.GetHeartbeatDetails(), &note) != nil {
		return protocol.Progress{}
	}
	failure := pending.GetLastFailure()
	note.LastError = a.failureMessage(failure)
	if failure.GetTimeoutFailureInfo() != nil {
		note.LastError = "its worker stopped sending heartbeats, so the step is being retried"
	}
	return note
}

// readResult returns the result of a closed run. It needs no worker.
func (a *app) readResult(ctx context.Context, run listedRun) (api.Result, error) {
	var result api.Result
	err := a.client.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, &result)
	closed, ok := errors.AsType[*temporal.WorkflowExecutionError](err)
	if !ok {
		return result, err
	}
	if stored, ok := api.ResultFromError(err); ok {
		return stored, nil
	}
	return terminatedResult(run, a.terminationReason(ctx, run.runRef), closed.Unwrap()), nil
}

// snapshotResult is a snapshot, or the error from reading it.
type snapshotResult struct {
	snapshot
	err error
}

// pollSnapshots sends snapshots until ctx ends. It polls quickly at first, so that a short run's end is seen promptly.
func (a *app) pollSnapshots(ctx context.Context, run runRef) <-chan snapshotResult {
	observations := make(chan snapshotResult)
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 1.2, Cap: time.Second, Steps: math.MaxInt}
	go func() {
		_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) { // Only ctx ends it.
			s, err := a.readSnapshot(ctx, run)
			select {
			case observations <- snapshotResult{s, err}:
			case <-ctx.Done():
			}
			return false, nil
		})
	}()
	return observations
}
