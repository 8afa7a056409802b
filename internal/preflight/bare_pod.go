package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// barePodCheck warns about pods with no controller that are a scheduler's tasks, or that stay on an old Fargate node.
// The data-loss check reports all other pods with no controller.
var barePodCheck = check{
	name: "bare-pod", applies: replacesNodes, permissions: "to list nodes and pods",
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		pods, err := s.pods()
		return checkBarePods(pods), err
	},
}

func checkBarePods(pods []pod) []api.Finding {
	var findings []api.Finding
	for _, p := range pods {
		switch {
		case !p.mustMove() || p.owner != (workload{}):
		case p.taskRunner != "" && p.node.Kind != plan.FargateNode:
			findings = append(findings,
				newFinding(api.SeverityWarning, "Namespace "+p.namespace,
					"make sure that its tasks retry, or upgrade when none is running",
					"it has tasks of %s, which fail if their node is drained", p.taskRunner))
			// Only the pods of a deleted profile have constraints.
		case p.node.Kind == plan.FargateNode && p.constraints == nil:
			findings = append(findings,
				newFinding(api.SeverityWarning, "Pod "+p.String(), "recreate it yourself afterwards",
					"it has no controller to recreate it, so eksflow leaves it on its Fargate node's old kubelet"))
		}
	}
	return findings
}
