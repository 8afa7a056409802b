package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/notify"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// maxChangesNotified is how many of a plan's changes a message lists.
	maxChangesNotified = 10
	// maxFailuresNotified is how many of a stage's tolerated failures get their own message.
	maxFailuresNotified = 5
)

// notifyingTypes are the workflow types that change clusters. The others only read, and send nothing.
var notifyingTypes = []string{
	api.UpgradeClusterType, api.RollbackClusterType, api.ApplyClusterType, api.TeardownClusterType,
	api.UpgradeFleetType,
}

// notify sends a message about the run. verb is the eksflow command to suggest, and flags follow the run's ID in it. A
// fleet speaks for its clusters, and a timer for its teardowns.
func (r *Run) notify(ctx workflow.Context, event notify.Event, details notify.Details, verb string, flags ...string) {
	info := workflow.GetInfo(ctx)
	ofTimer := info.ParentWorkflowExecution != nil && protocol.IsTimerID(info.ParentWorkflowExecution.ID)
	if r.Options.DryRun || r.inFleet || ofTimer || !slices.Contains(notifyingTypes, info.WorkflowType.Name) {
		return
	}
	if r.isFleet {
		details.Fleet = r.requested.Name
	} else {
		details.Cluster = notify.Cluster{
			Name: r.requested.Name, Region: r.requested.Region,
			Account: cmp.Or(r.Status.Cluster.Account, r.requested.KnownAccount()),
		}
	}
	details.Goal = r.Status.Goal
	details.WorkflowID = info.WorkflowExecution.ID
	details.RunID = info.WorkflowExecution.RunID
	command := []string{"eksflow", verb, "--workflow-id", text.ShellQuote(details.WorkflowID)}
	details.Command = strings.Join(append(command, flags...), " ")
	Send(ctx, event, details, &r.Status.LastNotification)
}

func (r *Run) notifyAwaitingApproval(ctx workflow.Context, s Step) {
	p := cmp.Or(r.Status.Plan, &api.Plan{})
	hash, actions := p.Hash, p.Actions
	lines := []string{fmt.Sprintf("Plan %s has %s and %s.", hash, text.Count(len(actions), "change"),
		text.Count(len(p.Findings), "finding"))}
	for _, action := range actions[:min(len(actions), maxChangesNotified)] {
		lines = append(lines, "- "+action.Title)
	}
	if more := len(actions) - maxChangesNotified; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which eksflow status shows", more))
	}
	r.notify(ctx, notify.AwaitingApproval, notify.Details{
		Step: s.Title, Deadline: s.Deadline.UTC(), PlanHash: hash, Cause: strings.Join(lines, "\n"),
	}, "approve", "--plan-hash", hash)
}

func (r *Run) notifyBlocked(ctx workflow.Context, s Step) {
	blocked := r.Status.Blocked
	r.notify(ctx, notify.Blocked,
		notify.Details{Step: blocked.Step, Deadline: s.Deadline.UTC(), Cause: blocked.Cause}, "resume")
}

// NotifyToleratedFailure reports a fleet's failed cluster at once, since the fleet itself may go on for days.
func (r *Run) NotifyToleratedFailure(ctx workflow.Context, stage *api.StageStatus, row *api.FleetCluster) {
	failed := slices.DeleteFunc(slices.Clone(stage.Clusters), func(other *api.FleetCluster) bool {
		return other.State != api.ClusterFailed
	})
	if len(failed) > maxFailuresNotified {
		return
	}
	r.notify(ctx, notify.NeedsAttention, notify.Details{
		Cluster: notify.Cluster{Name: row.Name, Region: row.Region, Account: row.Account},
		Cause:   fmt.Sprintf("Stage %s goes on, but this cluster failed: %s", stage.Name, row.Detail),
	}, "status")
}

// notifyOutcome reports how the run ended. A failure is always reported. So is the end of a run that has sent a
// message, so that nobody is left thinking that it waits.
func (r *Run) notifyOutcome(ctx workflow.Context) {
	s := &r.Status
	event, verb, isNews := notify.Failed, "status", true
	switch s.Outcome {
	case api.OutcomeDone, api.OutcomeUnchanged:
		event, verb, isNews = notify.Done, "report", r.changedAnything()
	case api.OutcomeNeedsAttention:
		// A schedule would otherwise repeat, every night, that its file skips a cluster.
		event, isNews = notify.NeedsAttention, r.changedAnything() || r.anyCluster(hasFault)
	case api.OutcomeCancelled:
		event, isNews = notify.Cancelled, r.wrote
	default: // A failure.
	}
	if !isNews && s.LastNotification == "" {
		return
	}
	lines := []string{s.Message}
	for _, item := range s.Attention {
		if !strings.Contains(s.Message, item) {
			lines = append(lines, "- "+item)
		}
	}
	for _, stage := range s.Stages {
		lines = append(lines, "Stage "+stage.Name+": "+stage.Summary())
	}
	r.notify(ctx, event, notify.Details{Outcome: s.Outcome, Cause: strings.Join(lines, "\n")}, verb)
}

// changedAnything reports whether a run that succeeded made changes. A fleet that only soaks or checks makes none.
func (r *Run) changedAnything() bool {
	if r.isFleet {
		return r.anyCluster(func(row *api.FleetCluster) bool { return !row.StartedAt.IsZero() })
	}
	return r.Status.HasChanges
}

func hasFault(row *api.FleetCluster) bool {
	return row.State == api.ClusterFailed || row.State == api.ClusterBlocked || row.Blocked
}

func (r *Run) anyCluster(test func(*api.FleetCluster) bool) bool {
	return slices.ContainsFunc(r.Status.Stages, func(stage *api.StageStatus) bool {
		return slices.ContainsFunc(stage.Clusters, test)
	})
}
