package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

var surgeOutageCheck = check{
	name: "surge-outage", applies: surgesManagedGroups, permissions: "to list nodes, pods and poddisruptionbudgets",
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
		if err != nil {
			return nil, err
		}
		return checkSurgeOutages(s.Scope, nodes, pods, budgets), nil
	},
}

// surgesManagedGroups reports whether the request has EKS replace several nodes of a group at once. eksflow's own waves
// spare a pod of each workload, but EKS picks its nodes at random.
func surgesManagedGroups(scope plan.PreflightScope) bool {
	for group, surge := range scope.Surges {
		if _, selfManaged := scope.ScalingGroups[group]; !selfManaged && surge != 1 {
			return true
		}
	}
	return false
}

// checkSurgeOutages warns of each workload with several Ready pods and no budget, if EKS may drain all their nodes at
// once.
func checkSurgeOutages(
	scope plan.PreflightScope, nodes map[string]*node, pods []pod, budgets []budget,
) (findings []api.Finding) {
	batches := map[string]int{}
	for group, surge := range scope.Surges {
		batches[group] = plan.BatchSize(surge, len(managedNodesOf(nodes, group)))
	}
	ready := map[string][]pod{}
	for _, p := range pods {
		if p.ready && p.recreatable && !p.terminating {
			ready[p.owner.String()] = append(ready[p.owner.String()], p)
		}
	}
	for _, name := range spec.SortedKeys(ready) {
		groups, nodeCount := drainedTogether(ready[name], batches)
		if len(ready[name]) < 2 || len(groups) == 0 || len(groups) > max(scope.MaxParallelGroups, 1) ||
			hasBudget(ready[name], budgets) {
			continue
		}
		fix := "give it a PodDisruptionBudget"
		if nodeCount > len(groups) {
			fix += ", or lower --max-surge"
		}
		findings = append(findings, newFinding(api.SeverityWarning, name, fix,
			"it has no PodDisruptionBudget, and its %d Ready pods are on %s of %s, which EKS may drain in one batch",
			len(ready[name]), text.Count(nodeCount, "node"), listNames("node group", groups)))
	}
	return findings
}

// drainedTogether returns the managed groups of some pods, and counts their nodes. It returns no group unless one batch
// of each group, of more than one node, can hold them all.
func drainedTogether(pods []pod, batches map[string]int) (groups []string, nodeCount int) {
	byGroup := map[string][]string{}
	for _, p := range pods {
		group := p.node.Group
		if p.node.Kind != plan.ManagedNode || batches[group] < 2 {
			return nil, 0
		}
		if !slices.Contains(byGroup[group], p.node.Name) {
			byGroup[group] = append(byGroup[group], p.node.Name)
			nodeCount++
		}
		if len(byGroup[group]) > batches[group] {
			return nil, 0
		}
	}
	return spec.SortedKeys(byGroup), nodeCount
}

func hasBudget(pods []pod, budgets []budget) bool {
	return slices.ContainsFunc(budgets, func(b budget) bool {
		return slices.ContainsFunc(pods, func(p pod) bool {
			return b.namespace == p.namespace && b.selector.Matches(p.labels)
		})
	})
}
