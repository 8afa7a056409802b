package workflows

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// gate is a run's health gate. The runbook tells it what has changed, and it decides when to check.
type gate struct {
	run             *run
	steady, soakFor spec.Duration
	checks          []spec.HealthCheck
	waivers         []string
	// rollout is the version that the run's fleet rolls out.
	rollout spec.Version
	// rollingBack is set in a rollback, where the cluster may stay below its baseline until the end.
	rollingBack bool

	baseline baselineState
	// uncheckedEvents lists what has happened since the last passed check. changes counts every change, so that a check can
	// tell whether a parallel step made one meanwhile.
	uncheckedEvents []string
	changes         int
	// soaked is the value of changes at the last soak. soakUntil is the end of the soak in progress.
	soaked    int
	soakUntil time.Time
	// regression is what the health watch has found. It is cleared when it ends the hop.
	regression *blockedError
}

// baselineState says whether the run has a health baseline yet.
type baselineState int

const (
	baselineUnknown baselineState = iota
	// baselineAbsent means that no earlier run left one open.
	baselineAbsent
	// baselineDue means that the user's checks have run once, and the baseline is next.
	baselineDue
	baselineTaken
	// baselineKept means that the run uses the one that an earlier run left open.
	baselineKept
)

func (g *gate) configure(strategy spec.Manner) {
	g.steady, g.soakFor, g.checks, g.waivers = spec.SteadyOrDefault(strategy.Steady), strategy.Soak, strategy.HealthChecks, strategy.Waive
}

func (g *gate) isOpen() bool { return g.baseline >= baselineTaken }

