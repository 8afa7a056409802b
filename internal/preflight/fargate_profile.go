package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

var fargateProfileCheck = check{
	name:        plan.CheckFargateProfile,
	permissions: "to list nodes, pods and poddisruptionbudgets, and to describe Fargate profiles",
	applies:     func(r plan.PreflightScope) bool { return len(r.DeletedProfiles) > 0 },
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		budgets, err := s.budgets()
		if err != nil {
			return nil, err
		}
		existing, err := s.fargateProfiles()
		if err != nil {
			return nil, err
		}
		profiles := slices.Concat(s.Scope.After.CreatedProfiles, existing)
		return checkProfilePods(pods, budgets, profiles, s.Scope.DeletedProfiles), nil
	},
}

// checkProfilePods finds the workloads that eviction cannot move off a deleted profile. EKS deletes their pods along
// with the profile.
func checkProfilePods(pods []pod, budgets []budget, profiles []api.FargateProfile, deleted []string) []api.Finding {
	stranded := map[workload][]*pod{}
	for i, p := range pods {
		profile := p.labels[kube.FargateProfileLabel]
		selectsPod := func(other api.FargateProfile) bool {
			return other.Name < profile && plan.ProfileSelects(other, p.namespace, p.labels)
		}
		moves := p.recreatable && slices.ContainsFunc(profiles, selectsPod)
		if slices.Contains(deleted, profile) && !moves && !p.terminating && p.owner != (workload{}) {
			stranded[p.owner] = append(stranded[p.owner], &pods[i])
		}
	}
	var findings []api.Finding
	for owner, blocked := range stranded {
		p := blocked[0]
		why := "no profile with an earlier name selects it"
		fix := "first add a profile that selects it and sorts before that one, or move it to nodes"
		if !p.recreatable {
			why = "eksflow does not know that its work survives an eviction"
			fix = "first move its pods yourself, or let them finish"
		}
		f := newFinding(api.SeverityWarning, owner.String(), fix,
			"%s, so EKS deletes %s at once with Fargate profile %s",
			why, podNames(blocked), p.labels[kube.FargateProfileLabel])
		for _, b := range budgets {
			if b.namespace == p.namespace && b.selector.Matches(p.labels) &&
				b.minReady(max(b.expectedPods, len(blocked))) > max(b.expectedPods-len(blocked), 0) {
				f.Severity = api.SeverityBlocker
				f.Message = f.Message + ", which violates budget " + b.name
				f.Fix = fix + "; a waiver accepts the outage"
				break
			}
		}
		findings = append(findings, f)
	}
	return findings
}
