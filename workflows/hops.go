package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// upgradeRun is a run's way through the hops of an upgrade or a rollback. It does
// one hop of a plan and then plans again, as it does after every pause or obstacle.
type upgradeRun struct {
	*run
	manner spec.Manner
	order  func(*upgradeRun, plan.Hop) stages
	plan   func(workflow.Context, step, plan.Progress) (*plan.Plan, error)

	windows []spec.Window
	// fileAddons are those of an apply's file.
	fileAddons []spec.Addon

	progress plan.Progress
	approved []plan.Action
	// listed are the steps that the status shows for the remaining hops.
	listed []*Step
	// hop is the one under way, or the last.
	hop plan.Hop
}

func (r *run) newUpgradeRun(manner spec.Manner, order func(*upgradeRun, plan.Hop) stages) *upgradeRun {
	r.gate.configure(manner)
	return &upgradeRun{run: r, manner: manner, order: order}
}

// plannedBy is an upgrade's planner where one activity makes the whole plan.
func plannedBy(activity any, request plan.UpgradeRequest) func(workflow.Context, step, plan.Progress) (*plan.Plan, error) {
	return func(ctx workflow.Context, s step, progress plan.Progress) (*plan.Plan, error) {
		request.Progress = progress
		return s.planAndCheck(ctx, activity, request)
	}
}

func (s step) planAndCheck(ctx workflow.Context, activity any, args ...any) (p *plan.Plan, err error) {
	if err := s.call(ctx, awsRead, s.run.bounds.Read, activity, args...).Get(ctx, &p); err != nil {
		return nil, err
	}
	return p, s.preflight(ctx, p)
}

// preflight adds the checks' findings to a plan that moves anything.
func (s step) preflight(ctx workflow.Context, p *plan.Plan) error {
	if len(p.HopActions()) == 0 {
		return nil
	}
	return s.checkReach(ctx, p, p.Upgrade.Reach)
}

func (u *upgradeRun) planner() planner {
	return planner{
		make:  func(ctx workflow.Context, s step) (*plan.Plan, error) { return u.plan(ctx, s, u.progress) },
		order: func(p *plan.Plan) stages { return stages{u.hops(p, true)} },
		steps: hopSteps,
	}
}

func (u *upgradeRun) planAndRun(ctx workflow.Context) error {
	if err := u.reachCluster(ctx); err != nil {
		return err
	}
	p, err := u.agree(ctx, u.planner())
	if p == nil {
		return err
	}
	if err := u.runHops(ctx, p, true); err != nil {
		return err
	}
	return u.gate.finish(ctx)
}

