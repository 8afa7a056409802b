package estimate

import (
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// Left returns how long a run has yet to work, without the time of a step that has overrun its estimate. It reports
// false for a run that has finished, or has no estimate.
func Left(s *api.Status, now time.Time) (left time.Duration, known bool) {
	switch {
	case s.Plan == nil, s.Plan.Estimate == nil, s.Phase == api.PhaseFinished:
		return 0, false
	case len(s.Stages) > 0:
		return fleetLeft(s, now), true
	}
	steps := map[string]*api.Step{}
	for _, step := range s.Steps {
		steps[step.Action] = step // After a resume, an action's last step counts.
	}
	return actionsLeft(s, steps, now) + afterHopsLeft(s, steps, now), true
}

// ExpectedEnd returns when a run is likely to end. It is zero unless the run is working.
func ExpectedEnd(s *api.Status, now time.Time) time.Time {
	left, known := Left(s, now)
	if !known || s.Phase != api.PhaseRunning {
		return time.Time{}
	}
	return now.Add(left).Round(time.Second).UTC()
}

// isOver reports whether an action's step is done or skipped. A later plan has dropped an action that has no step.
func isOver(s *api.Status, step *api.Step) bool {
	return step == nil || step.State == api.StepDone || slices.Contains(s.Skipped, step.Title)
}

// actionsLeft adds up the shares of the unfinished actions. An action that repeats one of an earlier hop is expected to
// take as long as that did.
func actionsLeft(s *api.Status, steps map[string]*api.Step, now time.Time) (left time.Duration) {
	type work struct {
		kind   api.ActionKind
		target api.Resource
	}
	took := map[work]time.Duration{}
	attempts := map[string]int{}
	for _, step := range s.Steps {
		attempts[step.Action]++
	}
	for _, action := range s.Plan.Actions {
		step, key := steps[action.ID], work{action.Kind, action.Target}
		if isOver(s, step) {
			// A step that was resumed did only part of the work.
			if step != nil && step.State == api.StepDone && attempts[action.ID] == 1 {
				took[key] = step.EndedAt.Sub(step.StartedAt)
			}
			continue
		}
		duration, share := time.Duration(action.Estimate.Duration), time.Duration(action.Estimate.Share)
		if actual, repeats := took[key]; repeats {
			duration, share = actual, scale(share, actual, duration)
		}
		if step.State == api.StepRunning {
			share = scale(share, max(duration-now.Sub(step.StartedAt), 0), duration)
		}
		left += share
	}
	return left
}

// afterHopsLeft adds up what follows the last action of each hop, as far as it has not passed.
func afterHopsLeft(s *api.Status, steps map[string]*api.Step, now time.Time) (left time.Duration) {
	for _, hop := range spec.SortedKeys(s.Plan.Estimate.AfterHops) {
		after := time.Duration(s.Plan.Estimate.AfterHops[hop])
		var ended time.Time
		over := true
		for _, action := range s.Plan.Actions {
			if step := steps[action.ID]; action.Hop == hop && step != nil {
				over = over && isOver(s, step)
				if step.EndedAt.After(ended) {
					ended = step.EndedAt
				}
			}
		}
		if over {
			after -= min(now.Sub(ended), after)
		}
		left += after
	}
	return left
}

// fleetLeft adds up the stages that have not passed.
func fleetLeft(s *api.Status, now time.Time) (left time.Duration) {
	for _, action := range s.Plan.Actions {
		rules, err := plan.RunFleetStage.IntentOf(action)
		i := slices.IndexFunc(s.Stages, func(stage *api.StageStatus) bool { return stage.Name == action.Target.Name })
		if err != nil || i < 0 || s.Stages[i].Passed {
			continue
		}
		var running, waiting []time.Duration
		for _, row := range s.Stages[i].Clusters {
			switch row.State {
			case api.ClusterUpgrading:
				running = append(running, max(time.Duration(row.Estimate)-now.Sub(row.StartedAt), 0))
			case api.ClusterPlanned:
				waiting = append(waiting, time.Duration(row.Estimate))
			default: // It has nothing left to do.
			}
		}
		soak := time.Duration(rules.Soak)
		if until := s.Stages[i].SoakUntil; !until.IsZero() {
			soak = max(until.Sub(now), 0)
		}
		left += elapsed(append(running, waiting...), rules.MaxParallel) + soak
	}
	return left
}
