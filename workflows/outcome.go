package workflows

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

func (r *run) succeed() {
	s, reached := &r.status, r.successMessage
	switch {
	case s.Spec != nil && len(s.Attention) == 0:
		s.Outcome, s.Message = Done, reached+"."
	case s.Spec != nil:
		s.Outcome, s.Message = NeedsAttention, reached+", but not all of it."
	case r.options.DryRun && len(s.Plan.Blockers()) > 0:
		s.Outcome, s.Message = PlanBlocked, fmt.Sprintf("Dry run: %s would stop this plan.", text.Count(len(s.Plan.Blockers()), "blocker"))
	case r.options.DryRun:
		s.Outcome, s.Message = Planned, fmt.Sprintf("Dry run: %s to make. Nothing was changed.", text.Count(len(s.Plan.Actions), "change"))
	case len(s.Attention) > 0:
		s.Outcome, s.Message = NeedsAttention, reached+", but something needs attention."
	case s.HasChanges, s.Plan == nil:
		s.Outcome, s.Message = Done, reached+"."
	default:
		s.Outcome, s.Message = Unchanged, "Nothing to do. "+reached+"."
	}
}

// fail records the outcome, and returns the Temporal failure that carries the Result.
func (r *run) fail(ctx workflow.Context, cause error) error {
	s := &r.status
	kind, message := describeError(cause)
	switch {
	case temporal.IsCanceledError(cause):
		s.Outcome, message = Cancelled, "Cancelled."
	case kind == problem.Stopped:
		s.Outcome = Stopped
	case r.wrote:
		s.Outcome = Failed
	case kind == problem.BadInput:
		s.Outcome = BadInput
	case kind == problem.Refused:
		s.Outcome = Refused
	case kind == problem.Locked:
		s.Outcome = Locked
	default:
		s.Outcome = Failed
	}
	if r.wrote {
		s.Message = message + "\n" + r.describeStillRunning(ctx)
		if kind == problem.BadInput || kind == problem.Refused {
			kind = problem.Failed // Those two promise that nothing changed.
		}
	} else {
		s.Message = message + "\nNothing was changed."
	}
	if s.Outcome == Cancelled {
		return temporal.NewCanceledError(s.Result)
	}
	return temporal.NewNonRetryableApplicationError(s.Message, string(kind), nil, s.Result)
}

// describeStillRunning describes what continues in AWS. It asks EKS, because a write may have landed even though its reply
// was lost.
func (r *run) describeStillRunning(ctx workflow.Context) string {
	if r.isFleet {
		return "Nothing was undone. Repeat the request to continue; finished clusters are skipped."
	}
	known := r.status.StillRunning
	s := step{run: r, Step: &Step{Title: "List operations still running in AWS"}}
	err := s.call(ctx, finalRead, r.timeouts.Connect, act.ListRunningOperations, r.touchesProfiles).Get(ctx, &r.status.StillRunning)
	var lines []string
	if err != nil {
		_, message := describeError(err)
		r.status.StillRunning = known
		lines = append(lines, "Could not confirm what is running in AWS: "+message)
	} else if len(r.status.StillRunning) == 0 {
		lines = append(lines, "Nothing is left running in AWS.")
	}
	for _, op := range r.status.StillRunning {
		lines = append(lines, "AWS cannot stop this, and it keeps running: "+op.String()+".")
	}
	for _, left := range r.leftovers {
		lines = append(lines, "Needs attention: "+left+".")
	}
	return strings.Join(append(lines, "Nothing was undone. Repeat the request to continue from the cluster's present state."), "\n")
}

// describeError returns an error's kind and message, without Temporal's wrappers.
func describeError(err error) (problem.Kind, string) {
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

func hasKind(err error, kinds ...problem.Kind) bool {
	kind, _ := describeError(err)
	return slices.Contains(kinds, kind)
}

// failedInActivity reports whether an activity failed with one of the kinds. It is false for a cancel or a pause.
func failedInActivity(err error, kinds ...problem.Kind) bool {
	_, verdict := errors.AsType[*temporal.ApplicationError](err)
	return verdict && hasKind(err, kinds...)
}

// ResultIn returns the Result in the error of a run that failed or was cancelled.
func ResultIn(err error) (result Result, found bool) {
	if failure, ok := errors.AsType[detailedError](err); ok && failure.HasDetails() {
		found = failure.Details(&result) == nil
	}
	return result, found
}

// detailedError is the SDK's ApplicationError or CanceledError. Naming those would make this package import the SDK.
type detailedError interface {
	error
	HasDetails() bool
	Details(...any) error
}
