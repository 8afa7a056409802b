package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func recreateFargatePods(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	return evictFargatePods(ctx, s, acts.RecreateFargatePods, update)
}

// evictFargatePods runs an activity that evicts pods in waves. Each workload has its own, so there is no moment between
// two waves for a safe point. An interruption cancels the activity instead.
func evictFargatePods(ctx workflow.Context, s run.Step, activity, request any) error {
	for {
		interrupted, err := s.WriteUnlessInterrupted(ctx, run.DrainWrite, s.Timeouts.NodeGroup, activity, request,
			s.Gate.Rules())
		if !interrupted {
			return err
		}
		if err := s.SafePoint(ctx); err != nil {
			return err
		}
		// The next attempt would take a pod that is still missing for one that the workload always lacked.
		if err := s.Gate.CheckNode(ctx, s, "the pause"); err != nil {
			return err
		}
	}
}

// drainAndDeleteProfile evicts a Fargate profile's pods, waits until they are Ready elsewhere, and then
// deletes the profile.
func (a *applyRun) drainAndDeleteProfile(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	request := nodes.ProfileEviction{
		Profile: removal.Name, Waived: s.Gate.Waived(plan.CheckFargateProfile), MaxSurge: a.in.MaxSurge,
	}
	if err := evictFargatePods(ctx, s, acts.EvictProfilePods, request); err != nil {
		return err
	}
	if err := s.Gate.CheckNode(ctx, s, "draining "+removal.String()); err != nil {
		return err
	}
	return deleteResource(ctx, s, removal)
}
