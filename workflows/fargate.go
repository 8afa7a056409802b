package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func recreateFargatePods(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	return s.Write(ctx, run.DrainWrite, s.Timeouts.NodeGroup, acts.RecreateFargatePods, nil, update,
		s.Gate.Rules())
}

// drainAndDeleteProfile evicts a Fargate profile's pods, waits until they are Ready elsewhere, and then
// deletes the profile.
func (a *applyRun) drainAndDeleteProfile(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	request := nodes.ProfileEviction{
		Profile: removal.Name, Waived: s.Gate.Waived(plan.CheckFargateProfile), MaxSurge: a.in.MaxSurge,
	}
	err := s.Write(ctx, run.DrainWrite, s.Timeouts.NodeGroup, acts.EvictProfilePods, nil, request, s.Gate.Rules())
	if err != nil {
		return err
	}
	if err := s.Gate.CheckNode(ctx, s, "draining "+removal.String()); err != nil {
		return err
	}
	return deleteResource(ctx, s, removal)
}
