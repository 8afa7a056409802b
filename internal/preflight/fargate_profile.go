package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

var fargateProfile = check{
	name: plan.CheckFargateProfile, needs: "to list nodes, pods and poddisruptionbudgets, and to describe Fargate profiles",
	applies: func(r plan.Reach) bool { return len(r.DeletedProfiles) > 0 },
	look: func(_ context.Context, s *survey) ([]plan.Finding, error) {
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
		profiles := slices.Concat(s.Reach.After.CreatedProfiles, existing)
		return judgeProfilePods(pods, budgets, profiles, s.Reach.DeletedProfiles), nil
	},
}

// checkProfilePods finds the workloads that eviction cannot move off a deleted profile. EKS deletes their pods along
// with the profile.
func judgeProfilePods(pods []pod, budgets []budget, profiles []spec.FargateProfile, deleted []string) []plan.Finding {
	stuck := map[workload][]*pod{}
	for i, p := range pods {
		on := p.labels[kube.ProfileLabel]
		takesIt := func(other spec.FargateProfile) bool {
			return other.Name < on && plan.ProfileSelects(other, p.namespace, p.labels)
		}
		moves := p.comesBack && slices.ContainsFunc(profiles, takesIt)
		if slices.Contains(deleted, on) && !moves && !p.terminating && p.owner != (workload{}) {
			stuck[p.owner] = append(stuck[p.owner], &pods[i])
		}
	}
	var findings []plan.Finding
	for owner, held := range stuck {
		p := held[0]
		why := "no profile with an earlier name selects it"
		fix := "first add a profile that selects it and sorts before that one, or move it to nodes"
		if !p.comesBack {
			why = "eksflow does not know that its work survives an eviction"
			fix = "first move its pods yourself, or let them finish"
		}
		f := find(plan.Warning, owner.String(), fix, "%s, so EKS deletes %s at once with Fargate profile %s",
			why, podNames(held), p.labels[kube.ProfileLabel])
		for _, b := range budgets {
			if b.namespace == p.namespace && b.selector.Matches(p.labels) && b.needs(max(b.replicas, len(held))) > max(b.replicas-len(held), 0) {
				f.Severity = plan.Blocker
				f.Message = f.Message + ", which violates budget " + b.name
				f.Fix = fix + "; a waiver accepts the outage"
				break
			}
		}
		findings = append(findings, f)
	}
	return findings
}
