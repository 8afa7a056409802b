package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// rollNodeGroup has EKS roll a managed group. A surge overrides the group's updateConfig until the roll ends, however
// it ends.
func (u *upgradeRun) rollNodeGroup(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	if update.MaxSurge == 0 {
		return u.rollToVersion(ctx, s, update)
	}
	var override *plan.Override
	err := s.Write(ctx, run.AWSWrite, u.Timeouts.Busy, acts.RecordOverride, &override, update)
	if err == nil && override == nil {
		return u.rollToVersion(ctx, s, update)
	}
	if err == nil {
		want := api.NodeGroup{Name: update.Name}
		want.UpdateConfig = plan.WithSurge(want.UpdateConfig, override.Temporary)
		err = s.UpdateEKS(ctx, u.Timeouts.NodeGroup, acts.StartNodeGroupUpdate, want)
	}
	if err == nil {
		err = u.rollToVersion(ctx, s, update)
	}
	// A failed restore is in the result, and is no reason to stop an upgrade or a rollback.
	_ = s.RestoreUpdateConfig(ctx, update.Name, override)
	return err
}

// rollToVersion updates a group straight to the target version. EKS does not document whether a group may skip minors,
// so if it refuses, the group goes through them one by one.
func (u *upgradeRun) rollToVersion(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	from := api.MinorOf(update.From)
	to := api.MinorOf(update.To)
	refusal := s.UpdateEKS(ctx, u.Timeouts.NodeGroup, acts.StartNodeGroupRoll, update)
	if !run.HasKind(refusal, problem.Rejected) || update.CustomAMI || to-from < 2 {
		return refusal
	}
	for v := from + 1; v < to; v++ {
		between := plan.VersionUpdate{
			Resource: update.Resource, From: (v - 1).String(), To: v.String(), Force: update.Force,
		}
		err := s.UpdateEKS(ctx, u.Timeouts.NodeGroup, acts.StartNodeGroupRoll, between)
		if v == from+1 && run.HasKind(err, problem.Rejected) {
			return refusal // Skipping minors was not the cause, and EKS may refuse any version but the cluster's.
		}
		if err != nil {
			return err
		}
		if err := u.SafePoint(ctx); err != nil {
			return err
		}
	}
	return s.UpdateEKS(ctx, u.Timeouts.NodeGroup, acts.StartNodeGroupRoll, update)
}

// restoreUpdateConfigs returns the stage that undoes the overrides that earlier runs have left. One that fails does not
// stop the run.
func restoreUpdateConfigs(r *run.Run) run.Stage {
	return run.ForEach(plan.RestoreUpdateConfig.Is, 1, func(ctx workflow.Context, action api.Action) error {
		var failure error
		err := run.Perform(ctx, r, plan.RestoreUpdateConfig, action,
			func(ctx workflow.Context, s run.Step, group string) error {
				failure = s.RestoreUpdateConfig(ctx, group, nil)
				return failure
			})
		if failure != nil {
			return ctx.Err()
		}
		return err
	})
}
