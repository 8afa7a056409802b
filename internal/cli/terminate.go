package cli

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/eksflow/eksflow/workflows/api"
)

// The reasons that eksflow gives when it terminates a run. Later commands read them from the history.
const (
	restartReason = "eksflow restart"
	cancelReason  = "eksflow cancel"
)

func isNotFound(err error) bool {
	_, notFound := errors.AsType[*serviceerror.NotFound](err)
	return notFound
}

// terminate terminates a run, which needs no worker. It also works if the run has just continued as new, or has ended.
func (a *app) terminate(ctx context.Context, run listedRun, reason string) error {
	request := &workflowservice.TerminateWorkflowExecutionRequest{
		Namespace: a.temporal.Namespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: run.WorkflowID},
		FirstExecutionRunId: run.firstRunID, Reason: reason, Identity: userName(),
	}
	_, err := a.client.WorkflowService().TerminateWorkflowExecution(ctx, request)
	if err != nil && !isNotFound(err) {
		return failed(fmt.Errorf("end run %s: %w", run.WorkflowID, err))
	}
	return nil
}

// terminateChildren terminates a closed run's child workflows: a fleet's runs, and locks. Temporal frees a lock only
// after a delay, and only cancels a fleet's runs, which has no effect on a run that cannot be replayed.
func (a *app) terminateChildren(ctx context.Context, parent runRef, reason string) error {
	described, err := a.describe(ctx, parent.WorkflowID, parent.RunID)
	if err != nil {
		return failed(fmt.Errorf("read run %s: %w", parent.WorkflowID, err))
	}
	for _, pending := range described.GetPendingChildren() {
		if pending.GetParentClosePolicy() == enums.PARENT_CLOSE_POLICY_ABANDON {
			continue // A notification outlives its run.
		}
		started, err := a.describe(ctx, pending.GetWorkflowId(), pending.GetRunId())
		if isNotFound(err) {
			continue
		}
		if err != nil {
			return failed(fmt.Errorf("read run %s: %w", pending.GetWorkflowId(), err))
		}
		info := started.GetWorkflowExecutionInfo()
		// A child that has not started has no run ID, and another run may have taken a lock's workflow ID.
		if info.GetParentExecution().GetRunId() != parent.RunID {
			continue
		}
		child := a.decodeRun(info)
		if err := a.terminate(ctx, child, reason); err != nil {
			return err
		}
		if err := a.terminateChildren(ctx, child.runRef, reason); err != nil {
			return err
		}
	}
	return nil
}

// closeEvent returns the last event of a closed run.
func (a *app) closeEvent(ctx context.Context, run runRef) (*history.HistoryEvent, error) {
	events := a.client.GetWorkflowHistory(ctx, run.WorkflowID, run.RunID, false,
		enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !events.HasNext() {
		return nil, fmt.Errorf("run %s is still open", run.WorkflowID)
	}
	return events.Next()
}

// terminationReason returns why a run was terminated, or "" if it was not or the reason cannot be read.
func (a *app) terminationReason(ctx context.Context, run runRef) string {
	event, _ := a.closeEvent(ctx, run)
	return event.GetWorkflowExecutionTerminatedEventAttributes().GetReason()
}

// terminationLeftovers describes what a terminated run could not clean up.
const terminationLeftovers = "An update that EKS had accepted keeps running. " +
	"Nodes with the annotation eksflow.io/cordoned stay cordoned, " +
	"and surge nodes stay, until a run replaces those nodes."

// terminatedResult returns a result for a run that was terminated or timed out, and so left none.
func terminatedResult(run listedRun, reason string, cause error) api.Result {
	const again = "Repeat the request to continue from the cluster's present state."
	switch reason {
	case cancelReason:
		return api.Result{
			Outcome: api.OutcomeCancelled,
			Message: "Cancelled, with no worker.\n" + terminationLeftovers + "\n" + again,
		}
	case restartReason:
		flag := run.restartTarget().selectorFlags()
		return api.Result{Outcome: api.OutcomeCancelled, Message: fmt.Sprintf("eksflow restart ended this run.\n"+
			"  Follow the new one:        eksflow watch %s\n  If there is none, repeat:  eksflow restart %s", flag,
			flag)}
	}
	return api.Result{
		Outcome: api.OutcomeFailed,
		Message: fmt.Sprintf("Temporal ended the run: %v.\nAn update that EKS had accepted keeps running. %s",
			cause, again),
	}
}
