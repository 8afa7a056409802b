package run

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// gate is a run's health gate. The runbook tells it what has changed, and it decides when to check.
type gate struct {
	run             *Run
	steady, soakFor api.Duration
	checks          []api.HealthCheck
	Waivers         []string
	// Rollout is the version that the run's fleet rolls out.
	Rollout api.Version
	// RollingBack is set in a rollback, where the cluster may stay below its baseline until the end.
	RollingBack bool

	Baseline baselineState
	// uncheckedEvents lists what has happened since the last passed check. changes counts every change, so that a check
	// can tell whether a parallel step made one meanwhile.
	uncheckedEvents []string
	changes         int
	// soaked is the value of changes at the last soak. soakUntil is the end of the soak in progress.
	soaked    int
	soakUntil time.Time
	// regression is what the health watch has found. It is cleared when it ends the hop.
	regression *BlockedError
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
	// BaselineKept means that the run uses the one that an earlier run left open.
	BaselineKept
)

func (g *gate) Configure(strategy api.UpgradeStrategy) {
	g.steady = spec.SteadyOrDefault(strategy.Steady)
	g.soakFor = strategy.Soak
	g.checks = strategy.HealthChecks
	g.Waivers = strategy.Waive
}

func (g *gate) IsOpen() bool { return g.Baseline >= baselineTaken }

func (g *gate) Rules() monitor.Rules {
	rules := monitor.Rules{Steady: g.steady, Limit: g.run.Timeouts.Health, Rollout: g.Rollout, Opened: g.IsOpen()}
	waivers := slices.Clone(g.Waivers)
	for _, given := range g.run.Status.Interventions {
		waivers = append(waivers, given.Waive...)
	}
	for _, waiver := range waivers {
		if workload, excused := strings.CutPrefix(waiver, plan.CheckHealth+":"); excused {
			rules.Waived = append(rules.Waived, workload)
		}
	}
	return rules
}

// TryChecks runs the user's checks once, so that a mistake in one shows before the first change.
func (g *gate) TryChecks(ctx workflow.Context) error {
	const title = "Try the health checks"
	if g.Baseline >= baselineDue || len(g.checks) == 0 {
		return nil
	}
	err := g.run.Step(ctx, title, func(s Step) error {
		s.Resumable = true
		return g.runChecks(ctx, s)
	})
	if err == nil {
		g.Baseline = baselineDue
	}
	return g.run.RetryAfterResume(ctx, g.TryChecks, AsBlocked(err, title, func() {
		g.Baseline = baselineDue
		g.noteSkip("the health check before the first change")
	}))
}

// Open takes the baseline, or keeps the one that an earlier run left open. In that case health is checked before any
// change.
func (g *gate) Open(ctx workflow.Context) error {
	if g.IsOpen() {
		return nil
	}
	return g.run.Step(ctx, "Take the health baseline", func(s Step) error {
		rules, kept := g.Rules(), false
		rules.Interim = g.RollingBack
		if err := s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, Act.OpenBaseline, rules).
			Get(ctx, &kept); err != nil {
			return err
		}
		if g.Baseline = baselineTaken; kept {
			g.Baseline = BaselineKept
			g.NoteChange("an earlier run's changes")
		}
		if !g.run.InFleet {
			return nil
		}
		return s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, Act.BeginRollout, g.Rollout).Get(ctx, nil)
	})
}

// Inherit opens the baseline only if an earlier run left it open. It is for a run that changes no nodes or versions.
func (g *gate) Inherit(ctx workflow.Context) error {
	if g.Baseline != baselineUnknown {
		return nil
	}
	if open, err := g.IsLeftOpen(ctx); err != nil || !open {
		g.Baseline = baselineAbsent
		return err
	}
	return InOrder(ctx, When(!g.run.Locked, g.run.Lock), g.Open)
}

func (g *gate) IsLeftOpen(ctx workflow.Context) (open bool, err error) {
	s := Step{Run: g.run, Step: &api.Step{Title: "Look for an open health baseline"}}
	err = s.Call(ctx, KubernetesRead, g.run.Timeouts.Read, Act.IsBaselineOpen).Get(ctx, &open)
	return open, err
}

// NoteChange records a change, so that the next check is not skipped.
func (g *gate) NoteChange(what string) {
	g.changes++
	g.NoteUnwatched(what)
}

