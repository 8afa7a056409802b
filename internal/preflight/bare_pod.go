package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
)

// barePod covers the pods with no controller that an upgrade leaves alone. Those that it would lose are data-loss's.
var barePod = check{
	name: "bare-pod", needs: "to list nodes and pods",
	applies: func(r plan.Reach) bool { return slices.Contains(r.Kinds, plan.FargateNode) },
	look: func(_ context.Context, s *survey) ([]plan.Finding, error) {
		pods, err := s.pods()
		return judgeBarePods(pods), err
	},
}

func judgeBarePods(pods []pod) []plan.Finding {
	var findings []plan.Finding
	for _, p := range pods {
		if p.moves() && p.owner == (workload{}) && p.node.Kind == plan.FargateNode {
			findings = append(findings, find(plan.Warning, "Pod "+p.String(), "recreate it yourself afterwards",
				"it has no controller to recreate it, so eksflow leaves it on its Fargate node's old kubelet"))
		}
	}
	return findings
}
