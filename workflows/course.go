package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// course is a run's way through the hops of an upgrade or a rollback. It does
// one hop of a plan and then plans again, as it does after every pause or obstacle.
type upgradeRun struct {
	*run
	manner spec.Manner
	order  func(*upgradeRun, plan.Hop) stages
	plan   func(workflow.Context, step, plan.Progress) (*plan.Plan, error)

	windows []spec.Window
	// fileAddons are those of an apply's file.
	fileAddons []spec.Addon
	// rollout is the version that the run's fleet rolls out.
	rollout spec.Version

	progress plan.Progress
	approved []plan.Action
	// listed are the steps that the status shows for the rest of the course.
	listed []*Step
	// expect is the last hop's expectation.
	expect plan.Expectation

	// ungated says what has happened since health was last checked.
	ungated string
	// gateFailed is set until the gate that failed has passed or been skipped.
	gateFailed bool
	// moved is set once the hop has moved the control plane, which earns a soak.
	moved     bool
	soakUntil time.Time
	// These pass over one check that a person has skipped.
	skipVerify, skipOwnChecks bool
}

// errPlanAgain ends a hop early, with nothing amiss.
var errPlanAgain = errors.New("the run plans again")

func (r *run) newUpgradeRun(manner spec.Manner, order func(*upgradeRun, plan.Hop) stages) *upgradeRun {
	return &upgradeRun{run: r, manner: manner, order: order}
}

// plannedBy is a course's planner where one activity makes the whole plan.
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
	var findings []plan.Finding
	s.waitFor(ctx, "the preflight checks", s.run.bounds.Preflight.Limit)
	err := s.schedule(ctx, awsRead, s.run.bounds.Preflight, "Preflight", act.Preflight, p.Upgrade.Reach).Get(ctx, &findings)
	p.Findings = append(p.Findings, findings...)
	return err
}

func (u *upgradeRun) planner() planner {
	return planner{
		make:  func(ctx workflow.Context, s step) (*plan.Plan, error) { return u.plan(ctx, s, u.progress) },
		order: func(p *plan.Plan) stages { return stages{u.hops(p, true)} },
		steps: hopSteps,
	}
}

func (u *upgradeRun) agreeAndFollow(ctx workflow.Context) error {
	if err := u.reachCluster(ctx); err != nil {
		return err
	}
	p, err := u.agree(ctx, u.planner())
	if p == nil {
		return err
	}
	return u.follow(ctx, p, true)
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
		run: func(ctx workflow.Context, _ []plan.Action) error { return u.follow(ctx, p, fresh) },
	}
}

func inHop(hop plan.Hop, actions []plan.Action) []plan.Action {
	return where(func(a plan.Action) bool { return a.Hop == hop.Version })(actions)
}

// follow carries out an approved upgrade. If it is fresh, nothing has happened since it was planned and checked.
func (u *upgradeRun) follow(ctx workflow.Context, approved *plan.Plan, fresh bool) error {
	u.progress.Began = approved.Upgrade.From
	u.adopt(approved)
	u.unwinds = true
	defer func() { u.unwinds = false }()

	for finished := false; !finished; fresh = false {
		p := approved
		err := inOrder(ctx,
			when(len(u.approved) > 0, u.takeBaseline),
			when(u.gateFailed, u.checkGate),
			u.soak,
			when(!fresh, func(ctx workflow.Context) (err error) {
				p, err = u.recheck(ctx)
				return err
			}),
			func(ctx workflow.Context) error {
				hop := p.Upgrade.Hops[0]
				return u.order(u, hop).run(ctx, inHop(hop, p.Actions))
			},
		)
		if err == nil {
			finished = len(p.Upgrade.Hops) == 1
			u.endHop(ctx, finished)
		} else if err = u.overcome(ctx, err); err != nil {
			return err
		}
	}
	u.relist(nil)
	u.cordoned = false
	return nil
}

// adopt makes an upgrade the one that later plans are held against.
func (u *upgradeRun) adopt(p *plan.Plan) {
	u.approved, u.listed, u.progress.Offers = p.HopActions(), hopSteps(p), p.Upgrade.Offers
}

func (u *upgradeRun) endHop(ctx workflow.Context, last bool) {
	if u.moved && !last && u.manner.Soak > 0 {
		u.soakUntil = workflow.Now(ctx).Add(time.Duration(u.manner.Soak))
	}
	u.moved, u.progress.Unverified = false, false
}

// recheck plans what is left and checks it again. A step that was never approved voids the approval.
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
		return nil, cmp.Or(u.lock(ctx), errPlanAgain)
	}
	if u.blanketApproval() && u.baseline != nil {
		return p, nil
	}
	return nil, errPlanAgain // The person may have taken days.
}

// relist drops the pending steps that a new plan no longer has.
func (u *upgradeRun) relist(steps []*Step) {
	u.status.Steps = slices.DeleteFunc(u.status.Steps, func(s *Step) bool {
		same := func(other *Step) bool { return other.key() == s.key() }
		return s.State == StepPending && slices.ContainsFunc(u.listed, same) && !slices.ContainsFunc(steps, same)
	})
}

// overcome returns nil once the run may go on, which can take a person.
func (u *upgradeRun) overcome(ctx workflow.Context, cause error) error {
	blocked, fixable := errors.AsType[*obstacle](cause)
	switch {
	case errors.Is(cause, errPlanAgain):
		return nil
	case is(cause, problem.OutsideWindow):
		_, err := u.awaitWindow(ctx, u.windows, func() bool { return u.pausing || u.stopping })
		return err
	case fixable && u.inFleet:
		return blocked.cause
	case !fixable && !errors.Is(cause, errPaused):
		return cause
	}
	word, err := u.hold(ctx, blocked)
	if err != nil {
		return err
	}
	u.progress.Forced = append(u.progress.Forced, word.ForceNodeGroups...)
	u.progress.Waived = append(u.progress.Waived, word.Waive...)
	if word.Skip {
		blocked.skip()
		u.status.Skipped = append(u.status.Skipped, blocked.step)
		u.uncordonNodes(ctx)
	}
	return nil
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
