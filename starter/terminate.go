package main

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/eksflow/eksflow/workflows"
)

// The reasons with which eksflow terminates a run. Later commands read them.
const (
	restartReason = "eksflow restart"
	cancelReason  = "eksflow cancel"
)

func isNotFound(err error) bool {
	_, absent := errors.AsType[*serviceerror.NotFound](err)
	return absent
}

// terminate ends a run with no worker's help, even if it has just continued as new. It may have ended already.
func (a *app) terminate(ctx context.Context, run listedRun, reason string) error {
	_, err := a.client.WorkflowService().TerminateWorkflowExecution(ctx, &workflowservice.TerminateWorkflowExecutionRequest{
		Namespace: a.temporal.Namespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: run.WorkflowID},
		FirstExecutionRunId: run.firstRunID, Reason: reason, Identity: userName(),
	})
	if err != nil && !isNotFound(err) {
		return failed(fmt.Errorf("end run %s: %w", run.WorkflowID, err))
	}
	return nil
}

// terminateChildren ends what a closed run had started: a fleet's runs, and locks. Temporal frees a lock only
// after a moment, and only asks a fleet's runs to stop, which one that cannot be replayed never hears.
func (a *app) terminateChildren(ctx context.Context, parent runRef, reason string) error {
	described, err := a.describe(ctx, parent.WorkflowID, parent.RunID)
	if err != nil {
		return failed(fmt.Errorf("read run %s: %w", parent.WorkflowID, err))
	}
	for _, pending := range described.GetPendingChildren() {
		started, err := a.describe(ctx, pending.GetWorkflowId(), pending.GetRunId())
		if isNotFound(err) {
			continue
		}
		if err != nil {
			return failed(fmt.Errorf("read run %s: %w", pending.GetWorkflowId(), err))
		}
		info := started.GetWorkflowExecutionInfo()
		// A child that has yet to start has no run ID, and a lock's workflow ID may be another run's by now.
		if info.GetParentExecution().GetRunId() != parent.RunID {
			continue
		}
		child := a.listedRunOf(info)
		if err := a.terminate(ctx, child, reason); err != nil {
			return err
		}
		if err := a.terminateChildren(ctx, child.runRef, reason); err != nil {
			return err
		}
	}
	return nil
}

// closeEvent is a closed run's last.
func (a *app) closeEvent(ctx context.Context, run runRef) (*history.HistoryEvent, error) {
	events := a.client.GetWorkflowHistory(ctx, run.WorkflowID, run.RunID, false, enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !events.HasNext() {
		return nil, fmt.Errorf("run %s is still open", run.WorkflowID)
	}
	return events.Next()
}

// terminationReason is empty if the run closed in another way, or Temporal does not say.
func (a *app) terminationReason(ctx context.Context, run runRef) string {
	event, _ := a.closeEvent(ctx, run)
	return event.GetWorkflowExecutionTerminatedEventAttributes().GetReason()
}

// leftAsItWas is what a terminated run could not put back.
const leftAsItWas = "An update that EKS had accepted keeps running. Nodes with the annotation eksflow.io/cordoned stay cordoned, " +
	"and a spare node stays, until a run replaces those nodes."

// withoutResult is the result of a run that was ended from outside.
func withoutResult(run listedRun, reason string, cause error) workflows.Result {
	const again = "The same request takes up from where the cluster stands."
	switch reason {
	case cancelReason:
		return workflows.Result{Outcome: workflows.Cancelled, Message: "Cancelled, with no worker.\n" + leftAsItWas + "\n" + again}
	case restartReason:
		flag := run.restartTarget().flag()
		return workflows.Result{Outcome: workflows.Cancelled, Message: fmt.Sprintf("eksflow restart ended this run.\n"+
			"  Follow the new one:        eksflow watch %s\n  If there is none, repeat:  eksflow restart %s", flag, flag)}
	}
	return workflows.Result{
		Outcome: workflows.Failed,
		Message: fmt.Sprintf("Temporal ended the run: %v.\nAn update that EKS had accepted keeps running. %s", cause, again),
	}
}
