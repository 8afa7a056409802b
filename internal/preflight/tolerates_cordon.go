package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

// karpenterTaint is what Karpenter and Auto Mode put on a node in place of a cordon.
const karpenterTaint = "karpenter.sh/disrupted"

var toleratesCordon = check{
	name: "tolerates-cordon", applies: drainsNodes, needs: "to list nodes and pods",
	look: func(_ context.Context, s *survey) ([]plan.Finding, error) {
		pods, err := s.pods()
		return judgeTolerations(pods, s.Reach), err
	},
}

// ignoredByKarpenter is true of a pod that Karpenter never evicts, and whose budgets it does not ask.
func (p pod) ignoredByKarpenter() bool {
	return replacesItself(p.node.Kind) && kube.ToleratesNoSchedule(p.tolerations, karpenterTaint, "")
}

// judgeTolerations finds the workloads whose pods a drain may not get off their nodes. What follows depends on who drains.
func judgeTolerations(pods []pod, reach plan.Reach) []plan.Finding {
	const fix = "give each of its tolerations the key of a taint that it needs"
	var findings []plan.Finding
	for _, p := range pods {
		if !p.evicted() || p.owner == (workload{}) || p.node.Kind == plan.FargateNode {
			continue
		}
		drainedByEksflow := p.node.Kind == plan.SelfManagedNode ||
			slices.Contains(reach.Retired, p.node.Group) || slices.Contains(reach.After.Leaving, p.node.Group)
		switch {
		case p.ignoredByKarpenter():
			findings = append(findings, find(plan.Warning, p.owner.String(), fix,
				"it tolerates the taint %s, so %s does not evict its pods: they end with their nodes, whatever their budgets say",
				karpenterTaint, p.node.Kind))
		case replacesItself(p.node.Kind), !kube.ToleratesCordon(p.tolerations):
		case drainedByEksflow:
			findings = append(findings, find(plan.Warning, p.owner.String(), fix,
				"it tolerates the cordon, so an evicted pod may come back to its node; "+
					"eksflow then lets it end with the node, or stops if its budget does not allow that"))
		case p.ends():
			findings = append(findings, find(plan.Warning, p.owner.String(), fix,
				"it tolerates the cordon, so an evicted pod may come back to its node, and hold up EKS's roll until it finishes"))
		default:
			findings = append(findings, find(plan.Blocker, p.owner.String(), fix+", or waive this if its pods will be scheduled elsewhere",
				"it tolerates the cordon, so an evicted pod may keep coming back to its node, "+
					"and EKS's roll of node group %s then fails with PodEvictionFailure", p.node.Group))
		}
	}
	return findings
}
