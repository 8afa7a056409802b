package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
)

var singleReplica = check{
	name: "single-replica", applies: replacesNodes, needs: "to list nodes, pods, deployments and statefulsets",
	look: func(ctx context.Context, s *survey) ([]plan.Finding, error) {
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		replicas, err := s.readReplicas(ctx)
		return judgeSingleReplicas(replicas, pods), err
	},
}

func judgeSingleReplicas(replicas map[workload]int, pods []pod) []plan.Finding {
	var findings []plan.Finding
	for _, p := range pods {
		if p.moves() && replicas[p.owner] == 1 {
			findings = append(findings, find(plan.Warning, p.owner.String(), "run a second replica, or accept the outage",
				"it has one replica, which is down while its pod moves to a new node"))
		}
	}
	return findings
}
