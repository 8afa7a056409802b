package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
)

var singleReplicaCheck = check{
	name: "single-replica", applies: replacesNodes, permissions: "to list nodes, pods, deployments and statefulsets",
	run: func(_ context.Context, s *clusterState) ([]plan.Finding, error) {
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		controllers, err := s.controllers()
		return checkSingleReplicas(controllers, pods), err
	},
}

func checkSingleReplicas(controllers map[workload]controllerSummary, pods []pod) []plan.Finding {
	var findings []plan.Finding
	for _, p := range pods {
		if p.mustMove() && controllers[p.owner].replicas == 1 {
			findings = append(findings, newFinding(plan.Warning, p.owner.String(), "run a second replica, or accept the outage",
				"it has one replica, which is down while its pod moves to a new node"))
		}
	}
	return findings
}
