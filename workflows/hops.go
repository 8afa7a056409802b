package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/observe/planning"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// upgradeRun runs the hops of an upgrade or a rollback. It plans again after each hop, pause and block.
type upgradeRun struct {
	*run.Run
	strategy api.UpgradeStrategy
	order    func(*upgradeRun, plan.Hop) run.Stages
	replan   func(workflow.Context, run.Step, upgrade.Progress) (*plan.Plan, error)

	windows []api.Window
	// fileAddons are the add-ons in an apply's file.
	fileAddons []api.Addon
	// releases are those that move with the cluster.
	releases []api.Release

	progress upgrade.Progress
	approved []api.Action
	// pendingSteps are the steps that the status shows for the remaining hops.
	pendingSteps []*api.Step
	// hop is the running hop, or the last one that ran, and hopActions are its actions.
	hop        plan.Hop
	hopActions []api.Action
	// awaitsFix is set if that hop's plan has a finding that one of its steps may fix.
	awaitsFix bool
	// hasNextHop is set if another hop follows that one, and ahead is what has been done for it so far.
	hasNextHop bool
	ahead      lookAhead
	// sample, if set, is the workloads' health during the locked plan.
	sample workflow.Future
}

func newUpgradeRun(r *run.Run, strategy api.UpgradeStrategy, order func(*upgradeRun, plan.Hop) run.Stages) *upgradeRun {
	r.Gate.Configure(strategy)
	return &upgradeRun{Run: r, strategy: strategy, order: order}
}

// plannerFor returns a planning function that calls one activity, and then the preflight. If the request
// may upgrade the control plane, EKS refreshes its insights during both.
func plannerFor(
	activity any, request upgrade.Request,
) func(workflow.Context, run.Step, upgrade.Progress) (*plan.Plan, error) {
	return func(ctx workflow.Context, s run.Step, progress upgrade.Progress) (*plan.Plan, error) {
		request.Progress = progress
		if request.Version != 0 || request.Relative == api.Next {
			refresh := s.Refresh(ctx)
			refresh.Begin(ctx, planning.RefreshRequest{Target: cmp.Or(request.Version, progress.Target)})
			ctx = refresh.Share(ctx)
		}
		return planWithPreflight(ctx, s, activity, request)
	}
}

func (u *upgradeRun) planner() run.Planner {
	return run.Planner{
		MakePlan: func(ctx workflow.Context, s run.Step) (*plan.Plan, error) {
			p, err := u.replan(ctx, s, u.progress)
			if err != nil {
				return p, err
			}
			u.fixVersions(p)
			if len(p.Running) > 0 {
				u.sample = nil // An update in progress would lower the baseline.
			}
			return p, nil
		},
		Order: func(p *plan.Plan) run.Stages { return run.Stages{u.hops(p, true)} },
		Steps: hopSteps,
		OnLocked: func(ctx workflow.Context, p *plan.Plan) {
			if p.HasChanges() && len(p.Running) == 0 {
				u.sample = u.Gate.BeginSample(ctx)
			}
		},
	}
}

func (u *upgradeRun) planAndRun(ctx workflow.Context) error {
	if err := u.Connect(ctx); err != nil {
		return err
	}
	p, err := u.PlanApproveAndLock(ctx, u.planner())
	if p == nil {
		return err
	}
	if err := u.runHops(ctx, p, true); err != nil {
		return err
	}
	return u.Gate.Finish(ctx)
}

// hops returns the stage that handles the actions of every hop.
func (u *upgradeRun) hops(p *plan.Plan, fresh bool) run.Stage {
	if p.Upgrade == nil {
		return run.Stage{Pick: run.Stages{}.Pick, Run: run.Stages{}.Run}
	}
	return run.Stage{
		Pick: func(actions []api.Action) (picked []api.Action) {
			for _, hop := range p.Hops {
				picked = append(picked, u.order(u, hop).Pick(inHop(hop, actions))...)
			}
			return picked
		},
		Run: func(ctx workflow.Context, _ []api.Action) error { return u.runHops(ctx, p, fresh) },
	}
}

func inHop(hop plan.Hop, actions []api.Action) []api.Action {
	return run.Where(func(a api.Action) bool { return a.Hop == hop.Version })(actions)
}

// runHops runs an approved upgrade. fresh means that nothing has changed since it was planned and checked.
func (u *upgradeRun) runHops(ctx workflow.Context, approved *plan.Plan, fresh bool) error {
	u.progress.Began = approved.Upgrade.From
	u.setApproved(approved)
	if !fresh {
		approved = nil
	}
	next := func(ctx workflow.Context) (run.HopState, error) {
		state, err := u.runHop(ctx, approved)
		approved = nil // Every later hop is planned again.
		if err == nil && state == run.HopDone {
			u.progress.Unverified = false
		} else {
			u.ahead.drop()
		}
		return state, err
	}
	if err := u.LoopOverHops(ctx, run.HopLoop{Next: next, Windows: u.windows, OnResume: u.applyResume}); err != nil {
		return err
	}
	u.dropPendingSteps(nil)
	return nil
}

// applyResume passes a resume's options on to the next plan.
func (u *upgradeRun) applyResume(resume api.Resume) {
	u.progress.Forced = append(u.progress.Forced, resume.ForceNodeGroups...)
	u.progress.Waived = append(u.progress.Waived, resume.Waive...)
}