// NoteUnwatched records a period in which health was not watched, so that the next check is not skipped.
func (g *gate) NoteUnwatched(what string) {
	if g.IsOpen() && !slices.Contains(g.uncheckedEvents, what) {
		g.uncheckedEvents = append(g.uncheckedEvents, what)
	}
}

// Check waits until workloads have stayed at their baseline and the user's checks pass. It does nothing if nothing has
// happened since the last check.
func (g *gate) Check(ctx workflow.Context) error {
	if len(g.uncheckedEvents) == 0 {
		return nil
	}
	after, began := text.JoinFirst(g.uncheckedEvents, 3), g.changes
	title := "Check health after " + after
	err := g.run.Step(ctx, title, func(s Step) error {
		s.Resumable = true
		return g.Evaluate(ctx, s)
	})
	if err == nil && g.changes == began {
		g.uncheckedEvents = nil
	}
	return g.run.RetryAfterResume(ctx, g.Check, g.AsBlocked(err, title, g.Rules()))
}

// CheckNode waits until workloads have stayed at their baseline, within the step that replaces a node.
func (g *gate) CheckNode(ctx workflow.Context, s Step, what string) error {
	rules := g.Rules()
	rules.Interim = g.RollingBack
	err := g.awaitHealth(ctx, s, rules)
	again := func(ctx workflow.Context) error { return g.CheckNode(ctx, s, what) }
	return g.run.RetryAfterResume(ctx, again, g.AsBlocked(err, "Check health after "+what, rules))
}

// Finish runs the last check and closes the baseline, so that the next run takes a new one.
func (g *gate) Finish(ctx workflow.Context) error {
	if err := InOrder(ctx, g.Inherit, g.Check); err != nil || !g.IsOpen() {
		return err
	}
	return g.Close(ctx)
}

func (g *gate) Close(ctx workflow.Context) error {
	s := Step{Run: g.run, Step: &api.Step{Title: "Close the baseline"}}
	return s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, Act.CloseBaseline).Get(ctx, nil)
}

func (g *gate) Evaluate(ctx workflow.Context, s Step) error {
	if err := g.awaitHealth(ctx, s, g.Rules()); err != nil {
		return err
	}
	return g.runChecks(ctx, s)
}

func (g *gate) awaitHealth(ctx workflow.Context, s Step, rules monitor.Rules) error {
	timeout := rules.Limit
	timeout.Limit = min(timeout.Limit+g.steady, api.Duration(api.MaxDuration))
	return s.Call(ctx, KubernetesRead, timeout, Act.AwaitHealth, rules).Get(ctx, nil)
}

func (g *gate) runChecks(ctx workflow.Context, s Step) error {
	timeout := g.run.Timeouts.Health
	s.ShowWait(ctx, "", timeout.Limit)
	return InParallel(ctx, MaxParallel, g.checks, func(ctx workflow.Context, check api.HealthCheck) error {
		return s.Schedule(ctx, KubernetesWrite, timeout, "Health check "+check.Name, Act.RunHealthCheck,
			check).Get(ctx, nil)
	})
}

// AsBlocked turns a failed health check into a block that lists the operator's options. It returns any other error
// unchanged.
func (g *gate) AsBlocked(err error, title string, rules monitor.Rules) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	kind, message := DescribeError(err)
	return &BlockedError{Step: title, Cause: problem.New(kind, "%s\n%s", message, g.nextSteps()),
		skip: func(ctx workflow.Context) error {
			g.noteSkip("the health check" + strings.TrimPrefix(title, "Check health"))
			g.uncheckedEvents = nil
			return g.run.RecordStep(ctx, "Accept the present health", func(s Step) error {
				return s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, Act.AcceptHealth, rules).Get(ctx, nil)
			})
		}}
}

func (g *gate) nextSteps() string {
	r := g.run
	options := "Fix that and resume, or accept it with resume --skip. A cancel uncordons nodes, " +
		"and a rerun keeps the baseline."
	rollback := "eksflow cancel " + r.Status.Cluster.Name + ", then "
	if r.InFleet {
		options = "Fix that and run the fleet again, or accept it with the waiver " + plan.CheckHealth +
			":KIND NAMESPACE/NAME."
		rollback = ""
	}
	if p := r.Status.Plan; g.RollingBack || p != nil && p.Upgrade == nil && g.Baseline != BaselineKept {
		return options
	}
	return options + " To go back a version: " + rollback + "eksflow rollback " + r.Status.Cluster.Name
}

func (g *gate) noteSkip(what string) {
	g.run.Leftovers = append(g.run.Leftovers, what+" failed, and was skipped")
}
