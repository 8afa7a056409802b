package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// settleTime is how long AWS's reads and the cluster's controllers get to catch up before a difference counts.
const settleTime = 5 * time.Second

// maxDifferences keeps a result within a payload.
const maxDifferences = 50

// checkConverged plans again. The cluster matches its file only if that plan is empty.
func (a *applyRun) checkConverged(ctx workflow.Context) error {
	return a.Step(ctx, "Plan again, to verify that no changes remain", func(s run.Step) error {
		p, err := a.planFile(ctx, s)
		if err == nil && len(differences(p)) > 0 {
			if err = run.Sleep(ctx, settleTime, "Wait for the last changes to become visible"); err == nil {
				p, err = a.planFile(ctx, s)
			}
		}
		if err != nil {
			return err
		}
		left := differences(p)
		if len(left) > maxDifferences {
			left = append(left[:maxDifferences],
				fmt.Sprintf("and %d more differences; a dry run lists them", len(left)-maxDifferences))
		}
		if len(left) > 0 {
			a.SuccessMessage = fmt.Sprintf("The plan for %s was carried out", a.in.Spec.Name)
			a.Status.Attention = append(a.Status.Attention, left...)
		}
		return nil
	})
}

// differences lists what a plan would still change, and its blockers.
func differences(p *plan.Plan) (left []string) {
	for _, action := range p.Actions {
		// A recheck is not a difference. The endpoint is restricted after this step, and verified then.
		if plan.RecheckPatch.Is(action) || plan.RestrictEndpoint.Is(action) {
			continue
		}
		var details []string
		for _, field := range action.Fields {
			details = append(details, field.String())
		}
		line := "the cluster still differs from its file: " + action.Title
		details = append(details, plan.DeleteLines(action.Deletes)...)
		if len(details) > 0 {
			line += " (" + text.JoinFirst(details, 5) + ")"
		}
		left = append(left, line)
	}
	for _, blocker := range p.Blockers() {
		left = append(left, "the next apply would be blocked: "+blocker.String())
	}
	return left
}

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
