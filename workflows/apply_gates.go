package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func (a *applyRun) openGate(ctx workflow.Context) error {
	return run.InOrder(ctx, a.Gate.TryChecks, a.Gate.Open)
}

// closeGate runs the last health check, which also covers the changes since the previous one.
func (a *applyRun) closeGate(ctx workflow.Context) error {
	begun := slices.DeleteFunc(slices.Clone(a.Status.Steps), func(s *api.Step) bool {
		return s.State == api.StepPending
	})
	if begun[len(begun)-1].Action != "" {
		a.Gate.NoteChange("the apply's last changes")
	}
	return a.Gate.Finish(ctx)
}