func (g *gate) rules() monitor.Rules {
	rules := monitor.Rules{Steady: g.steady, Limit: g.run.timeouts.Health, Rollout: g.rollout, Opened: g.isOpen()}
	waivers := slices.Clone(g.waivers)
	for _, given := range g.run.status.Interventions {
		waivers = append(waivers, given.Waive...)
	}
	for _, waiver := range waivers {
		if workload, excused := strings.CutPrefix(waiver, plan.CheckHealth+":"); excused {
			rules.Waived = append(rules.Waived, workload)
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
	return g.run.retryAfterResume(ctx, g.tryChecks, asBlocked(err, title, func() {
		g.baseline = baselineDue
		g.noteSkip("the health check before the first change")
	}))
}

// open takes the baseline, or keeps the one that an earlier run left open. In that case health is checked before any
// change.
func (g *gate) open(ctx workflow.Context) error {
	if g.isOpen() {
		return nil
	}
	return g.run.step(ctx, "Take the health baseline", func(s step) error {
		rules, kept := g.rules(), false
		rules.Interim = g.rollingBack
		if err := s.call(ctx, kubernetesWrite, g.run.timeouts.Read, act.OpenBaseline, rules).Get(ctx, &kept); err != nil {
			return err
		}
		if g.baseline = baselineTaken; kept {
			g.baseline = baselineKept
			g.noteChange("an earlier run's changes")
		}
		if !g.run.inFleet {
			return nil
		}
		return s.call(ctx, kubernetesWrite, g.run.timeouts.Read, act.BeginRollout, g.rollout).Get(ctx, nil)
	})
}

// inherit opens the baseline only if an earlier run left it open. It is for a run that changes no nodes or versions.
func (g *gate) inherit(ctx workflow.Context) error {
	if g.baseline != baselineUnknown {
		return nil
	}
	if open, err := g.isLeftOpen(ctx); err != nil || !open {
		g.baseline = baselineAbsent
		return err
	}
	return inOrder(ctx, when(!g.run.locked, g.run.lock), g.open)
}

func (g *gate) isLeftOpen(ctx workflow.Context) (open bool, err error) {
	s := step{run: g.run, Step: &Step{Title: "Look for an open health baseline"}}
	err = s.call(ctx, kubernetesRead, g.run.timeouts.Read, act.IsBaselineOpen).Get(ctx, &open)
	return open, err
}

// noteChange records a change, so that the next check is not skipped.
func (g *gate) noteChange(what string) {
	g.changes++
	g.noteUnwatched(what)
}

// noteUnwatched records a period in which health was not watched, so that the next check is not skipped.
func (g *gate) noteUnwatched(what string) {
	if g.isOpen() && !slices.Contains(g.uncheckedEvents, what) {
		g.uncheckedEvents = append(g.uncheckedEvents, what)
	}
}

// check waits until workloads have stayed at their baseline and the user's checks pass. It does nothing if nothing has
// happened since the last check.
func (g *gate) check(ctx workflow.Context) error {
	if len(g.uncheckedEvents) == 0 {
		return nil
	}
	after, began := text.JoinFirst(g.uncheckedEvents, 3), g.changes
	title := "Check health after " + after
	err := g.run.step(ctx, title, func(s step) error {
		s.resumable = true
		return g.evaluate(ctx, s)
	})
	if err == nil && g.changes == began {
		g.uncheckedEvents = nil
	}
	return g.run.retryAfterResume(ctx, g.check, g.asBlocked(err, title, g.rules()))
}

// checkNode waits until workloads have stayed at their baseline, within the step that replaces a node.
func (g *gate) checkNode(ctx workflow.Context, s step, what string) error {
	rules := g.rules()
	rules.Interim = g.rollingBack
	err := g.awaitHealth(ctx, s, rules)
	again := func(ctx workflow.Context) error { return g.checkNode(ctx, s, what) }
	return g.run.retryAfterResume(ctx, again, g.asBlocked(err, "Check health after "+what, rules))
}

// finish runs the last check and closes the baseline, so that the next run takes a new one.
func (g *gate) finish(ctx workflow.Context) error {
	if err := inOrder(ctx, g.inherit, g.check); err != nil || !g.isOpen() {
		return err
	}
	return g.close(ctx)
}

func (g *gate) close(ctx workflow.Context) error {
	s := step{run: g.run, Step: &Step{Title: "Close the baseline"}}
	return s.call(ctx, kubernetesWrite, g.run.timeouts.Read, act.CloseBaseline).Get(ctx, nil)
}

func (g *gate) evaluate(ctx workflow.Context, s step) error {
	if err := g.awaitHealth(ctx, s, g.rules()); err != nil {
		return err
	}
	return g.runChecks(ctx, s)
}

func (g *gate) awaitHealth(ctx workflow.Context, s step, rules monitor.Rules) error {
	timeout := rules.Limit
	timeout.Limit = min(timeout.Limit+g.steady, spec.Duration(spec.MaxDuration))
	return s.call(ctx, kubernetesRead, timeout, act.AwaitHealth, rules).Get(ctx, nil)
}

func (g *gate) runChecks(ctx workflow.Context, s step) error {
	timeout := g.run.timeouts.Health
	s.showWait(ctx, "", timeout.Limit)
	return inParallel(ctx, maxParallel, g.checks, func(ctx workflow.Context, check spec.HealthCheck) error {
		return s.schedule(ctx, kubernetesWrite, timeout, "Health check "+check.Name, act.RunHealthCheck, check).Get(ctx, nil)
	})
}

// asBlocked turns a failed health check into a block that lists the operator's options. It returns any other error
// unchanged.
func (g *gate) asBlocked(err error, title string, rules monitor.Rules) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	kind, message := describeError(err)
	return &blockedError{step: title, cause: problem.New(kind, "%s\n%s", message, g.nextSteps()), skip: func(ctx workflow.Context) error {
		g.noteSkip("the health check" + strings.TrimPrefix(title, "Check health"))
		g.uncheckedEvents = nil
		return g.run.recordStep(ctx, "Accept the present health", func(s step) error {
			return s.call(ctx, kubernetesWrite, g.run.timeouts.Read, act.AcceptHealth, rules).Get(ctx, nil)
		})
	}}
}

func (g *gate) nextSteps() string {
	r := g.run
	options := "Fix that and resume, or accept it with resume --skip. A cancel uncordons nodes, and a rerun keeps the baseline."
	rollback := "eksflow cancel " + r.status.Cluster.Name + ", then "
	if r.inFleet {
		options, rollback = "Fix that and run the fleet again, or accept it with the waiver "+plan.CheckHealth+":KIND NAMESPACE/NAME.", ""
	}
	if p := r.status.Plan; g.rollingBack || p != nil && p.Upgrade == nil && g.baseline != baselineKept {
		return options
	}
	return options + " To go back a version: " + rollback + "eksflow rollback " + r.status.Cluster.Name
}

func (g *gate) noteSkip(what string) {
	g.run.leftovers = append(g.run.leftovers, what+" failed, and was skipped")
}