// runHop runs the first hop of p. If p is nil, it plans first.
func (u *upgradeRun) runHop(ctx workflow.Context, p *plan.Plan) (run.HopState, error) {
	wasOpen := u.Gate.IsOpen()
	if err := u.openGate(ctx); err != nil {
		return 0, err
	}
	// The earlier run may have stopped during a soak, so its hop is not done yet.
	if !wasOpen && u.Gate.IsInherited() && u.strategy.Soak > 0 {
		p = nil
		u.progress.Unverified = true
	}
	if err := run.When(!u.Gate.RollingBack, u.Gate.Check)(ctx); err != nil {
		return 0, err
	}
	if p == nil {
		var err error
		if p, err = u.replanAndCheck(ctx); p == nil {
			return run.HopReplan, err
		}
	}
	if u.hop.Version != p.Hops[0].Version && !u.Gate.RollingBack {
		u.Holds.BeginHop()
	}
	u.Holds.NotePlan(p)
	u.hop = p.Hops[0]
	u.hopActions = inHop(u.hop, p.Actions)
	u.hasNextHop = len(p.Hops) > 1
	u.awaitsFix = slices.ContainsFunc(p.Findings, func(f api.Finding) bool { return f.MayBeFixedBy != "" })
	work := func(ctx workflow.Context) error { return u.order(u, u.hop).Run(ctx, u.hopActions) }
	state := run.HopDone
	if !u.hasNextHop {
		state = run.HopLast
	}
	if !u.Gate.IsOpen() || u.Gate.RollingBack {
		return state, work(ctx)
	}
	return state, u.Gate.WhileWatching(ctx, work)
}

// openGate takes the baseline just before the first change, which may have to wait for a window.
func (u *upgradeRun) openGate(ctx workflow.Context) error {
	if u.Gate.IsOpen() {
		return nil
	}
	if len(u.approved) == 0 {
		return u.Gate.Inherit(ctx)
	}
	if err := u.Gate.TryChecks(ctx); err != nil {
		return err
	}
	if _, err := u.RequireOpenWindow(ctx, u.windows); err != nil {
		return err
	}
	return u.Gate.OpenWith(ctx, u.sample)
}

// setApproved makes p the approved plan, with which later plans are compared.
func (u *upgradeRun) setApproved(p *plan.Plan) {
	u.approved = plan.HopActions(&p.Plan)
	u.pendingSteps = hopSteps(p)
	u.fixVersions(p)
}

// fixVersions makes later plans keep the target, the add-on versions and the images that p has chosen.
func (u *upgradeRun) fixVersions(p *plan.Plan) {
	u.progress.Fix(p.Upgrade)
	if u.InFleet() {
		u.Gate.Rollout = p.Upgrade.To
	}
}

const replanTitle = "Check again, and plan what is left"

// replanAndCheck plans the remaining hops and runs their preflight. An action that was never approved needs a new
// approval. It returns no plan if the run must plan once more.
func (u *upgradeRun) replanAndCheck(ctx workflow.Context) (*plan.Plan, error) {
	p, err := u.PlanWhenIdle(ctx, replanTitle, func(ctx workflow.Context, title string) (p *plan.Plan, err error) {
		err = u.Step(ctx, title, func(s run.Step) (err error) {
			if p, err = u.nextPlan(ctx, s); err != nil {
				return err
			}
			return run.Stages{u.hops(p, false)}.Sort(p)
		})
		return p, err
	})
	if err != nil {
		return nil, err
	}
	u.Status.StillRunning = nil
	u.RecordFindings(ctx, p.Findings)
	if blockers := p.Blockers(); len(blockers) > 0 {
		return nil, run.BlockedByFindings(replanTitle, blockers)
	}
	u.dropPendingSteps(hopSteps(p))
	if u.isApproved(p) {
		return p, nil
	}
	if err := u.ApproveAgain(ctx, p); err != nil {
		return nil, err
	}
	u.setApproved(p)
	// A run whose first plan was empty has no lock yet, and no baseline.
	if !u.IsLocked() {
		return nil, u.Lock(ctx)
	}
	if u.ApprovesAnyPlan() && u.Gate.IsOpen() {
		return p, nil
	}
	u.Gate.NoteUnwatched("the wait for approval")
	return nil, nil // Approval may have taken days.
}

// isApproved reports whether the approved plan covers every action of a later one.
func (u *upgradeRun) isApproved(p *plan.Plan) bool {
	return !slices.ContainsFunc(p.Actions, func(action api.Action) bool {
		return !slices.ContainsFunc(u.approved, func(approved api.Action) bool {
			return plan.ApprovalCovers(approved, action)
		})
	})
}

// dropPendingSteps removes the pending steps that a new plan no longer has.
func (u *upgradeRun) dropPendingSteps(steps []*api.Step) {
	u.Status.Steps = slices.DeleteFunc(u.Status.Steps, func(s *api.Step) bool {
		same := func(other *api.Step) bool { return other.Key() == s.Key() }
		return s.State == api.StepPending && slices.ContainsFunc(u.pendingSteps, same) &&
			!slices.ContainsFunc(steps, same)
	})
}

// hopSteps lists the steps of each hop: its actions, and then its waits.
func hopSteps(p *plan.Plan) (steps []*api.Step) {
	for _, hop := range p.Hops {
		for _, action := range inHop(hop, p.Actions) {
			steps = append(steps, run.PendingStep(action))
		}
		if hop.Await != nil {
			steps = append(steps, &api.Step{Title: hop.Await.Title(), State: api.StepPending})
		}
		steps = append(steps, &api.Step{Title: verifyTitle(hop.Expect), State: api.StepPending})
	}
	return steps
}
