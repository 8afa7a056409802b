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

// watching does some work while one activity watches health. A regression ends the work at its next safe point.
func (g *gate) watching(ctx workflow.Context, work routine) error {
	watchCtx, stop := workflow.WithCancel(ctx)
	defer stop()
	workflow.Go(watchCtx, g.watch)
	err := work(ctx)
	found := g.regression
	if g.regression = nil; found != nil && (err == nil || interruption(err)) {
		return found
	}
	return err
}

// watch returns when it is cancelled, or has found a regression. An activity that only ran out of time is followed by another.
func (g *gate) watch(ctx workflow.Context) {
	urls := slices.DeleteFunc(slices.Clone(g.checks), func(check spec.HealthCheck) bool { return check.URL == "" })
	s := step{run: g.run, Step: &Step{Title: "Watch health"}}
	bound := spec.Bound{Name: "watch", Limit: spec.Duration(spec.MaxDuration)}
	for ctx.Err() == nil {
		err := s.call(ctx, kubernetesRead, bound, act.WatchHealth, g.rules(), urls).Get(ctx, nil)
		if ctx.Err() == nil && !is(err, problem.TimedOut) {
			g.regressed(ctx, err)
			return
		}
	}
}

// regressed shows a regression at once, since the step under way may be one that EKS cannot stop.
func (g *gate) regressed(ctx workflow.Context, cause error) {
	const title = "Check health during the run"
	blocked, ok := errors.AsType[*obstacle](g.blockedBy(cause, title, g.rules()))
	if !ok {
		blocked = &obstacle{step: title, cause: cause}
	}
	g.regression, g.soakUntil = blocked, time.Time{}
	g.changed("a regression")
	_, message := explain(cause)
	for _, s := range g.run.status.Steps {
		if s.State == StepRunning {
			s.LastError = text.Clip(message, 1000)
		}
	}
	g.run.show(ctx)
}

// unlessRegressed ends a wait that only looks on, as soon as the watch has found a regression.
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

// soak lets the watch run on after a hop that changed anything, and ends with a check.
// A pause does not start it again, but a regression does.
func (g *gate) soak(ctx workflow.Context, version spec.Version) error {
	if g.soakFor == 0 || !g.isOpen() || g.soaked == g.changes {
		return nil
	}
	if g.soakUntil.IsZero() {
		g.soakUntil = workflow.Now(ctx).Add(time.Duration(g.soakFor))
	}
	if err := g.waitOut(ctx, fmt.Sprintf("Soak on %s for %s", version, g.soakFor), g.soakUntil); err != nil {
		return err
	}
	g.soaked, g.soakUntil = g.changes, time.Time{}
	g.unwatched("the soak on " + version.String())
	return g.check(ctx)
}

// waitOut is a step that lasts until a time, unless the run is interrupted.
func (g *gate) waitOut(ctx workflow.Context, title string, until time.Time) error {
	r := g.run
	return r.step(ctx, title, func(s step) error {
		left := max(until.Sub(workflow.Now(ctx)), time.Millisecond)
		s.waitFor(ctx, "the soak to end", spec.Duration(left))
		interrupted := func() bool { return r.pausing && r.unwinds || r.stopping || g.regression != nil }
		if _, err := await(ctx, left, title, interrupted); err != nil {
			return err
		}
		if g.regression != nil {
			return g.regression
		}
		return r.safePoint(ctx)
	})
}
