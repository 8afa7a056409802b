package run

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/health/metric"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Gate is a run's health gate. The runbook tells it what has changed, and it decides when to check.
type Gate struct {
	run     *Run
	steady  api.Duration
	soakFor api.Duration
	// checks are the user's URLs and Jobs.
	checks  []api.HealthCheck
	metrics metricGates
	waivers []string

	// Rollout is the version that the run's fleet rolls out.
	Rollout api.Version
	// RolloutID names that rollout, and Fixed has its images and add-on versions.
	RolloutID api.RolloutID
	Fixed     api.FixedVersions
	// RollingBack is set in a rollback, where the cluster may stay below its baseline until the end.
	RollingBack bool
	// Patching is set in a patch, which a rollback does not undo.
	Patching bool

	baseline baselineState
	// uncheckedEvents lists what has happened since the last passed check. changes counts every change, so that a check
	// can tell whether a parallel step made one meanwhile.
	uncheckedEvents []string
	changes         int
	// soaked is the value of changes at the last soak. soakUntil is the end of the soak in progress.
	soaked    int
	soakUntil time.Time
	// regression is what the health watch has found. It is cleared when it ends the hop.
	regression *blockedError
}

// Configure sets the gate's timing, checks and waivers from the request.
func (g *Gate) Configure(strategy api.UpgradeStrategy) {
	g.steady = spec.SteadyOrDefault(strategy.Steady)
	g.soakFor = strategy.Soak
	g.checks = slices.DeleteFunc(slices.Clone(strategy.HealthChecks), api.HealthCheck.IsMetricGate)
	g.metrics.checks = metric.Only(strategy.HealthChecks)
	g.waivers = strategy.Waive
}

// Rules returns what the activities that judge health need to know.
func (g *Gate) Rules() monitor.Rules {
	return monitor.Rules{
		Steady: g.steady, Limit: g.run.Timeouts.Health, Rollout: g.Rollout, Opened: g.IsOpen(),
		Waived: g.Waived(plan.CheckHealth), RolloutID: g.RolloutID,
	}
}

