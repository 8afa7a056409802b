package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

const (
	// maxListedBlockers and maxBlockerText bound a row. The cluster's own dry run has all of its findings.
	maxListedBlockers = 5
	maxBlockerText    = 300
)

// checkNextMinors plans the next minor of each cluster that has not been checked yet. Whole plans enter the history,
// so the run continues as new when that is long.
func (l *listRun) checkNextMinors(ctx workflow.Context) error {
	return l.Step(ctx, "Check each cluster's next minor", func(s run.Step) error {
		var pending []*api.ListedCluster
		for i := range l.list.Clusters {
			if c := &l.list.Clusters[i]; c.Next == nil {
				pending = append(pending, c)
			}
		}
		left := len(pending)
		s.WaitingSince = workflow.Now(ctx)
		err := run.InParallel(ctx, readParallel, pending, func(ctx workflow.Context, c *api.ListedCluster) error {
			if left < len(pending) && historyIsLong(ctx) {
				return run.ErrContinueAsNew
			}
			s.WaitingFor = text.Count(left, "cluster")
			c.Next = l.checkNextMinor(ctx, *c)
			left--
			return ctx.Err()
		})
		if errors.Is(err, run.ErrContinueAsNew) {
			return cmp.Or(ctx.Err(), inventory.Fit(&l.list), err)
		}
		return err
	})
}

func (l *listRun) checkNextMinor(ctx workflow.Context, c api.ListedCluster) *api.NextMinor {
	next := &api.NextMinor{Version: c.Version + 1, State: api.NextNotChecked}
	if !c.CanUpgrade() {
		return next
	}
	if calendar := l.list.Calendar; len(calendar) > 0 && c.Version == calendar[len(calendar)-1].Version {
		return &api.NextMinor{State: api.NextNone}
	}
	p, err := l.planUpgrade(ctx, c, next.Version)
	if err != nil {
		l.list.Unread = append(l.list.Unread, api.Unread{
			Account: c.Account, Region: c.Region, Cluster: c.Name, Part: api.PartNext, Reason: unreadReason(err),
		})
		return next
	}
	blockers := p.Blockers()
	next.State = api.NextReady
	// A read-only worker always defers the check of its permissions, which says nothing about the cluster.
	if slices.ContainsFunc(p.Findings, func(f api.Finding) bool {
		return f.Deferred && f.Check != plan.CheckPermissions
	}) {
		next.State = api.NextPartlyChecked
	}
	next.BlockerCount = len(blockers)
	for _, f := range blockers[:min(len(blockers), maxListedBlockers)] {
		next.State = api.NextBlocked
		next.Blockers = append(next.Blockers, api.Finding{
			Check: f.Check, Severity: f.Severity, Object: text.Truncate(f.Object, maxBlockerText),
			Message: text.Truncate(f.Message, maxBlockerText), Fix: text.Truncate(f.Fix, maxBlockerText),
		})
	}
	return next
}

// planUpgrade returns the plan of a child dry run.
func (l *listRun) planUpgrade(ctx workflow.Context, c api.ListedCluster, to api.Version) (*api.Plan, error) {
	limit := 2*l.Timeouts.Connect.Limit + l.Timeouts.Read.Limit + l.Timeouts.Preflight.Limit
	childCtx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:               workflow.GetInfo(ctx).WorkflowExecution.ID + "/plan/" + c.Key(),
		WorkflowExecutionTimeout: time.Duration(limit),
		ParentClosePolicy:        enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		StaticSummary:            text.EscapeMarkdown(fmt.Sprintf("Dry run: %s to %s", c.Name, to)),
	})
	var result api.Result
	err := workflow.ExecuteChildWorkflow(childCtx, api.UpgradeClusterType, api.UpgradeInput{
		Cluster: l.in.RefOf(c), Version: api.Target(to),
		RunOptions: api.RunOptions{DryRun: true, Timeouts: l.in.Timeouts},
	}).Get(ctx, &result)
	return result.Plan, err
}
