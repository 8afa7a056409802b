package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
)

var singleReplica = check{
	name: "single-replica", applies: replacesNodes, needs: "to list nodes, pods, deployments and statefulsets",
	look: func(_ context.Context, s *survey) ([]plan.Finding, error) {
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		controllers, err := s.controllers()
		return judgeSingleReplicas(controllers, pods), err
	},
}

func judgeSingleReplicas(controllers map[workload]template, pods []pod) []plan.Finding {
	var findings []plan.Finding
	for _, p := range pods {
		if p.moves() && controllers[p.owner].replicas == 1 {
			findings = append(findings, find(plan.Warning, p.owner.String(), "run a second replica, or accept the outage",
				"it has one replica, which is down while its pod moves to a new node"))
		}
	}
	return findings
}
