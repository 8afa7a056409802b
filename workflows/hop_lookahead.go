package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/observe/planning"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

const (
	// maxPlanAge is how soon the hop must end after the next one's plan was begun. A gate of the default length fits,
	// and one that had to wait for a workload may not.
	maxPlanAge = time.Minute
	// maxRefreshAge is how soon that plan must begin after a refresh that followed the last old node.
	maxRefreshAge = 2 * time.Minute
)

// lookAhead is the next hop's refresh of insights and its plan, made while this hop ends. It can only confirm that the
// run may go on: anything else that it finds may be the hop's own last effects, so the run then plans again.
type lookAhead struct {
	refresh *run.Refresh
	// stop cancels what is still running.
	stop workflow.CancelFunc

	// planned yields the plan, which was begun at beganAt, when the gate had counted this many changes.
	planned workflow.Future
	beganAt time.Time
	changes int
}

func (l *lookAhead) drop() {
	if l.stop != nil {
		l.stop()
	}
	*l = lookAhead{}
}

// mayLookAhead reports whether another hop follows this one soon enough.
func (u *upgradeRun) mayLookAhead() bool {
	return u.hasNextHop && u.strategy.Soak == 0 && time.Duration(spec.SteadyOrDefault(u.strategy.Steady)) < maxPlanAge
}

// refreshAfterNodes has EKS refresh its insights as soon as the hop's last old node is gone. All that insights judge is
// then final, unless a release or a hook follows.
func (u *upgradeRun) refreshAfterNodes(ctx workflow.Context) error {
	afterNodes := func(a api.Action) bool { return a.When == api.AfterNodes }
	if !u.mayLookAhead() || u.ahead.planned != nil || slices.ContainsFunc(u.hopActions, afterNodes) ||
		!slices.ContainsFunc(u.hopActions, plan.UpdateControlPlane.Is) {
		return nil
	}
	u.ahead.refresh = u.NewRefresh()
	ctx, u.ahead.stop = workflow.WithCancel(ctx)
	u.ahead.refresh.Begin(ctx, planning.RefreshRequest{NodesOn: u.hop.Version})
	return nil
}

// checkAndLookAhead is a health gate. If the hop has no change left, the next one is planned meanwhile.
func (u *upgradeRun) checkAndLookAhead(ctx workflow.Context) error {
	if u.mayLookAhead() && u.ahead.planned == nil && u.hasMadeAllChanges() {
		u.beginPlan(ctx)
	}
	return u.Gate.Check(ctx)
}

func (u *upgradeRun) hasMadeAllChanges() bool {
	isDone := func(key string) bool {
		return slices.ContainsFunc(u.Status.Steps, func(s *api.Step) bool {
			return s.Key() == key && s.State == api.StepDone
		})
	}
	return (u.hop.Await == nil || isDone(u.hop.Await.Title())) &&
		!slices.ContainsFunc(u.hopActions, func(a api.Action) bool { return !isDone(a.ID) })
}

func (u *upgradeRun) beginPlan(ctx workflow.Context) {
	refresh := u.ahead.refresh
	if refresh == nil || !refresh.BeganWithin(ctx, maxRefreshAge) {
		refresh = u.NewRefresh()
	}
	u.ahead.drop()
	planned, result := workflow.NewFuture(ctx)
	ctx, stop := workflow.WithCancel(refresh.Share(ctx))
	u.ahead = lookAhead{
		refresh: refresh, stop: stop, planned: planned, beganAt: workflow.Now(ctx), changes: u.Gate.Changes(),
	}
	progress := u.progress
	progress.Unverified = false // The plan is used only if the hop ends well.
	workflow.Go(ctx, func(ctx workflow.Context) { result.Set(u.replan(ctx, u.UnlistedStep(replanTitle), progress)) })
}

// nextPlan returns the plan of the remaining hops: the one that was made ahead if it still holds, or else a new one.
func (u *upgradeRun) nextPlan(ctx workflow.Context, s run.Step) (*plan.Plan, error) {
	ahead := u.ahead
	u.ahead = lookAhead{}
	if ahead.planned == nil || ahead.changes != u.Gate.Changes() || workflow.Now(ctx).Sub(ahead.beganAt) > maxPlanAge {
		ahead.drop()
		return u.replan(ctx, s, u.progress)
	}
	defer ahead.drop()
	s.ShowWait(ctx, "the preflight checks", u.Timeouts.Preflight.Limit)
	var p *plan.Plan
	if ahead.planned.Get(ctx, &p) != nil || len(p.Running) > 0 {
		return u.replan(ctx, s, u.progress)
	}
	doubts := slices.DeleteFunc(slices.Clone(p.Findings), u.isAccepted)
	if len(doubts) == 0 && len(p.Hops) > 0 && p.Hops[0].Version > u.hop.Version && u.isApproved(p) {
		return p, nil
	}
	if !slices.ContainsFunc(doubts, func(f api.Finding) bool { return f.Check == plan.CheckInsights }) {
		ctx = ahead.refresh.Share(ctx)
	}
	return u.replan(ctx, s, u.progress)
}

// isAccepted reports whether a finding lets the run go on, and is in its status already.
func (u *upgradeRun) isAccepted(f api.Finding) bool {
	return !f.IsBlocking() && slices.ContainsFunc(u.Status.Plan.Findings, func(known api.Finding) bool {
		return known.Check == f.Check && known.Object == f.Object && known.Severity == f.Severity
	})
}
