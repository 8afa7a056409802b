package workflows

import (
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
)

func (r *run) recreateFargatePods(ctx workflow.Context, s step, move *plan.VersionUpdate) error {
	return s.write(ctx, drainWrite, r.timeouts.NodeGroup, act.RecreateFargatePods, nil, move, r.gate.rules())
}

// drainAndDeleteProfile evicts a Fargate profile's pods, waits until they are Ready elsewhere, and then deletes the profile.
func (r *run) drainAndDeleteProfile(ctx workflow.Context, s step, removal plan.DeleteIntent) error {
	var waived []string
	for _, waiver := range r.gate.waivers {
		if workload, ok := strings.CutPrefix(waiver, plan.CheckFargateProfile+":"); ok {
			waived = append(waived, workload)
		}
	}
	if err := s.write(ctx, drainWrite, r.timeouts.NodeGroup, act.EvictProfilePods, nil, removal.Name, waived, r.gate.rules()); err != nil {
		return err
	}
	if err := r.gate.checkNode(ctx, s, "draining "+removal.String()); err != nil {
		return err
	}
	return r.deleteResource(ctx, s, removal)
}
