package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
)

var barePod = check{
	name: "bare-pod", applies: replacesNodes, needs: "to list nodes and pods",
	look: func(_ context.Context, s *survey) ([]plan.Finding, error) {
		pods, err := s.pods()
		return judgeBarePods(pods), err
	},
}

func judgeBarePods(pods []pod) []plan.Finding {
	var findings []plan.Finding
	for _, p := range pods {
		switch {
		case !p.moves() || p.owner != workload{}:
		case p.node.Kind == plan.FargateNode:
			findings = append(findings, find(plan.Warning, "Pod "+p.String(), "recreate it yourself afterwards",
				"it has no controller to recreate it, so eksflow leaves it on its Fargate node's old kubelet"))
		default:
			findings = append(findings, find(plan.Warning, "Pod "+p.String(), "put it under a controller, or recreate it afterwards",
				"it has no controller to recreate it, so it is lost with its node"))
		}
	}
	return findings
}
