package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// stage is one line of a runbook: which actions it handles, and how.
type stage struct {
	// pick returns the actions that the stage handles, in the order in which they start.
	pick func([]plan.Action) []plan.Action
	run  func(workflow.Context, []plan.Action) error
}

// stages is a workflow's order. The same list sorts the plan for display and runs it.
type stages []stage

func (ss stages) pick(actions []plan.Action) (picked []plan.Action) {
	for _, s := range ss {
		picked = append(picked, s.pick(actions)...)
	}
	return picked
}

// sort puts a plan's actions in the stages' order. It fails unless exactly one stage takes each.
func (ss stages) sort(p *plan.Plan) error {
	sorted, taken := ss.pick(p.Actions), map[string]int{}
	for _, action := range sorted {
		taken[action.ID]++
	}
	for _, action := range p.Actions {
		if taken[action.ID] != 1 {
			return problem.New(problem.Failed, "the plan's action %s is taken by %d of this workflow's stages, not by one; "+
				"check that all workers are of one release", action.ID, taken[action.ID])
		}
	}
	copy(p.Actions, sorted)
	return nil
}

// run runs the stages one after another, and stops at the first failure.
func (ss stages) run(ctx workflow.Context, actions []plan.Action) error {
	for _, s := range ss {
		if err := s.run(ctx, s.pick(actions)); err != nil {
			return err
		}
	}
	return nil
}

// where returns a filter that keeps the actions that pass test.
func where(test func(plan.Action) bool) func([]plan.Action) []plan.Action {
	return func(actions []plan.Action) []plan.Action {
		return slices.DeleteFunc(slices.Clone(actions), func(a plan.Action) bool { return !test(a) })
	}
}

// always returns a stage that handles no actions, such as a gate.
func always(do routine) stage {
	return stage{
		pick: func([]plan.Action) []plan.Action { return nil },
		run:  func(ctx workflow.Context, _ []plan.Action) error { return do(ctx) },
	}
}

// each returns a stage that runs the actions of one kind one at a time, each as a step.
func each[T any](r *run, kind plan.KindOf[T], do func(workflow.Context, step, T) error) stage {
	return actionStage(r, 1, kind, do)
}

// parallel returns a stage that runs the actions of one kind in parallel.
func parallel[T any](r *run, kind plan.KindOf[T], do func(workflow.Context, step, T) error) stage {
	return actionStage(r, maxParallel, kind, do)
}

// eachActivity returns a stage that calls one activity for each action of a kind, with the action's intent.
func eachActivity[T any](r *run, kind plan.KindOf[T], p retryPolicy, timeout spec.Bound, activity any) stage {
	return each(r, kind, func(ctx workflow.Context, s step, intent T) error {
		return s.write(ctx, p, timeout, activity, nil, intent)
	})
}

func actionStage[T any](r *run, limit int, kind plan.KindOf[T], do func(workflow.Context, step, T) error) stage {
	return stage{pick: where(kind.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, limit, actions, func(ctx workflow.Context, action plan.Action) error {
			return runAction(ctx, r, kind, action, do)
		})
	}}
}

// runAction runs one action as a step. The step's activities may delete only what the action names.
func runAction[T any](ctx workflow.Context, r *run, kind plan.KindOf[T], action plan.Action, do func(workflow.Context, step, T) error) error {
	intent, err := kind.IntentOf(action)
	if err != nil {
		return err
	}
	if err := r.safePoint(ctx); err != nil {
		return err
	}
	return r.trackStep(ctx, pendingStep(action), func(s step) error {
		s.deletes = plan.GuardApproval(action.Deletes)
		return do(ctx, s, intent)
	})
}
