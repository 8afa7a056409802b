package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// addons returns the stage that updates add-ons: the base ones in order, the others side by side, and then vendors' one
// at a time, since what those rely on is unknown. A rollback goes the other way.
func (u *upgradeRun) addons() run.Stage {
	stage := func(limit int, match func(name string) bool) run.Stage {
		return run.ForEach(func(a api.Action) bool { return plan.UpdateAddon.Is(a) && match(a.Target.Name) }, limit,
			func(ctx workflow.Context, action api.Action) error { return u.runUpdate(ctx, action, u.updateAddon) })
	}
	var stages run.Stages
	for _, base := range plan.BaseAddons {
		stages = append(stages, stage(1, func(name string) bool { return name == base }))
	}
	stages = append(stages, stage(run.MaxParallel, plan.IsIndependentAddon), stage(1, plan.IsVendorAddon))
	if u.Gate.RollingBack {
		slices.Reverse(stages)
	}
	return run.Stage{Pick: stages.Pick, Run: stages.Run}
}

func (u *upgradeRun) updateAddon(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	fillInValues(&update.Settings, update.Name, u.fileAddons)
	return s.UpdateEKS(ctx, u.Timeouts.Addon, acts.StartAddonUpdate, update)
}