// hops is the stage that takes the actions of every hop.
func (u *upgradeRun) hops(p *plan.Plan, fresh bool) stage {
	if p.Upgrade == nil {
		return stage{pick: stages{}.pick, run: stages{}.run}
	}
	return stage{
		pick: func(actions []plan.Action) (picked []plan.Action) {
			for _, hop := range p.Upgrade.Hops {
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

// runHops carries out an approved upgrade. If it is fresh, nothing has happened since it was planned and checked.
func (u *upgradeRun) runHops(ctx workflow.Context, approved *plan.Plan, fresh bool) error {
	u.progress.Began = approved.Upgrade.From
	u.adopt(approved)
	u.unwinds = true
	defer func() { u.unwinds = false }()
	if !fresh {
		approved = nil
	}
	for p := approved; ; p = nil {
		end, err := endOf(u.runHop(ctx, p))
		if err != nil {
			return err
		}
		switch end.state {
		case hopLast:
			u.relist(nil)
			u.cordoned = false
			return nil
		case hopDone:
			u.progress.Unverified = false
		case hopReplan:
		case hopBlocked:
			err = u.overcome(ctx, end.blocked)
		case hopPaused:
			u.gate.unwatched("the pause")
			err = u.overcome(ctx, nil)
		case hopOutsideWindow:
			u.gate.unwatched("the wait for a maintenance window")
			_, err = u.awaitWindow(ctx, u.windows, func() bool { return u.pausing || u.stopping })
		}
		if err != nil {
			return err
		}
	}
}

// runHop does the first hop of a plan, or of a new one if it is given none.
func (u *upgradeRun) runHop(ctx workflow.Context, p *plan.Plan) (hopState, error) {
	wasOpen := u.gate.isOpen()
	if err := u.openGate(ctx); err != nil {
		return 0, err
	}
	// The earlier run may have stopped in a soak, so the hop that it was on is not done yet.
	if !wasOpen && u.gate.baseline == baselineKept && u.manner.Soak > 0 {
		p, u.progress.Unverified = nil, true
	}
	if err := when(!u.gate.rollingBack, u.gate.check)(ctx); err != nil {
		return 0, err
	}
	if p == nil {
		var err error
		if p, err = u.recheck(ctx); p == nil {
			return hopReplan, err
		}
	}
	u.hop = p.Upgrade.Hops[0]
	work := func(ctx workflow.Context) error { return u.order(u, u.hop).run(ctx, inHop(u.hop, p.Actions)) }
	state := hopDone
	if len(p.Upgrade.Hops) == 1 {
		state = hopLast
	}
	if !u.gate.isOpen() || u.gate.rollingBack {
		return state, work(ctx)
	}
	return state, u.gate.watching(ctx, work)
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
	if _, err := u.admit(ctx); err != nil {
		return err
	}
	return u.gate.open(ctx)
}

// adopt makes an upgrade the one that later plans are held against.
func (u *upgradeRun) adopt(p *plan.Plan) {
	u.approved, u.listed, u.progress.Offers = p.HopActions(), hopSteps(p), p.Upgrade.Offers
}

// recheck plans what is left and checks it again. A step that was never approved voids the approval.
// It returns no plan if the run must plan once more.
func (u *upgradeRun) recheck(ctx workflow.Context) (*plan.Plan, error) {
	const title = "Check again, and plan what is left"
	p, err := u.planWhenIdle(ctx, title, func(ctx workflow.Context, title string) (p *plan.Plan, err error) {
		err = u.step(ctx, title, func(s step) (err error) {
			if p, err = u.plan(ctx, s, u.progress); err != nil {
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
	u.noteFindings(ctx, p.Findings)
	if blockers := p.Blockers(); len(blockers) > 0 {
		return nil, &obstacle{step: title, cause: refusal(blockers), findings: blockers}
	}
	u.relist(hopSteps(p))
	covered := !slices.ContainsFunc(p.Actions, func(action plan.Action) bool {
		return !slices.ContainsFunc(u.approved, func(approved plan.Action) bool { return approved.Covers(action) })
	})
	if covered {
		return p, nil
	}
	if err := u.approveAgain(ctx, p); err != nil {
		return nil, err
	}
	u.adopt(p)
	// A run whose first plan was empty has no lock yet, and no baseline.
	if !u.locked {
		return nil, u.lock(ctx)
	}
	if u.blanketApproval() && u.gate.isOpen() {
		return p, nil
	}
	u.gate.unwatched("the wait for approval")
	return nil, nil // The person may have taken days.
}

// relist drops the pending steps that a new plan no longer has.
func (u *upgradeRun) relist(steps []*Step) {
	u.status.Steps = slices.DeleteFunc(u.status.Steps, func(s *Step) bool {
		same := func(other *Step) bool { return other.key() == s.key() }
		return s.State == StepPending && slices.ContainsFunc(u.listed, same) && !slices.ContainsFunc(steps, same)
	})
}

// overcome waits for a person, at an obstacle or, with none, for a pause. It returns nil once the run may go on.
func (u *upgradeRun) overcome(ctx workflow.Context, blocked *obstacle) error {
	if blocked != nil && u.inFleet {
		return blocked.cause
	}
	word, err := u.hold(ctx, blocked)
	if err != nil {
		return err
	}
	u.progress.Forced = append(u.progress.Forced, word.ForceNodeGroups...)
	u.progress.Waived = append(u.progress.Waived, word.Waive...)
	if !word.Skip {
		u.gate.unwatched("the wait for resume")
		return nil
	}
	u.uncordonNodes(ctx)
	return u.skip(ctx, blocked)
}

// hopSteps lists each hop's actions, and then its waits.
func hopSteps(p *plan.Plan) (steps []*Step) {
	for _, hop := range p.Upgrade.Hops {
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
