package workflows

import (
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/notify"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// notify sends a message about the preview. Its teardowns send none of their own. verb is the eksflow command to
// suggest, and flags follow the cluster in it.
func (t *ttlTimer) notify(ctx workflow.Context, event notify.Event, details notify.Details, verb, flags string) {
	cluster := t.in.Cluster
	execution := workflow.GetInfo(ctx).WorkflowExecution
	details.Goal = fmt.Sprintf("Tear down %s (%s) at the end of its ttl", cluster.Name, cluster.Region)
	details.Cluster = notify.Cluster{Name: cluster.Name, Region: cluster.Region, Account: cluster.Account}
	details.WorkflowID = execution.ID
	details.RunID = execution.RunID
	details.Command = fmt.Sprintf("eksflow %s %s --region %s --account %s%s", verb, text.ShellQuote(cluster.Name),
		text.ShellQuote(cluster.Region), text.ShellQuote(cluster.Account), flags)
	run.Send(ctx, event, details, &t.lastNotification)
}

// notifyExpiring warns of the teardown, given the result of its dry run.
func (t *ttlTimer) notifyExpiring(ctx workflow.Context, dryRun api.Result) {
	lines := []string{"The cluster will be torn down, unless its ttl is extended. Volumes are kept."}
	switch dryRun.Outcome {
	case api.OutcomePlanned:
	case api.OutcomePlanBlocked:
		lines = append(lines, "As things are, that teardown would be blocked:")
		for _, blocker := range dryRun.Plan.Blockers() {
			lines = append(lines, "- "+blocker.String())
		}
	default:
		lines = append(lines, "A dry run of that teardown failed: "+dryRun.Message)
	}
	t.notify(ctx, notify.Expiring, notify.Details{Deadline: t.At, Cause: strings.Join(lines, "\n")}, "ttl",
		" --extend 4h")
}

func (t *ttlTimer) notifyOverdue(ctx workflow.Context, result api.Result) {
	workflow.GetLogger(ctx).Error("A cluster's ttl ran out, and it was not torn down", "Outcome", result.Outcome)
	t.notify(ctx, notify.Failed, notify.Details{
		Outcome: result.Outcome, Step: "Wait to try the teardown again", Deadline: t.RetryAt,
		Cause: "The ttl ran out, but the teardown did not finish, so what is left goes on costing money.\n" +
			result.Message,
	}, "status", "")
}

// notifyEnded reports the last teardown. One that found the preview gone is news only after an earlier message.
func (t *ttlTimer) notifyEnded(ctx workflow.Context, result api.Result) {
	outcome, lines := result.Outcome, []string{result.Message}
	for _, item := range result.Attention {
		lines = append(lines, "- "+item)
	}
	for _, survivor := range result.Survivors {
		switch {
		case !survivor.Intended:
		case survivor.Kind == api.AWSVPC: // Nobody reads this teardown's result, and the timer will not try again.
			outcome, lines = api.OutcomeNeedsAttention, append(lines, "- kept: "+survivor.String())
		case slices.Contains([]api.AWSResourceKind{api.AWSVolume, api.AWSNATGateway, api.AWSAddress}, survivor.Kind):
			lines = append(lines, "- kept, and still billed: "+survivor.String())
		case survivor.Kind == api.AWSRole: // It costs nothing, but still grants access.
			lines = append(lines, "- kept: "+survivor.String())
		}
	}
	event := notify.Done
	if outcome == api.OutcomeNeedsAttention {
		event = notify.NeedsAttention
	} else if !result.HasChanges && t.lastNotification == "" {
		return
	}
	t.notify(ctx, event, notify.Details{Outcome: outcome, Cause: strings.Join(lines, "\n")}, "status", "")
}

// shortCause returns why a teardown did not succeed, cut to fit a memo.
func shortCause(result api.Result) string {
	return text.Truncate(text.OneLine(result.Message), 600)
}
