package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/spec"
)

// upgradeRun runs the hops of an upgrade or a rollback. It plans again after each hop, pause and block.
type upgradeRun struct {
	*run
	strategy spec.Manner
	order    func(*upgradeRun, plan.Hop) stages
	replan   func(workflow.Context, step, upgrade.Progress) (*plan.Plan, error)

	windows []spec.Window
	// fileAddons are the add-ons in an apply's file.
	fileAddons []spec.Addon

	progress upgrade.Progress
	approved []plan.Action
	// pendingSteps are the steps that the status shows for the remaining hops.
	pendingSteps []*Step
	// hop is the running hop, or the last one that ran.
	hop plan.Hop
}

func newUpgradeRun(r *run, strategy spec.Manner, order func(*upgradeRun, plan.Hop) stages) *upgradeRun {
	r.gate.configure(strategy)
	return &upgradeRun{run: r, strategy: strategy, order: order}
}

// plannedBy returns a planning function that calls one activity, and then the preflight.
func plannedBy(activity any, request upgrade.Request) func(workflow.Context, step, upgrade.Progress) (*plan.Plan, error) {
	return func(ctx workflow.Context, s step, progress upgrade.Progress) (*plan.Plan, error) {
		request.Progress = progress
		return planAndCheck(ctx, s, activity, request)
	}
}

func planAndCheck(ctx workflow.Context, s step, activity any, args ...any) (p *plan.Plan, err error) {
	if err := s.call(ctx, AWSRead, s.run.timeouts.Read, activity, args...).Get(ctx, &p); err != nil {
		return nil, err
	}
	return p, preflightHops(ctx, s, p)
}

// preflightHops adds the preflight's findings to a plan that has hops.
func preflightHops(ctx workflow.Context, s step, p *plan.Plan) error {
	if len(p.HopActions()) == 0 {
		return nil
	}
	return runPreflight(ctx, s, p, p.HopScope)
}

func (u *upgradeRun) planner() planner {
	return planner{
		makePlan: func(ctx workflow.Context, s step) (*plan.Plan, error) { return u.replan(ctx, s, u.progress) },
		order:    func(p *plan.Plan) stages { return stages{u.hops(p, true)} },
		steps:    hopSteps,
	}
}

func (u *upgradeRun) planAndRun(ctx workflow.Context) error {
	if err := u.connect(ctx); err != nil {
		return err
	}
	p, err := u.planApproveAndLock(ctx, u.planner())
	if p == nil {
		return err
	}
	if err := u.runHops(ctx, p, true); err != nil {
		return err
	}
	return u.gate.finish(ctx)
}

// hops returns the stage that handles the actions of every hop.
func (u *upgradeRun) hops(p *plan.Plan, fresh bool) stage {
	if p.Upgrade == nil {
		return stage{pick: stages{}.pick, run: stages{}.run}
	}
	return stage{
		pick: func(actions []plan.Action) (picked []plan.Action) {
			for _, hop := range p.Hops {
				picked = append(picked, u.order(u, hop).pick(inHop(hop, actions))...)
			}
			return picked
		},
		run: func(ctx workflow.Context, _ []plan.Action) error { return u.runHops(ctx, p, fresh) },
	}
}

func inHop(hop plan.Hop, actions []plan.Action) []plan.Action {
	return where(func(a plan.Action) bool { return a.Hop == hop.Version })(actions)
}

// runHops runs an approved upgrade. fresh means that nothing has changed since it was planned and checked.
func (u *upgradeRun) runHops(ctx workflow.Context, approved *plan.Plan, fresh bool) error {
	u.progress.Began = approved.Upgrade.From
	u.setApproved(approved)
	u.inHops = true
	defer func() { u.inHops = false }()
	if !fresh {
		approved = nil
	}
	for p := approved; ; p = nil {
		end, err := hopEndOf(u.runHop(ctx, p))
		if err != nil {
			return err
		}
		switch end.state {
		case hopLast:
			u.dropPendingSteps(nil)
			u.mayHaveCordons = false
			return nil
		case hopDone:
			u.progress.Unverified = false
		case hopReplan:
		case hopBlocked:
			err = u.handleInterruption(ctx, end.blocked)
		case hopPaused:
			u.gate.noteUnwatched("the pause")
			err = u.handleInterruption(ctx, nil)
		case hopOutsideWindow:
			u.gate.noteUnwatched("the wait for a maintenance window")
			_, err = u.awaitWindow(ctx, u.windows, func() bool { return u.pauseRequested || u.stopRequested })
		}
		if err != nil {
			return err
		}
	}
}

