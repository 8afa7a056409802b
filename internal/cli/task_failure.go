package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/failure/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/eksflow/eksflow/internal/temporal/codec"
)

const keysFix = "The command and every worker need the same keys in " + codec.KeysVariable + "."

// isMissingKeyError reports whether the command or the worker lacks an encryption key. It matches on text, since that
// is how a worker's error arrives.
func isMissingKeyError(err error) bool {
	return err != nil && strings.Contains(err.Error(), codec.ErrNoKey.Error())
}

// workflowTaskError is the error with which a worker fails the run's workflow task. Temporal keeps retrying that task.
type workflowTaskError struct{ cause string }

func (f workflowTaskError) Error() string { return "a worker picks up the run, but fails: " + f.cause }

// lastWorkflowTaskError returns a workflowTaskError if the run's last workflow task failed, and otherwise nil.
func (a *app) lastWorkflowTaskError(ctx context.Context, run *workflowservice.DescribeWorkflowExecutionResponse) error {
	// The description may be older than the first failure, so its count of attempts is no guide.
	// The history records only the first of a series of failures, and signals may follow it.
	recent, err := a.client.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx,
		&workflowservice.GetWorkflowExecutionHistoryReverseRequest{
			Namespace: a.temporal.Namespace, Execution: run.GetWorkflowExecutionInfo().GetExecution(),
			MaximumPageSize: 100,
		})
	if err != nil {
		return nil //nolint:nilerr // This only explains a silence, which the caller reports anyway.
	}
	for _, event := range recent.GetHistory().GetEvents() {
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			break
		}
		if failed := event.GetWorkflowTaskFailedEventAttributes(); failed != nil {
			return workflowTaskError{a.failureMessage(failed.GetFailure())}
		}
	}
	return nil
}

// failureMessage returns a failure's message. With encryption on, the message is in a payload.
func (a *app) failureMessage(f *failure.Failure) string {
	encoded := struct{ Message string }{f.GetMessage()}
	if payload := f.GetEncodedAttributes(); payload != nil {
		if err := a.temporal.DataConverter.FromPayload(payload, &encoded); errors.Is(err, codec.ErrNoKey) {
			return fmt.Sprintf("its encryption keys differ from this command's (%v)", err)
		}
	}
	return encoded.Message
}
