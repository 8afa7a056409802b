package run

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// WhileWatching runs work while an activity watches health. A regression ends the work at its next safe point.
func (g *Gate) WhileWatching(ctx workflow.Context, work Routine) error {
	watchCtx, stop := workflow.WithCancel(ctx)
	defer stop()
	workflow.Go(watchCtx, g.watch)
	g.startMetricWatch(watchCtx)
	err := work(ctx)
	found := g.regression
	g.regression = nil
	if found != nil && (err == nil || IsInterruption(err)) {
		return found
	}
	return err
}

// Changes counts the run's changes and regressions so far, so that a caller can tell whether a read is out of date.
func (g *Gate) Changes() int { return g.changes }

// watch watches health until it is cancelled or finds a regression. It restarts an activity that only timed out.
func (g *Gate) watch(ctx workflow.Context) {
	urls := slices.DeleteFunc(slices.Clone(g.checks), func(check api.HealthCheck) bool { return check.URL == "" })
	s := g.run.UnlistedStep("Watch health")
	for ctx.Err() == nil {
		err := s.Call(ctx, KubernetesRead, untilCancelled, acts.WatchHealth, nil, g.Rules(), urls)
		if ctx.Err() == nil && !HasKind(err, problem.TimedOut) {
			g.noteRegression(ctx, err)
			return
		}
	}
}

// noteRegression records a regression and shows it at once, since the running step may be one that EKS cannot stop.
func (g *Gate) noteRegression(ctx workflow.Context, cause error) {
	const title = "Check health during the run"
	if g.regression != nil {
		return
	}
	blocked, ok := errors.AsType[*blockedError](g.asBlocked(cause, title, g.Rules()))
	if !ok {
		blocked = &blockedError{step: title, cause: cause}
	}
	g.regression = blocked
	g.resetSoak()
	g.NoteChange("a regression")
	_, message := DescribeError(cause)
	for _, s := range g.run.Status.Steps {
		if s.State == api.StepRunning {
			s.LastError = text.Truncate(message, 1000)
		}
	}
	g.run.ShowDetails(ctx)
}

// UnlessRegressed runs a read-only wait, and cancels it as soon as the watch finds a regression.
func (g *Gate) UnlessRegressed(ctx workflow.Context, wait func(workflow.Context) workflow.Future) error {
	waitCtx, stop := workflow.WithCancel(ctx)
	defer stop()
	future := wait(waitCtx)
	if err := workflow.Await(ctx, func() bool { return future.IsReady() || g.regression != nil }); err != nil {
		return err
	}
	if g.regression != nil {
		return g.regression
	}
	return future.Get(ctx, nil)
}

// Soak keeps watching after a hop that changed anything, and ends with a check. A regression restarts the soak, and a
// pause does not.
func (g *Gate) Soak(ctx workflow.Context, version api.Version) error {
	if g.soakFor == 0 || !g.IsOpen() || g.soaked == g.changes {
		return nil
	}
	if g.soakUntil.IsZero() {
		g.soakUntil = workflow.Now(ctx).Add(time.Duration(g.soakFor))
	}
	if err := g.waitUntil(ctx, fmt.Sprintf("Soak on %s for %s", version, g.soakFor), g.soakUntil); err != nil {
		return err
	}
	g.soaked = g.changes
	g.resetSoak()
	g.NoteUnwatched("the soak on " + version.String())
	return g.Check(ctx)
}

// resetSoak makes the next soak last its whole time.
func (g *Gate) resetSoak() {
	g.soakUntil = time.Time{}
	g.metrics.endSoak()
}

// waitUntil is a step that waits until a time, unless the run is paused, stopped or regresses. It waits on for as long
// as the metric gates went unanswered.
func (g *Gate) waitUntil(ctx workflow.Context, title string, until time.Time) error {
	r := g.run
	return r.Step(ctx, title, func(s Step) error {
		left := max(until.Sub(workflow.Now(ctx)), time.Millisecond)
		s.ShowWait(ctx, "the soak to end", api.Duration(left))
		g.startMetricSoak(ctx, s, left)
		interrupted := func() bool {
			return r.Status.PauseRequested && r.inHops || r.stopRequested || g.regression != nil ||
				g.metrics.soakErr != nil
		}
		if _, err := Await(ctx, left, title, interrupted); err != nil {
			return err
		}
		if err := workflow.Await(ctx, func() bool { return interrupted() || !g.metrics.soaking }); err != nil {
			return err
		}
		if g.metrics.soakErr != nil {
			g.noteRegression(ctx, g.metrics.soakErr)
		}
		if g.regression != nil {
			return g.regression
		}
		return r.SafePoint(ctx)
	})
}

// WatchUntil is a step that watches health until a time. A regression ends the run.
func (g *Gate) WatchUntil(ctx workflow.Context, title string, until time.Time) error {
	defer g.resetSoak()
	return causeOf(g.WhileWatching(ctx, func(ctx workflow.Context) error { return g.waitUntil(ctx, title, until) }))
}
