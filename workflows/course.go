package workflows

import (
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
	order  func(*course, plan.Hop) []stage
	plan   func(workflow.Context, step, plan.Progress) (*plan.Plan, error)

	windows []spec.Window
	// rollout is the version that the run's fleet rolls out.
	rollout spec.Version

	progress plan.Progress
	approved []plan.Move
	// listed are the titles that the status shows for the rest of the course.
	listed []string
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

func (r *run) newCourse(manner spec.Manner, order func(*course, plan.Hop) []stage) *course {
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
	if p.Upgrade == nil || len(p.Upgrade.Moves()) == 0 {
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
		make:   func(ctx workflow.Context, s step) (*plan.Plan, error) { return c.plan(ctx, s, c.progress) },
		titles: func(p *plan.Plan) []string { return upgradeTitles(p.Upgrade) },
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
	return c.follow(ctx, p.Upgrade, true)
}

// follow carries out an approved upgrade. If it is fresh, nothing has happened since it was planned and checked.
func (c *course) follow(ctx workflow.Context, approved *plan.Upgrade, fresh bool) error {
	c.progress.Began = approved.From
	c.adopt(approved)
	c.unwinds = true
	defer func() { c.unwinds = false }()

	for finished := false; !finished; fresh = false {
		upgrade := approved
		err := inOrder(ctx,
			when(len(c.approved) > 0, c.takeBaseline),
			when(c.gateFailed, c.gate),
			c.soak,
			when(!fresh, func(ctx workflow.Context) (err error) {
				upgrade, err = c.recheck(ctx)
				return err
			}),
			func(ctx workflow.Context) error { return inOrder(ctx, c.order(c, upgrade.Hops[0])...) },
		)
		if err == nil {
			finished = len(upgrade.Hops) == 1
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
func (c *course) adopt(upgrade *plan.Upgrade) {
	c.approved, c.listed, c.progress.Offers = upgrade.Moves(), upgradeTitles(upgrade), upgrade.Offers
}

func (c *course) endHop(ctx workflow.Context, last bool) {
	if c.moved && !last && c.manner.Soak > 0 {
		c.soakUntil = workflow.Now(ctx).Add(time.Duration(c.manner.Soak))
	}
	c.moved, c.progress.Unverified = false, false
}

// recheck plans what is left and checks it again. A step that was never approved voids the approval.
func (c *course) recheck(ctx workflow.Context) (*plan.Upgrade, error) {
	const title = "Check again, and plan what is left"
	p, err := c.planWhenIdle(ctx, title, func(ctx workflow.Context, title string) (p *plan.Plan, err error) {
		err = c.step(ctx, title, func(s step) (err error) {
			p, err = c.plan(ctx, s, c.progress)
			return err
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
	c.relist(upgradeTitles(p.Upgrade))

	covered := !slices.ContainsFunc(p.Upgrade.Moves(), func(move plan.Move) bool {
		return !slices.ContainsFunc(c.approved, func(approved plan.Move) bool { return approved.Covers(move) })
	})
	if covered {
		return p.Upgrade, nil
	}
	if err := c.approveAgain(ctx, p); err != nil {
		return nil, err
	}
	c.adopt(p.Upgrade)
	if c.blanketApproval() {
		return p.Upgrade, nil
	}
	return nil, errPlanAgain // The person may have taken days.
}

// relist drops the pending steps that a new plan no longer has.
func (c *course) relist(titles []string) {
	c.status.Steps = slices.DeleteFunc(c.status.Steps, func(s *Step) bool {
		return s.State == StepPending && slices.Contains(c.listed, s.Title) && !slices.Contains(titles, s.Title)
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

func upgradeTitles(upgrade *plan.Upgrade) (titles []string) {
	for _, hop := range upgrade.Hops {
		for _, move := range append(hop.Moves(), plan.Maybe(hop.Await)...) {
			titles = append(titles, move.Title())
		}
		titles = append(titles, verifyTitle(hop.Expect))
	}
	return titles
}
