package run

import (
	"errors"
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
)

// DescribeError returns an error's kind and message, without Temporal's wrappers.
func DescribeError(err error) (problem.Kind, string) {
	if err == nil {
		return "", ""
	}
	if own, ok := errors.AsType[*problem.Error](err); ok {
		return own.Kind, own.Message
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return problem.Kind(failure.Type()), failure.Message()
	}
	return problem.Failed, err.Error()
}

// HasKind reports whether an error is of one of the kinds.
func HasKind(err error, kinds ...problem.Kind) bool {
	kind, _ := DescribeError(err)
	return slices.Contains(kinds, kind)
}

// failedInActivity reports whether an activity failed with one of the kinds. It is false for a cancel or a pause.
func failedInActivity(err error, kinds ...problem.Kind) bool {
	_, fromActivity := errors.AsType[*temporal.ApplicationError](err)
	return fromActivity && HasKind(err, kinds...)
}

// orCancelled returns the cancellation in place of an error that would have been retried without it. Temporal does not
// retry an activity once it is asked to cancel, and reports that attempt's error instead.
func orCancelled(ctx workflow.Context, err error) error {
	failure, ok := errors.AsType[*temporal.ActivityError](err)
	if !ok || ctx.Err() == nil || failure.RetryState() != enums.RETRY_STATE_CANCEL_REQUESTED {
		return err
	}
	if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok && cause.NonRetryable() {
		return err
	}
	return ctx.Err()
}
