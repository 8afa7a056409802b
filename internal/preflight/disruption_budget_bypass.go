package preflight

import (
	"context"
	"maps"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// bypassedBudgetCheck finds the budgets that scaling a group down or adding a NoExecute taint would violate. Neither
// uses the eviction API, so the budget does not protect its pods.
var bypassedBudgetCheck = check{
	name: "disruption-budget", permissions: "to list nodes, pods and poddisruptionbudgets",
	applies: func(r plan.PreflightScope) bool {
		return slices.ContainsFunc(r.Reduced, plan.CapacityReduction.DisplacesPods)
	},
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		nodes, err := s.nodes()
		if err != nil {
			return nil, err
		}
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		budgets, err := s.budgets()
		var findings []api.Finding
		for _, b := range budgets {
			findings = append(findings, checkBypassedBudget(b, s.Scope.Reduced, nodes, pods)...)
		}
		return findings, err
	},
}

// checkBypassedBudget returns a blocker if the budget allows no disruption, or is violated whichever nodes EKS
// removes. It returns a warning if that depends on which nodes go.
func checkBypassedBudget(
	b budget, squeezes []plan.CapacityReduction, nodes map[string]*node, pods []pod,
) []api.Finding {
	onNode := map[string]int{}
	for _, p := range pods {
		if p.namespace == b.namespace && p.mustMove() && p.ready && b.selector.Matches(p.labels) {
			onNode[p.node.Name]++
		}
	}
	var minLost, maxLost int
	var groups []string
	for _, squeeze := range squeezes {
		var counts []int
		for _, name := range slices.Sorted(maps.Keys(nodes)) {
			if nodes[name].Group == squeeze.Group {
				counts = append(counts, onNode[name])
			}
		}
		slices.Sort(counts)
		removed := len(counts)
		if squeeze.RemovedNodes > 0 {
			removed = min(squeeze.RemovedNodes, removed)
		}
		if sum(counts) > 0 {
			groups = append(groups, squeeze.Group)
		}
		minLost += sum(counts[:removed])
		maxLost += sum(counts[len(counts)-removed:])
	}
	allowed := b.disruptionsAllowed
	if maxLost <= allowed {
		return nil
	}
	severity := api.SeverityWarning
	verb := "may remove"
	count := maxLost
	fix := "move the pods off the group first, or add replicas elsewhere"
	if minLost > allowed || allowed == 0 {
		severity = api.SeverityBlocker
		fix += "; a waiver accepts the outage"
	}
	if minLost > allowed {
		verb = "removes"
		count = minLost
	}
	return []api.Finding{newFinding(severity, b.String(), fix,
		"it allows %s, and the change to %s %s %s at once, since scaling down and NoExecute taints ignore budgets",
		text.Count(allowed, "disruption"), listNames("node group", groups), verb, text.Count(count, "pod"))}
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}
