package run

import (
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

func (r *Run) succeed() {
	s := &r.Status
	success := r.SuccessMessage
	onlyReads := s.Spec != nil || s.Inventory != nil || s.Live != nil
	// A timer's dry run makes no plan if its preview is gone.
	planned := r.Options.DryRun && s.Plan != nil
	switch {
	case onlyReads && len(s.Attention) == 0:
		s.Outcome = api.OutcomeDone
		s.Message = success + "."
	case onlyReads:
		s.Outcome = api.OutcomeNeedsAttention
		s.Message = success + ", but not all of it."
	case planned && len(s.Plan.Blockers()) > 0:
		s.Outcome, s.Message = api.OutcomePlanBlocked,
			fmt.Sprintf("Dry run: %s would stop this plan.", text.Count(len(s.Plan.Blockers()), "blocker"))
	case planned:
		s.Outcome, s.Message = api.OutcomePlanned,
			fmt.Sprintf("Dry run: %s to make. Nothing was changed.", text.Count(len(s.Plan.Actions), "change"))
	case len(s.Attention) > 0:
		s.Outcome = api.OutcomeNeedsAttention
		s.Message = success + ", but something needs attention."
	case s.HasChanges, s.Plan == nil:
		s.Outcome = api.OutcomeDone
		s.Message = success + "."
	default:
		s.Outcome = api.OutcomeUnchanged
		s.Message = "Nothing to do. " + success + "."
	}
}

// fail records the outcome, and returns the Temporal failure that carries the Result.
func (r *Run) fail(ctx workflow.Context, cause error) error {
	s := &r.Status
	kind, message := DescribeError(cause)
	switch {
	case temporal.IsCanceledError(cause):
		s.Outcome = api.OutcomeCancelled
		message = "Cancelled."
	case kind == problem.Stopped:
		s.Outcome = api.OutcomeStopped
	case r.wrote:
		s.Outcome = api.OutcomeFailed
	case kind == problem.BadInput:
		s.Outcome = api.OutcomeBadInput
	case kind == problem.Refused:
		s.Outcome = api.OutcomeRefused
	case kind == problem.Locked:
		s.Outcome = api.OutcomeLocked
	default:
		s.Outcome = api.OutcomeFailed
	}
	if r.wrote {
		s.Message = message + "\n" + r.describeStillRunning(ctx)
		if kind == problem.BadInput || kind == problem.Refused {
			kind = problem.Failed // Those two promise that nothing changed.
		}
	} else {
		s.Message = strings.Join(slices.Concat([]string{message}, r.leftoverLines(), []string{"Nothing was changed."}),
			"\n")
	}
	if s.Outcome == api.OutcomeCancelled {
		return temporal.NewCanceledError(s.Result)
	}
	return temporal.NewNonRetryableApplicationError(s.Message, string(kind), nil, s.Result)
}

// describeStillRunning describes what continues in AWS. It asks EKS, because a write may have landed
// even though its reply was lost.
func (r *Run) describeStillRunning(ctx workflow.Context) string {
	if r.isFleet {
		return "Nothing was undone. Repeat the request to continue; finished clusters are skipped."
	}
	known := r.Status.StillRunning
	s := r.UnlistedStep("List operations still running in AWS")
	err := s.Call(ctx, FinalRead, r.Timeouts.Connect, acts.ListRunningOperations, &r.Status.StillRunning,
		r.touchesProfiles)
	var lines []string
	if err != nil {
		_, message := DescribeError(err)
		r.Status.StillRunning = known
		lines = append(lines, "Could not confirm what is running in AWS: "+message)
	} else if len(r.Status.StillRunning) == 0 {
		lines = append(lines, "Nothing is left running in AWS.")
	}
	for _, op := range r.Status.StillRunning {
		lines = append(lines, "AWS cannot stop this, and it keeps running: "+op.String()+".")
	}
	lines = append(lines, r.leftoverLines()...)
	return strings.Join(append(lines,
		"Nothing was undone. Repeat the request to continue from the cluster's present state."), "\n")
}

func (r *Run) leftoverLines() (lines []string) {
	for _, left := range r.leftovers {
		lines = append(lines, "Needs attention: "+left+".")
	}
	return lines
}
