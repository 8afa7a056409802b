package workflows

import (
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
)

func recreateFargatePods(ctx workflow.Context, s step, move *plan.VersionUpdate) error {
	return s.write(ctx, drainWrite, s.run.timeouts.NodeGroup, act.RecreateFargatePods, nil, move, s.run.gate.rules())
}

// drainAndDeleteProfile evicts a Fargate profile's pods, waits until they are Ready elsewhere, and then deletes the profile.
func drainAndDeleteProfile(ctx workflow.Context, s step, removal plan.DeleteIntent) error {
	var waived []string
	for _, waiver := range s.run.gate.waivers {
		if workload, ok := strings.CutPrefix(waiver, plan.CheckFargateProfile+":"); ok {
			waived = append(waived, workload)
		}
	}
	if err := s.write(ctx, drainWrite, s.run.timeouts.NodeGroup, act.EvictProfilePods, nil, removal.Name, waived, s.run.gate.rules()); err != nil {
		return err
	}
	if err := s.run.gate.checkNode(ctx, s, "draining "+removal.String()); err != nil {
		return err
	}
	return deleteResource(ctx, s, removal)
}
