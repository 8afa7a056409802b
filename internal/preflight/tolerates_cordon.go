package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// karpenterTaint is what Karpenter and Auto Mode put on a node in place of a cordon.
const karpenterTaint = "karpenter.sh/disrupted"

var toleratesCordonCheck = check{
	name: "tolerates-cordon", applies: drainsNodes, permissions: "to list nodes and pods",
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		pods, err := s.pods()
		return checkTolerations(pods, s.Scope), err
	},
}

// isIgnoredByKarpenter reports whether Karpenter never evicts the pod, and so does not consult its budgets.
func (p pod) isIgnoredByKarpenter() bool {
	return isReplacedByDrift(p.node.Kind) && kube.ToleratesNoSchedule(p.tolerations, karpenterTaint, "")
}

// checkTolerations finds the workloads whose pods a drain may not get off their nodes. The consequence depends on who
// drains.
func checkTolerations(pods []pod, scope plan.PreflightScope) []api.Finding {
	const fix = "limit its tolerations to the keys of the taints that it needs"
	var findings []api.Finding
	for _, p := range pods {
		if !p.willBeEvicted() || p.owner == (workload{}) || p.node.Kind == plan.FargateNode {
			continue
		}
		drainedByEksflow := p.node.Kind == plan.SelfManagedNode ||
			slices.Contains(scope.Retired, p.node.Group) || slices.Contains(scope.After.Leaving, p.node.Group)
		switch {
		case p.isIgnoredByKarpenter():
			findings = append(findings, newFinding(api.SeverityWarning, p.owner.String(), fix,
				"it tolerates the taint %s, so %s does not evict its pods: "+
					"they are killed when their nodes terminate, regardless of their budgets",
				karpenterTaint, p.node.Kind))
		case isReplacedByDrift(p.node.Kind), !kube.ToleratesCordon(p.tolerations):
		case drainedByEksflow:
			findings = append(findings, newFinding(api.SeverityWarning, p.owner.String(), fix,
				"it tolerates the cordon, so an evicted pod may come back to its node; "+
					"eksflow then terminates the node with the pod on it, or stops if its budget does not allow that"))
		case p.isJob():
			findings = append(findings, newFinding(api.SeverityWarning, p.owner.String(), fix,
				"it tolerates the cordon, so an evicted pod may come back to its node, "+
					"and delay EKS's roll until it finishes"))
		default:
			findings = append(findings,
				newFinding(api.SeverityBlocker, p.owner.String(),
					fix+", or waive this if its pods will be scheduled elsewhere",
					"it tolerates the cordon, so an evicted pod may keep coming back to its node, "+
						"and EKS's roll of node group %s then fails with PodEvictionFailure", p.node.Group))
		}
	}
	return findings
}
