package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// whileWatching runs work while an activity watches health. A regression ends the work at its next safe point.
func (g *gate) whileWatching(ctx workflow.Context, work routine) error {
	watchCtx, stop := workflow.WithCancel(ctx)
	defer stop()
	workflow.Go(watchCtx, g.watch)
	err := work(ctx)
	found := g.regression
	if g.regression = nil; found != nil && (err == nil || isInterruption(err)) {
		return found
	}
	return err
}

// watch watches health until it is cancelled or finds a regression. It restarts an activity that only timed out.
func (g *gate) watch(ctx workflow.Context) {
	urls := slices.DeleteFunc(slices.Clone(g.checks), func(check spec.HealthCheck) bool { return check.URL == "" })
	s := step{run: g.run, Step: &Step{Title: "Watch health"}}
	timeout := spec.Bound{Name: "watch", Limit: spec.Duration(spec.MaxDuration)}
	for ctx.Err() == nil {
		err := s.call(ctx, kubernetesRead, timeout, act.WatchHealth, g.rules(), urls).Get(ctx, nil)
		if ctx.Err() == nil && !hasKind(err, problem.TimedOut) {
			g.noteRegression(ctx, err)
			return
		}
	}
}

// noteRegression records a regression and shows it at once, since the running step may be one that EKS cannot stop.
func (g *gate) noteRegression(ctx workflow.Context, cause error) {
	const title = "Check health during the run"
	blocked, ok := errors.AsType[*blockedError](g.asBlocked(cause, title, g.rules()))
	if !ok {
		blocked = &blockedError{step: title, cause: cause}
	}
	g.regression, g.soakUntil = blocked, time.Time{}
	g.noteChange("a regression")
	_, message := describeError(cause)
	for _, s := range g.run.status.Steps {
		if s.State == StepRunning {
			s.LastError = text.Truncate(message, 1000)
		}
	}
	g.run.showDetails(ctx)
}

// unlessRegressed runs a read-only wait, and cancels it as soon as the watch finds a regression.
func (g *gate) unlessRegressed(ctx workflow.Context, wait func(workflow.Context) workflow.Future) error {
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

// soak keeps watching after a hop that changed anything, and ends with a check. A regression restarts the soak, and a
// pause does not.
func (g *gate) soak(ctx workflow.Context, version spec.Version) error {
	if g.soakFor == 0 || !g.isOpen() || g.soaked == g.changes {
		return nil
	}
	if g.soakUntil.IsZero() {
		g.soakUntil = workflow.Now(ctx).Add(time.Duration(g.soakFor))
	}
	if err := g.waitUntil(ctx, fmt.Sprintf("Soak on %s for %s", version, g.soakFor), g.soakUntil); err != nil {
		return err
	}
	g.soaked, g.soakUntil = g.changes, time.Time{}
	g.noteUnwatched("the soak on " + version.String())
	return g.check(ctx)
}

// waitUntil is a step that waits until a time, unless the run is paused, stopped or regresses.
func (g *gate) waitUntil(ctx workflow.Context, title string, until time.Time) error {
	r := g.run
	return r.step(ctx, title, func(s step) error {
		left := max(until.Sub(workflow.Now(ctx)), time.Millisecond)
		s.showWait(ctx, "the soak to end", spec.Duration(left))
		interrupted := func() bool { return r.pauseRequested && r.inHops || r.stopRequested || g.regression != nil }
		if _, err := await(ctx, left, title, interrupted); err != nil {
			return err
		}
		if g.regression != nil {
			return g.regression
		}
		return r.safePoint(ctx)
	})
}
