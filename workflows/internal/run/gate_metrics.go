package run

import (
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/health/metric"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// metricGates is the state of a run's Prometheus queries and CloudWatch alarms. They have a watch of their own, which
// goes on while the Kubernetes API is away.
type metricGates struct {
	checks []api.HealthCheck
	// skipped names the gates that the operator has accepted with resume --skip.
	skipped []string

	stopWatch workflow.CancelFunc
	// stopSoak is set once a soak has begun. soaking is set until its activity ends, and soakErr is how that failed.
	stopSoak workflow.CancelFunc
	soaking  bool
	soakErr  error
}

// untilCancelled is the timeout of an activity that decides by itself when to give up.
var untilCancelled = spec.Timeout{Name: "watch", Limit: api.Duration(api.MaxDuration)}

// activeMetrics returns the gates that are neither waived nor skipped.
func (g *Gate) activeMetrics() metric.Gates {
	ignored := slices.Concat(g.Waived(metric.Check), g.metrics.skipped)
	checks := slices.DeleteFunc(slices.Clone(g.metrics.checks), func(check api.HealthCheck) bool {
		return slices.Contains(ignored, check.Name)
	})
	if len(checks) == 0 {
		return metric.Gates{}
	}
	return metric.Gates{Checks: checks, Limit: g.run.Timeouts.Health, MayRecover: g.RollingBack}
}

// tryMetrics waits for one pass of every gate. Unlike the other checks it is repeated until the baseline is taken,
// since a wait for a window may come between.
func (g *Gate) tryMetrics(ctx workflow.Context) error {
	const title = "Try the metric gates"
	gates := g.activeMetrics()
	if g.IsOpen() || len(gates.Checks) == 0 {
		return nil
	}
	gates.Untried = true
	err := g.run.Step(ctx, title, func(s Step) error {
		s.Resumable = true
		return s.Call(ctx, KubernetesRead, g.run.Timeouts.Health, acts.WatchMetrics, nil, gates, api.Duration(0))
	})
	if blocked := g.blockedByMetrics(err, title); blocked != nil {
		return g.retryAfterResume(ctx, g.tryMetrics, blocked)
	}
	return err
}

// startMetricWatch watches the gates until ctx is cancelled, a soak takes over, or one of them fails.
func (g *Gate) startMetricWatch(ctx workflow.Context) {
	gates := g.activeMetrics()
	if len(gates.Checks) == 0 {
		return
	}
	ctx, g.metrics.stopWatch = workflow.WithCancel(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		s := g.run.UnlistedStep("Watch the metric gates")
		for ctx.Err() == nil {
			err := s.Call(ctx, KubernetesRead, untilCancelled, acts.WatchMetrics, nil, gates, untilCancelled.Limit)
			if err != nil && ctx.Err() == nil && !HasKind(err, problem.TimedOut) {
				g.noteRegression(ctx, err)
				return
			}
		}
	})
}

// startMetricSoak replaces the watch with one that ends when it has seen the gates pass for a length of time. That one
// outlives the hop, so that a pause neither blinds the soak nor restarts it.
func (g *Gate) startMetricSoak(ctx workflow.Context, s Step, length time.Duration) {
	m := &g.metrics
	gates := g.activeMetrics()
	if len(gates.Checks) == 0 {
		return
	}
	if m.stopWatch != nil {
		m.stopWatch()
	}
	if m.stopSoak != nil {
		return
	}
	ctx, m.stopSoak = workflow.NewDisconnectedContext(ctx)
	m.soaking = true
	soak := s.Schedule(ctx, KubernetesRead, untilCancelled, "Watch the metric gates", acts.WatchMetrics, gates,
		api.Duration(length.Round(time.Second)))
	workflow.Go(ctx, func(ctx workflow.Context) {
		if err := soak.Get(ctx, nil); ctx.Err() == nil {
			m.soaking = false
			m.soakErr = err
		}
	})
}

func (m *metricGates) endSoak() {
	if m.stopSoak != nil {
		m.stopSoak()
	}
	m.stopSoak = nil
	m.soaking = false
	m.soakErr = nil
}

// failedMetrics returns the names of the gates that an error reports.
func (g *Gate) failedMetrics(err error) []string {
	_, message := DescribeError(err)
	return metric.FailedIn(message, g.metrics.checks)
}

// blockedByMetrics returns the block for gates that failed, or nil for any other error. Skipping it leaves those gates
// out of the rest of the run, and accepts nothing else.
func (g *Gate) blockedByMetrics(err error, title string) *blockedError {
	names := g.failedMetrics(err)
	if !failedInActivity(err, problem.Failed) || len(names) == 0 {
		return nil
	}
	g.resetSoak()
	skip := func(workflow.Context) error {
		g.metrics.skipped = append(g.metrics.skipped, names...)
		g.noteSkip("metric gate " + strings.Join(names, ", "))
		return nil
	}
	kind, message := DescribeError(err)
	next := g.nextSteps(metric.Check + ":" + names[0])
	return &blockedError{step: title, cause: problem.New(kind, "%s\n%s", message, next), skip: skip}
}

// retryAfterResume is Run.RetryAfterResume, but it checks again after a metric gate is skipped, since that gate cut the
// check short. A hop does so by itself.
func (g *Gate) retryAfterResume(ctx workflow.Context, again Routine, err error) error {
	blocked, ok := errors.AsType[*blockedError](err)
	if ok && !g.run.inHops && len(g.failedMetrics(blocked.cause)) > 0 {
		skip := blocked.skip
		blocked.skip = func(ctx workflow.Context) error { return InOrder(ctx, skip, again) }
	}
	return g.run.RetryAfterResume(ctx, again, err)
}
