package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
)

func (a *applyRun) openGate(ctx workflow.Context) error {
	return inOrder(ctx, a.gate.tryChecks, a.gate.open)
}

// closeGate runs the last health check, which also covers the changes since the previous one.
func (a *applyRun) closeGate(ctx workflow.Context) error {
	begun := slices.DeleteFunc(slices.Clone(a.status.Steps), func(s *Step) bool { return s.State == StepPending })
	if begun[len(begun)-1].Action != "" {
		a.gate.noteChange("the apply's last changes")
	}
	return a.gate.finish(ctx)
}

// gated returns a stage like each, with a health check before and after every action that disrupts nodes.
func gated[T any](r *run, kind plan.KindOf[T], do func(workflow.Context, step, T) error) stage {
	return stage{pick: where(kind.Is), run: func(ctx workflow.Context, actions []plan.Action) error {
		return inParallel(ctx, 1, actions, func(ctx workflow.Context, action plan.Action) error {
			work := func(ctx workflow.Context) error { return runAction(ctx, r, kind, action, do) }
			if !plan.DisruptsNodes(action) {
				return work(ctx)
			}
			if err := inOrder(ctx, r.gate.check, work); err != nil {
				return err
			}
			r.gate.noteChange("the change to " + action.Target.String())
			return r.gate.check(ctx)
		})
	}}
}
