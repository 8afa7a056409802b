package workflows

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// gate holds a run to the cluster's health. It is told what the run changes, and alone decides when to look.
type gate struct {
	run             *run
	steady, soakFor spec.Duration
	checks          []spec.HealthCheck
	waivers         []string
	// rollout is the version that the run's fleet rolls out.
	rollout spec.Version
	// rollingBack is set where the cluster may stay below its baseline until the end.
	rollingBack bool

	baseline baselineState
	// unchecked says what has happened since the last pass. changes counts it all, for gates that run side by side.
	unchecked []string
	changes   int
	// soaked is the count of changes that the last soak covered, and soakUntil the end of one that has begun.
	soaked    int
	soakUntil time.Time
	// regression is what the watch has found, until the hop ends with it.
	regression *obstacle
}

// baselineState is how far a run has come with the baseline.
type baselineState int

const (
	baselineUnseen baselineState = iota
	// baselineAbsent follows a look that found none left open.
	baselineAbsent
	// baselineDue follows the first try of the user's checks.
	baselineDue
	baselineTaken
	// baselineKept is one that an earlier run left open.
	baselineKept
)

func (g *gate) configure(manner spec.Manner) {
	g.steady, g.soakFor, g.checks, g.waivers = spec.SteadyOrDefault(manner.Steady), manner.Soak, manner.HealthChecks, manner.Waive
}

func (g *gate) isOpen() bool { return g.baseline >= baselineTaken }

func (g *gate) rules() activities.HealthRules {
	rules := activities.HealthRules{Steady: g.steady, Limit: g.run.bounds.Health, Rollout: g.rollout, Opened: g.isOpen()}
	waivers := slices.Clone(g.waivers)
	for _, given := range g.run.status.Interventions {
		waivers = append(waivers, given.Waive...)
	}
	for _, waiver := range waivers {
		if workload, excused := strings.CutPrefix(waiver, plan.CheckHealth+":"); excused {
			rules.Excused = append(rules.Excused, workload)
		}
	}
	return rules
}

// tryChecks runs the user's checks once, so that a mistake in one shows before the first change.
func (g *gate) tryChecks(ctx workflow.Context) error {
	const title = "Try the health checks"
	if g.baseline >= baselineDue || len(g.checks) == 0 {
		return nil
	}
	err := g.run.step(ctx, title, func(s step) error {
		s.resumable = true
		return g.runChecks(ctx, s)
	})
	if err == nil {
		g.baseline = baselineDue
	}
	return g.run.inPlace(ctx, g.tryChecks, fixable(err, title, func() {
		g.baseline = baselineDue
		g.noteSkip("the health check before the first change")
	}))
}

// open takes the baseline, or keeps that of an earlier run, in which case health is checked before anything else moves.
func (g *gate) open(ctx workflow.Context) error {
	if g.isOpen() {
		return nil
	}
	return g.run.step(ctx, "See what is healthy", func(s step) error {
		rules, kept := g.rules(), false
		rules.Interim = g.rollingBack
		if err := s.call(ctx, kubernetesWrite, g.run.bounds.Read, act.OpenBaseline, rules).Get(ctx, &kept); err != nil {
			return err
		}
		if g.baseline = baselineTaken; kept {
			g.baseline = baselineKept
			g.changed("an earlier run's changes")
		}
		if !g.run.inFleet {
			return nil
		}
		return s.call(ctx, kubernetesWrite, g.run.bounds.Read, act.BeginRollout, g.rollout).Get(ctx, nil)
	})
}

// inherit opens the baseline only if an earlier run left it open. It is for a run that has no nodes or versions to change.
func (g *gate) inherit(ctx workflow.Context) error {
	if g.baseline != baselineUnseen {
		return nil
	}
	if open, err := g.isLeftOpen(ctx); err != nil || !open {
		g.baseline = baselineAbsent
		return err
	}
	return inOrder(ctx, when(!g.run.locked, g.run.lock), g.open)
}

func (g *gate) isLeftOpen(ctx workflow.Context) (open bool, err error) {
	s := step{run: g.run, Step: &Step{Title: "Look for an unfinished run's baseline"}}
	err = s.call(ctx, kubernetesRead, g.run.bounds.Read, act.IsBaselineOpen).Get(ctx, &open)
	return open, err
}

// changed makes the next check look.
func (g *gate) changed(what string) {
	g.changes++
	g.unwatched(what)
}

