package run

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/health/monitor"
)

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

// IsOpen reports whether the run has a baseline.
func (g *Gate) IsOpen() bool { return g.baseline >= baselineTaken }

// IsInherited reports whether the run uses a baseline that an earlier run left open.
func (g *Gate) IsInherited() bool { return g.baseline == baselineKept }

// IsLeftOpen reports whether an earlier run left a baseline open in the cluster.
func (g *Gate) IsLeftOpen(ctx workflow.Context) (open bool, err error) {
	s := g.run.UnlistedStep("Look for an open health baseline")
	err = s.Call(ctx, KubernetesRead, g.run.Timeouts.Read, acts.IsBaselineOpen, &open)
	return open, err
}

// TryChecks tries the user's checks, so that a mistake in one shows before the first change. A rollback starts
// whatever they say, since a failing check may be the reason for it.
func (g *Gate) TryChecks(ctx workflow.Context) error {
	if g.RollingBack {
		return nil
	}
	return InOrder(ctx, g.tryURLsAndJobs, g.tryMetrics)
}

func (g *Gate) tryURLsAndJobs(ctx workflow.Context) error {
	const title = "Try the health checks"
	if g.baseline >= baselineDue || len(g.checks) == 0 {
		return nil
	}
	err := g.run.Step(ctx, title, func(s Step) error {
		s.Resumable = true
		return g.runChecks(ctx, s)
	})
	if err == nil {
		g.baseline = baselineDue
	}
	return g.run.RetryAfterResume(ctx, g.tryURLsAndJobs, AsBlocked(err, title, func() {
		g.baseline = baselineDue
		g.noteSkip("the health check before the first change")
	}))
}

// BeginSample samples the workloads in the background, for OpenWith. It returns nil if a sample takes no time.
func (g *Gate) BeginSample(ctx workflow.Context) workflow.Future {
	if g.steady == 0 {
		return nil
	}
	s := g.run.UnlistedStep("Sample the workloads' health")
	return s.Schedule(ctx, FinalRead, g.run.Timeouts.Read, s.Title, acts.SampleHealth, g.openingRules())
}

func (g *Gate) openingRules() monitor.Rules {
	rules := g.Rules()
	rules.Interim = g.RollingBack
	return rules
}

// Open takes the baseline, or keeps the one that an earlier run left open. In that case health is checked before any
// change.
func (g *Gate) Open(ctx workflow.Context) error { return g.OpenWith(ctx, nil) }

// OpenWith is Open with the result of BeginSample. A sample that is nil, has failed or has aged is taken again.
func (g *Gate) OpenWith(ctx workflow.Context, sampling workflow.Future) error {
	if g.IsOpen() {
		return nil
	}
	return g.run.Step(ctx, "Take the health baseline", func(s Step) error {
		var sample *monitor.Sample
		if sampling != nil {
			s.ShowWait(ctx, "a sample of the workloads' health", g.run.Timeouts.Read.Limit)
			if sampling.Get(ctx, &sample) != nil {
				sample = nil
			}
		}
		var kept bool
		err := s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, acts.OpenBaseline, &kept, g.openingRules(), sample)
		if err != nil {
			return err
		}
		g.baseline = baselineTaken
		if kept {
			g.baseline = baselineKept
			g.NoteChange("an earlier run's changes")
		}
		if !g.run.inFleet {
			return nil
		}
		return s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, acts.BeginRollout, nil, g.Rollout, g.RolloutID,
			g.Fixed)
	})
}

// Inherit opens the baseline only if an earlier run left it open. It is for a run that changes no nodes or versions.
func (g *Gate) Inherit(ctx workflow.Context) error {
	if g.baseline != baselineUnknown {
		return nil
	}
	if open, err := g.IsLeftOpen(ctx); err != nil || !open {
		g.baseline = baselineAbsent
		return err
	}
	return InOrder(ctx, When(!g.run.locked, g.run.Lock), g.Open)
}

// Finish runs the last check and closes the baseline, so that the next run takes a new one.
func (g *Gate) Finish(ctx workflow.Context) error {
	if err := InOrder(ctx, g.Inherit, g.Check); err != nil || !g.IsOpen() {
		return err
	}
	return g.Close(ctx)
}

// Close closes the cluster's baseline, without a check.
func (g *Gate) Close(ctx workflow.Context) error {
	s := g.run.UnlistedStep("Close the baseline")
	return s.Call(ctx, KubernetesWrite, g.run.Timeouts.Read, acts.CloseBaseline, nil)
}
