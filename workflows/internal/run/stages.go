package run

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// Stage is one line of a runbook: which actions it handles, and how.
type Stage struct {
	// Pick returns the actions that the stage handles, in the order in which they start.
	Pick func([]api.Action) []api.Action
	Run  func(workflow.Context, []api.Action) error
}

// Stages is a workflow's order. The same list sorts the plan for display and runs it.
type Stages []Stage

// Pick returns the actions that the stages handle, in the stages' order.
func (ss Stages) Pick(actions []api.Action) (picked []api.Action) {
	for _, s := range ss {
		picked = append(picked, s.Pick(actions)...)
	}
	return picked
}

// Sort puts a plan's actions in the stages' order. It fails unless exactly one stage takes each.
func (ss Stages) Sort(p *plan.Plan) error {
	sorted := ss.Pick(p.Actions)
	taken := map[string]int{}
	for _, action := range sorted {
		taken[action.ID]++
	}
	for _, action := range p.Actions {
		if taken[action.ID] != 1 {
			return problem.New(problem.Failed,
				"the plan's action %s is taken by %d of this workflow's stages, not by one; "+
					"check that all workers are of one release", action.ID, taken[action.ID])
		}
	}
	copy(p.Actions, sorted)
	return nil
}

// Run runs the stages one after another, and stops at the first failure.
func (ss Stages) Run(ctx workflow.Context, actions []api.Action) error {
	for _, s := range ss {
		if err := s.Run(ctx, s.Pick(actions)); err != nil {
			return err
		}
	}
	return nil
}

// Where returns a filter that keeps the actions that pass test.
func Where(test func(api.Action) bool) func([]api.Action) []api.Action {
	return func(actions []api.Action) []api.Action {
		return slices.DeleteFunc(slices.Clone(actions), func(a api.Action) bool { return !test(a) })
	}
}

// Always returns a stage that handles no actions, such as a gate.
func Always(do Routine) Stage {
	return Stage{
		Pick: func([]api.Action) []api.Action { return nil },
		Run:  func(ctx workflow.Context, _ []api.Action) error { return do(ctx) },
	}
}

// Each returns a stage that runs the actions of one kind one at a time, each as a step.
func Each[T any](r *Run, kind plan.KindOf[T], do func(workflow.Context, Step, T) error) Stage {
	return actionStage(r, 1, kind, do)
}

// Parallel returns a stage that runs the actions of one kind in parallel.
func Parallel[T any](r *Run, kind plan.KindOf[T], do func(workflow.Context, Step, T) error) Stage {
	return actionStage(r, MaxParallel, kind, do)
}

// EachActivity returns a stage that calls one activity for each action of a kind, with the action's intent.
func EachActivity[T any](r *Run, kind plan.KindOf[T], p RetryPolicy, timeout spec.Timeout, activity any) Stage {
	return Each(r, kind, func(ctx workflow.Context, s Step, intent T) error {
		return s.Write(ctx, p, timeout, activity, nil, intent)
	})
}

// ForEach returns a stage that calls do for each action that matches, at most limit at once.
func ForEach(match func(api.Action) bool, limit int, do func(workflow.Context, api.Action) error) Stage {
	return Stage{
		Pick: Where(match),
		Run:  func(ctx workflow.Context, actions []api.Action) error { return InParallel(ctx, limit, actions, do) },
	}
}

func actionStage[T any](r *Run, limit int, kind plan.KindOf[T], do func(workflow.Context, Step, T) error) Stage {
	return ForEach(kind.Is, limit, func(ctx workflow.Context, action api.Action) error {
		return Perform(ctx, r, kind, action, do)
	})
}

// Perform runs one action as a step. The step's activities may delete only what the action names.
func Perform[T any](
	ctx workflow.Context, r *Run, kind plan.KindOf[T], action api.Action, do func(workflow.Context, Step, T) error,
) error {
	intent, err := kind.IntentOf(action)
	if err != nil {
		return err
	}
	if err := r.SafePoint(ctx); err != nil {
		return err
	}
	return r.trackStep(ctx, PendingStep(action), func(s Step) error {
		s.Deletes = plan.GuardApproval(action.Deletes)
		return do(ctx, s, intent)
	})
}

// Gated returns a stage like Each, with a health check before and after every action that disrupts nodes.
func Gated[T any](r *Run, kind plan.KindOf[T], do func(workflow.Context, Step, T) error) Stage {
	return ForEach(kind.Is, 1, func(ctx workflow.Context, action api.Action) error {
		work := func(ctx workflow.Context) error { return Perform(ctx, r, kind, action, do) }
		if !plan.DisruptsNodes(action) {
			return work(ctx)
		}
		if err := InOrder(ctx, r.Gate.Check, work); err != nil {
			return err
		}
		r.Gate.NoteChange("the change to " + action.Target.String())
		return r.Gate.Check(ctx)
	})
}