// unwatched is changed, for a time in which the run changed nothing but was not looking.
func (g *gate) unwatched(what string) {
	if g.isOpen() && !slices.Contains(g.unchecked, what) {
		g.unchecked = append(g.unchecked, what)
	}
}

// check holds the run until the workloads have held their baseline, and the user's checks pass.
func (g *gate) check(ctx workflow.Context) error {
	if len(g.unchecked) == 0 {
		return nil
	}
	after, began := text.Some(g.unchecked, 3), g.changes
	title := "Check health after " + after
	err := g.run.step(ctx, title, func(s step) error {
		s.resumable = true
		return g.judge(ctx, s)
	})
	if err == nil && g.changes == began {
		g.unchecked = nil
	}
	return g.run.inPlace(ctx, g.check, g.blockedBy(err, title, g.rules()))
}

// checkNode returns when the workloads have held their baseline, within the step that replaces a node.
func (g *gate) checkNode(ctx workflow.Context, s step, what string) error {
	rules := g.rules()
	rules.Interim = g.rollingBack
	err := g.awaitHealth(ctx, s, rules)
	again := func(ctx workflow.Context) error { return g.checkNode(ctx, s, what) }
	return g.run.inPlace(ctx, again, g.blockedBy(err, "Check health after "+what, rules))
}

// finish is the last check. Once it has passed, the next run takes a baseline of its own.
func (g *gate) finish(ctx workflow.Context) error {
	if err := inOrder(ctx, g.inherit, g.check); err != nil || !g.isOpen() {
		return err
	}
	return g.close(ctx)
}

func (g *gate) close(ctx workflow.Context) error {
	s := step{run: g.run, Step: &Step{Title: "Close the baseline"}}
	return s.call(ctx, kubernetesWrite, g.run.bounds.Read, act.CloseBaseline).Get(ctx, nil)
}

func (g *gate) judge(ctx workflow.Context, s step) error {
	if err := g.awaitHealth(ctx, s, g.rules()); err != nil {
		return err
	}
	return g.runChecks(ctx, s)
}

func (g *gate) awaitHealth(ctx workflow.Context, s step, rules activities.HealthRules) error {
	bound := rules.Limit
	bound.Limit = min(bound.Limit+g.steady, spec.Duration(spec.MaxDuration))
	return s.call(ctx, kubernetesRead, bound, act.AwaitHealth, rules).Get(ctx, nil)
}

func (g *gate) runChecks(ctx workflow.Context, s step) error {
	bound := g.run.bounds.Health
	s.waitFor(ctx, "", bound.Limit)
	return inParallel(ctx, maxParallel, g.checks, func(ctx workflow.Context, check spec.HealthCheck) error {
		return s.schedule(ctx, kubernetesWrite, bound, "Health check "+check.Name, act.RunHealthCheck, check).Get(ctx, nil)
	})
}

// blockedBy makes an obstacle of a failed look at health, with the ways on. Any other error is returned as it is.
func (g *gate) blockedBy(err error, title string, rules activities.HealthRules) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	kind, message := explain(err)
	return &obstacle{step: title, cause: problem.New(kind, "%s\n%s", message, g.waysOn()), skip: func(ctx workflow.Context) error {
		g.noteSkip("the health check" + strings.TrimPrefix(title, "Check health"))
		g.unchecked = nil
		return g.run.record(ctx, "Accept the present health", func(s step) error {
			return s.call(ctx, kubernetesWrite, g.run.bounds.Read, act.AcceptHealth, rules).Get(ctx, nil)
		})
	}}
}

func (g *gate) waysOn() string {
	r := g.run
	ways := "Fix that and resume, or accept it with resume --skip. A cancel gives back cordoned nodes, and a rerun keeps the baseline."
	rollback := "eksflow cancel " + r.status.Cluster.Name + ", then "
	if r.inFleet {
		ways, rollback = "Fix that and run the fleet again, or accept it with the waiver "+plan.CheckHealth+":KIND NAMESPACE/NAME.", ""
	}
	if p := r.status.Plan; g.rollingBack || p != nil && p.Upgrade == nil && g.baseline != baselineKept {
		return ways
	}
	return ways + " To go back a version: " + rollback + "eksflow rollback " + r.status.Cluster.Name
}

func (g *gate) noteSkip(what string) {
	g.run.leftOver = append(g.run.leftOver, what+" failed, and was skipped")
}
