package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
)

// barePod covers the pods with no controller that are left alone, or are tasks. The others are data-loss's.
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
		case !p.moves() || p.owner != (workload{}):
		case p.taskRunner != "" && p.node.Kind != plan.FargateNode:
			findings = append(findings, find(plan.Warning, "Namespace "+p.namespace, "let its tasks retry, or upgrade when none runs",
				"it has tasks of %s, which fail if their node is drained", p.taskRunner))
		case p.node.Kind == plan.FargateNode && p.needs == nil: // A deleted profile's pods have needs.
			findings = append(findings, find(plan.Warning, "Pod "+p.String(), "recreate it yourself afterwards",
				"it has no controller to recreate it, so eksflow leaves it on its Fargate node's old kubelet"))
		}
	}
	return findings
}