// runHop runs the first hop of p. If p is nil, it plans first.
func (u *upgradeRun) runHop(ctx workflow.Context, p *plan.Plan) (hopState, error) {
	wasOpen := u.gate.isOpen()
	if err := u.openGate(ctx); err != nil {
		return 0, err
	}
	// The earlier run may have stopped during a soak, so its hop is not done yet.
	if !wasOpen && u.gate.baseline == baselineKept && u.strategy.Soak > 0 {
		p, u.progress.Unverified = nil, true
	}
	if err := when(!u.gate.rollingBack, u.gate.check)(ctx); err != nil {
		return 0, err
	}
	if p == nil {
		var err error
		if p, err = u.replanAndCheck(ctx); p == nil {
			return hopReplan, err
		}
	}
	u.hop = p.Hops[0]
	work := func(ctx workflow.Context) error { return u.order(u, u.hop).run(ctx, inHop(u.hop, p.Actions)) }
	state := hopDone
	if len(p.Hops) == 1 {
		state = hopLast
	}
	if !u.gate.isOpen() || u.gate.rollingBack {
		return state, work(ctx)
	}
	return state, u.gate.whileWatching(ctx, work)
}

// openGate takes the baseline just before the first change, which may have to wait for a window.
func (u *upgradeRun) openGate(ctx workflow.Context) error {
	if u.gate.isOpen() {
		return nil
	}
	if len(u.approved) == 0 {
		return u.gate.inherit(ctx)
	}
	if err := u.gate.tryChecks(ctx); err != nil {
		return err
	}
	if _, err := u.requireOpenWindow(ctx); err != nil {
		return err
	}
	return u.gate.open(ctx)
}

// setApproved makes p the approved plan, with which later plans are compared.
func (u *upgradeRun) setApproved(p *plan.Plan) {
	u.approved, u.pendingSteps, u.progress.AddonVersions = p.HopActions(), hopSteps(p), p.Upgrade.AddonVersions
}

// replanAndCheck plans the remaining hops and runs their preflight. An action that was never approved needs a new approval.
// It returns no plan if the run must plan once more.
func (u *upgradeRun) replanAndCheck(ctx workflow.Context) (*plan.Plan, error) {
	const title = "Check again, and plan what is left"
	p, err := u.planWhenIdle(ctx, title, func(ctx workflow.Context, title string) (p *plan.Plan, err error) {
		err = u.step(ctx, title, func(s step) (err error) {
			if p, err = u.replan(ctx, s, u.progress); err != nil {
				return err
			}
			return stages{u.hops(p, false)}.sort(p)
		})
		return p, err
	})
	if err != nil {
		return nil, err
	}
	u.status.StillRunning = nil
	u.recordFindings(ctx, p.Findings)
	if blockers := p.Blockers(); len(blockers) > 0 {
		return nil, &blockedError{step: title, cause: blockersError(blockers), findings: blockers}
	}
	u.dropPendingSteps(hopSteps(p))
	covered := !slices.ContainsFunc(p.Actions, func(action plan.Action) bool {
		return !slices.ContainsFunc(u.approved, func(approved plan.Action) bool { return plan.ApprovalCovers(approved, action) })
	})
	if covered {
		return p, nil
	}
	if err := u.approveAgain(ctx, p); err != nil {
		return nil, err
	}
	u.setApproved(p)
	// A run whose first plan was empty has no lock yet, and no baseline.
	if !u.locked {
		return nil, u.lock(ctx)
	}
	if u.approvesAnyPlan() && u.gate.isOpen() {
		return p, nil
	}
	u.gate.noteUnwatched("the wait for approval")
	return nil, nil // Approval may have taken days.
}

// dropPendingSteps removes the pending steps that a new plan no longer has.
func (u *upgradeRun) dropPendingSteps(steps []*Step) {
	u.status.Steps = slices.DeleteFunc(u.status.Steps, func(s *Step) bool {
		same := func(other *Step) bool { return other.key() == s.key() }
		return s.State == StepPending && slices.ContainsFunc(u.pendingSteps, same) && !slices.ContainsFunc(steps, same)
	})
}

// handleInterruption waits for a resume after a block or a pause, and applies its options. blocked is nil for a pause.
func (u *upgradeRun) handleInterruption(ctx workflow.Context, blocked *blockedError) error {
	if blocked != nil && u.inFleet {
		return blocked.cause
	}
	resume, err := u.waitForResume(ctx, blocked)
	if err != nil {
		return err
	}
	u.progress.Forced = append(u.progress.Forced, resume.ForceNodeGroups...)
	u.progress.Waived = append(u.progress.Waived, resume.Waive...)
	if !resume.Skip {
		u.gate.noteUnwatched("the wait for resume")
		return nil
	}
	u.uncordonNodes(ctx)
	return u.skip(ctx, blocked)
}

// hopSteps lists the steps of each hop: its actions, and then its waits.
func hopSteps(p *plan.Plan) (steps []*Step) {
	for _, hop := range p.Hops {
		for _, action := range inHop(hop, p.Actions) {
			steps = append(steps, pendingStep(action))
		}
		if hop.Await != nil {
			steps = append(steps, &Step{Title: hop.Await.Title(), State: StepPending})
		}
		steps = append(steps, &Step{Title: verifyTitle(hop.Expect), State: StepPending})
	}
	return steps
}
