package workflows

import (
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func recreateFargatePods(ctx workflow.Context, s run.Step, move *plan.VersionUpdate) error {
	return s.Write(ctx, run.DrainWrite, s.Run.Timeouts.NodeGroup, run.Act.RecreateFargatePods, nil, move,
		s.Run.Gate.Rules())
}

// drainAndDeleteProfile evicts a Fargate profile's pods, waits until they are Ready elsewhere, and then
// deletes the profile.
func drainAndDeleteProfile(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	var waived []string
	for _, waiver := range s.Run.Gate.Waivers {
		if workload, ok := strings.CutPrefix(waiver, plan.CheckFargateProfile+":"); ok {
			waived = append(waived, workload)
		}
	}
	if err := s.Write(ctx, run.DrainWrite, s.Run.Timeouts.NodeGroup, run.Act.EvictProfilePods, nil, removal.Name,
		waived, s.Run.Gate.Rules()); err != nil {
		return err
	}
	if err := s.Run.Gate.CheckNode(ctx, s, "draining "+removal.String()); err != nil {
		return err
	}
	return deleteResource(ctx, s, removal)
}
