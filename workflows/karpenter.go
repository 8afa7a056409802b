package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// selfReplacingNodes returns the stage that waits for Karpenter and Auto Mode. They ignore maintenance windows, so it
// does too.
func (u *upgradeRun) selfReplacingNodes(hop plan.Hop) run.Stage {
	return run.Always(run.When(hop.Await != nil, func(ctx workflow.Context) error {
		update := hop.Await
		err := u.Step(ctx, update.Title(), func(s run.Step) error {
			u.progress.Unverified = true
			s.Resumable = true
			defer u.Gate.NoteChange(selfReplacement)
			return u.Gate.UnlessRegressed(ctx, func(ctx workflow.Context) workflow.Future {
				s.ShowWait(ctx, "", u.Timeouts.NodeGroup.Limit)
				return s.Schedule(ctx, run.DriftWait, u.Timeouts.NodeGroup, s.Title, acts.AwaitDrift, update)
			})
		})
		return u.blockOnFailure(err, update.Title(), update.Resource)
	}))
}
