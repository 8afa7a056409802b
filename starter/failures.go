package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/failure/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/eksflow/eksflow/internal/codec"
)

const keysFix = "The command and every worker need the same keys in " + codec.KeysVariable + "."

// isKeyError is true whichever side lacks the key. The worker's error arrives as text.
func isKeyError(err error) bool {
	return err != nil && strings.Contains(err.Error(), codec.ErrNoKey.Error())
}

// taskFailure is why a worker that takes the run cannot go on with it. Temporal keeps offering it.
type taskFailure struct{ cause string }

func (f taskFailure) Error() string { return "a worker takes the run, and fails: " + f.cause }

// failingTask returns a taskFailure if the run's last workflow task failed, and otherwise nil.
func (a *app) failingTask(ctx context.Context, run *workflowservice.DescribeWorkflowExecutionResponse) error {
	if run.GetPendingWorkflowTask().GetAttempt() < 2 {
		return nil
	}
	// History has only the first of a series of failures, and signals may have come since.
	newest, err := a.client.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx,
		&workflowservice.GetWorkflowExecutionHistoryReverseRequest{
			Namespace: a.temporal.Namespace, Execution: run.GetWorkflowExecutionInfo().GetExecution(), MaximumPageSize: 100,
		})
	if err != nil {
		return nil //nolint:nilerr // This only explains a silence, which the caller reports anyway.
	}
	for _, event := range newest.GetHistory().GetEvents() {
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			break
		}
		if failed := event.GetWorkflowTaskFailedEventAttributes(); failed != nil {
			return taskFailure{a.messageOf(failed.GetFailure())}
		}
	}
	return nil
}

// messageOf returns a failure's message, which with encryption is in a payload.
func (a *app) messageOf(f *failure.Failure) string {
	encoded := struct{ Message string }{f.GetMessage()}
	if payload := f.GetEncodedAttributes(); payload != nil {
		if err := a.temporal.Data.FromPayload(payload, &encoded); errors.Is(err, codec.ErrNoKey) {
			return fmt.Sprintf("its keys are not this command's (%v)", err)
		}
	}
	return encoded.Message
}
