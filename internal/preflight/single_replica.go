package preflight

import (
	"context"

	"github.com/eksflow/eksflow/workflows/api"
)

var singleReplicaCheck = check{
	name: "single-replica", applies: replacesNodes, permissions: "to list nodes, pods, deployments and statefulsets",
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		controllers, err := s.controllers()
		return checkSingleReplicas(controllers, pods), err
	},
}

func checkSingleReplicas(controllers map[workload]controllerSummary, pods []pod) []api.Finding {
	var findings []api.Finding
	for _, p := range pods {
		if p.mustMove() && controllers[p.owner].replicas == 1 {
			findings = append(findings,
				newFinding(api.SeverityWarning, p.owner.String(), "run a second replica, or accept the outage",
					"it has one replica, which is down while its pod moves to a new node"))
		}
	}
	return findings
}