// Waived returns the objects for which the request or a resume has waived a check.
func (g *Gate) Waived(check string) (objects []string) {
	for _, waiver := range slices.Concat(g.waivers, g.run.ResumeWaivers()) {
		if object, ok := strings.CutPrefix(waiver, check+":"); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// NoteChange records a change, so that the next check is not skipped.
func (g *Gate) NoteChange(what string) {
	g.changes++
	g.NoteUnwatched(what)
}

// NoteUnwatched records a period in which health was not watched, so that the next check is not skipped.
func (g *Gate) NoteUnwatched(what string) {
	if g.IsOpen() && !slices.Contains(g.uncheckedEvents, what) {
		g.uncheckedEvents = append(g.uncheckedEvents, what)
	}
}

// Check waits until workloads have stayed at their baseline and the user's checks pass. It does nothing if nothing has
// happened since the last check.
func (g *Gate) Check(ctx workflow.Context) error {
	if len(g.uncheckedEvents) == 0 {
		return nil
	}
	after := text.JoinFirst(g.uncheckedEvents, 3)
	began := g.changes
	title := "Check health after " + after
	err := g.run.Step(ctx, title, func(s Step) error {
		s.Resumable = true
		return g.evaluate(ctx, s)
	})
	if err == nil && g.changes == began {
		g.uncheckedEvents = nil
	}
	return g.retryAfterResume(ctx, g.Check, g.asBlocked(err, title, g.Rules()))
}

// CheckNode waits until workloads have stayed at their baseline and the metric gates have held, within the step that
// replaces nodes.
func (g *Gate) CheckNode(ctx workflow.Context, s Step, what string) error {
	err := awaitHealth(ctx, s, g.nodeCheck())
	if err != nil && g.run.delegated != nil {
		return &failedCheckError{after: what, cause: err}
	}
	return g.afterNodeCheck(ctx, s, what, err)
}

// afterNodeCheck blocks the run if a check within a step has failed.
func (g *Gate) afterNodeCheck(ctx workflow.Context, s Step, what string, err error) error {
	again := func(ctx workflow.Context) error { return g.CheckNode(ctx, s, what) }
	return g.retryAfterResume(ctx, again, g.asBlocked(err, "Check health after "+what, g.nodeCheck().Rules))
}

func (g *Gate) nodeCheck() healthCheck {
	if given := g.run.delegated; given != nil {
		return *given
	}
	check := g.healthCheck()
	if g.RollingBack {
		check.Rules.Interim = true
		check.Metrics.Checks = nil // What fires may be the reason for the rollback.
	}
	return check
}

// healthCheck is what a check asks of the workloads and the metric gates.
type healthCheck struct {
	Rules   monitor.Rules `json:"rules"`
	Metrics metric.Gates  `json:"metrics"`
}

func (g *Gate) healthCheck() healthCheck {
	check := healthCheck{Rules: g.Rules(), Metrics: g.activeMetrics()}
	check.Metrics.Untried = !g.IsOpen()
	return check
}

func (g *Gate) evaluate(ctx workflow.Context, s Step) error {
	if err := awaitHealth(ctx, s, g.healthCheck()); err != nil {
		return err
	}
	return g.runChecks(ctx, s)
}

func awaitHealth(ctx workflow.Context, s Step, check healthCheck) error {
	timeout := check.Rules.Limit
	timeout.Limit = min(timeout.Limit+check.Rules.Steady, api.Duration(api.MaxDuration))
	return s.Call(ctx, KubernetesRead, timeout, acts.AwaitHealth, nil, check.Rules, check.Metrics)
}

func (g *Gate) runChecks(ctx workflow.Context, s Step) error {
	timeout := g.run.Timeouts.Health
	s.ShowWait(ctx, "", timeout.Limit)
	return InParallel(ctx, MaxParallel, g.checks, func(ctx workflow.Context, check api.HealthCheck) error {
		summary := "Health check " + check.Name
		return s.Schedule(ctx, KubernetesWrite, timeout, summary, acts.RunHealthCheck, check).Get(ctx, nil)
	})
}

// asBlocked turns a failed health check into a block that lists the operator's options. It returns any other error
// unchanged.
func (g *Gate) asBlocked(err error, title string, rules monitor.Rules) error {
	if !failedInActivity(err, problem.Failed, problem.TimedOut) {
		return err
	}
	if blocked := g.blockedByMetrics(err, title); blocked != nil {
		return blocked
	}
	kind, message := DescribeError(err)
	skip := func(ctx workflow.Context) error {
		g.noteSkip("the health check" + strings.TrimPrefix(title, "Check health"))
		g.uncheckedEvents = nil
		return g.run.RecordStep(ctx, "Accept the present health", func(s Step) error {
			return s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, acts.AcceptHealth, nil, rules)
		})
	}
	next := g.nextSteps(plan.CheckHealth + ":KIND NAMESPACE/NAME")
	return &blockedError{step: title, cause: problem.New(kind, "%s\n%s", message, next), skip: skip}
}

// nextSteps lists the operator's options. A fleet's cluster cannot be resumed, and needs the waiver instead.
func (g *Gate) nextSteps(waiver string) string {
	r := g.run
	options := "Fix that and resume, or accept it with resume --skip. A cancel uncordons nodes, " +
		"and a rerun keeps the baseline."
	rollback := "eksflow cancel " + r.Status.Cluster.Name + ", then "
	if r.inFleet {
		options = "Fix that and run the fleet again, or accept it with the waiver " + waiver + "."
		rollback = ""
	}
	p := r.Status.Plan
	if g.RollingBack || g.Patching || p != nil && (!g.IsOpen() || p.Upgrade == nil && !g.IsInherited()) {
		return options
	}
	return options + " To go back a version: " + rollback + "eksflow rollback " + r.Status.Cluster.Name
}

func (g *Gate) noteSkip(what string) {
	g.run.NoteLeftover(what + " failed, and was skipped")
}

// CheckOrFail checks health within a step. Unlike Check it always runs, and a failure ends the run.
func (g *Gate) CheckOrFail(ctx workflow.Context, s Step) error {
	return causeOf(g.asBlocked(g.evaluate(ctx, s), s.Title, g.Rules()))
}
