package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// course is a run's way through the hops of an upgrade or a rollback. It does
// one hop of a plan and then plans again, as it does after every pause or obstacle.
type course struct {
	*run
	manner spec.Manner
	order  func(*course, plan.Hop) stages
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

	baseline *activities.Baseline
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

func (r *run) newCourse(manner spec.Manner, order func(*course, plan.Hop) stages) *course {
	return &course{run: r, manner: manner, order: order}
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

func (c *course) planner() planner {
	return planner{
		make:  func(ctx workflow.Context, s step) (*plan.Plan, error) { return c.plan(ctx, s, c.progress) },
		order: func(p *plan.Plan) stages { return stages{c.hops(p, true)} },
		steps: hopSteps,
	}
}

func (c *course) agreeAndFollow(ctx workflow.Context) error {
	if err := c.reachCluster(ctx); err != nil {
		return err
	}
	p, err := c.agree(ctx, c.planner())
	if p == nil {
		return err
	}
	return c.follow(ctx, p, true)
}

// hops is the stage that takes the actions of every hop.
func (c *course) hops(p *plan.Plan, fresh bool) stage {
	if p.Upgrade == nil {
		return stage{pick: stages{}.pick, run: stages{}.run}
	}
	return stage{
		pick: func(actions []plan.Action) (picked []plan.Action) {
			for _, hop := range p.Upgrade.Hops {
				picked = append(picked, c.order(c, hop).pick(inHop(hop, actions))...)
			}
			return picked
		},
		run: func(ctx workflow.Context, _ []plan.Action) error { return c.follow(ctx, p, fresh) },
	}
}

func inHop(hop plan.Hop, actions []plan.Action) []plan.Action {
	return where(func(a plan.Action) bool { return a.Hop == hop.Version })(actions)
}

// follow carries out an approved upgrade. If it is fresh, nothing has happened since it was planned and checked.
func (c *course) follow(ctx workflow.Context, approved *plan.Plan, fresh bool) error {
	c.progress.Began = approved.Upgrade.From
	c.adopt(approved)
	c.unwinds = true
	defer func() { c.unwinds = false }()

	for finished := false; !finished; fresh = false {
		p := approved
		err := inOrder(ctx,
			when(len(c.approved) > 0, c.takeBaseline),
			when(c.gateFailed, c.gate),
			c.soak,
			when(!fresh, func(ctx workflow.Context) (err error) {
				p, err = c.recheck(ctx)
				return err
			}),
			func(ctx workflow.Context) error {
				hop := p.Upgrade.Hops[0]
				return c.order(c, hop).run(ctx, inHop(hop, p.Actions))
			},
		)
		if err == nil {
			finished = len(p.Upgrade.Hops) == 1
			c.endHop(ctx, finished)
		} else if err = c.overcome(ctx, err); err != nil {
			return err
		}
	}
	c.relist(nil)
	c.cordoned = false
	return nil
}

// adopt makes an upgrade the one that later plans are held against.
func (c *course) adopt(p *plan.Plan) {
	c.approved, c.listed, c.progress.Offers = p.HopActions(), hopSteps(p), p.Upgrade.Offers
}

func (c *course) endHop(ctx workflow.Context, last bool) {
	if c.moved && !last && c.manner.Soak > 0 {
		c.soakUntil = workflow.Now(ctx).Add(time.Duration(c.manner.Soak))
	}
	c.moved, c.progress.Unverified = false, false
}

// recheck plans what is left and checks it again. A step that was never approved voids the approval.
func (c *course) recheck(ctx workflow.Context) (*plan.Plan, error) {
	const title = "Check again, and plan what is left"
	p, err := c.planWhenIdle(ctx, title, func(ctx workflow.Context, title string) (p *plan.Plan, err error) {
		err = c.step(ctx, title, func(s step) (err error) {
			if p, err = c.plan(ctx, s, c.progress); err != nil {
				return err
			}
			return stages{c.hops(p, false)}.sort(p)
		})
		return p, err
	})
	if err != nil {
		return nil, err
	}
	c.status.StillRunning = nil
	c.noteFindings(ctx, p.Findings)
	if blockers := p.Blockers(); len(blockers) > 0 {
		return nil, &obstacle{step: title, cause: refusal(blockers), findings: blockers}
	}
	c.relist(hopSteps(p))
	covered := !slices.ContainsFunc(p.Actions, func(action plan.Action) bool {
		return !slices.ContainsFunc(c.approved, func(approved plan.Action) bool { return approved.Covers(action) })
	})
	if covered {
		return p, nil
	}
	if err := c.approveAgain(ctx, p); err != nil {
		return nil, err
	}
	c.adopt(p)
	// A run whose first plan was empty has no lock yet, and no baseline.
	if !c.locked {
		return nil, cmp.Or(c.lock(ctx), errPlanAgain)
	}
	if c.blanketApproval() && c.baseline != nil {
		return p, nil
	}
	return nil, errPlanAgain // The person may have taken days.
}

// relist drops the pending steps that a new plan no longer has.
func (c *course) relist(steps []*Step) {
	c.status.Steps = slices.DeleteFunc(c.status.Steps, func(s *Step) bool {
		same := func(other *Step) bool { return other.key() == s.key() }
		return s.State == StepPending && slices.ContainsFunc(c.listed, same) && !slices.ContainsFunc(steps, same)
	})
}

// overcome returns nil once the run may go on, which can take a person.
func (c *course) overcome(ctx workflow.Context, cause error) error {
	blocked, fixable := errors.AsType[*obstacle](cause)
	switch {
	case errors.Is(cause, errPlanAgain):
		return nil
	case is(cause, problem.OutsideWindow):
		_, err := c.awaitWindow(ctx, c.windows, func() bool { return c.pausing || c.stopping })
		return err
	case fixable && c.inFleet:
		return blocked.cause
	case !fixable && !errors.Is(cause, errPaused):
		return cause
	}
	word, err := c.hold(ctx, blocked)
	if err != nil {
		return err
	}
	c.progress.Forced = append(c.progress.Forced, word.ForceNodeGroups...)
	c.progress.Waived = append(c.progress.Waived, word.Waive...)
	if word.Skip {
		blocked.skip()
		c.status.Skipped = append(c.status.Skipped, blocked.step)
		c.giveBack(ctx)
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
