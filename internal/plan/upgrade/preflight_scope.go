package upgrade

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func hasWaiverPrefix(r plan.PreflightScope, prefix string) bool {
	return slices.ContainsFunc(r.Waivers, func(waiver string) bool { return strings.HasPrefix(waiver, prefix) })
}

func (u *planner) preflightScope() plan.PreflightScope {
	r := plan.PreflightScope{
		From: u.Upgrade.From, To: u.Upgrade.To, ReplacesAL2: u.replacesEveryAL2Node(),
		Waivers: slices.Concat(u.Waive, u.Progress.Waived),
		Addons:  plan.IDs(u.state.Addons), Controllers: u.controllerScope(),
	}
	r.MaxParallelGroups = u.MaxParallelNodeGroups
	r.TemplateVersions = map[string]string{}
	r.Surges = map[string]api.Surge{}
	for _, hop := range u.hops {
		for _, update := range hop.nodeGroups {
			if update.TemplateVersion != "" {
				r.TemplateVersions[update.Name] = update.TemplateVersion
			}
			if update.MaxSurge != 0 {
				r.Surges[update.Name] = update.MaxSurge
			}
			if update.Force {
				r.Forced = append(r.Forced, update.Name)
			} else {
				r.Groups = append(r.Groups, update.Name)
			}
			if update.Replacement != nil {
				r.After.Created = append(r.After.Created, update.Replacement.New)
				r.After.Leaving = append(r.After.Leaving, update.Name)
			}
		}
		if slices.ContainsFunc(hop.actions, plan.RecreateFargatePods.Is) {
			r.NodeKinds = append(r.NodeKinds, plan.FargateNode)
		}
		releases := func(a api.Action) bool { return plan.ChangesNodePools(a) && a.Disruptive }
		if hop.Await != nil || slices.ContainsFunc(hop.actions, releases) {
			r.NodeKinds = append(r.NodeKinds, plan.KarpenterNode, plan.AutoModeNode)
		}
	}
	r.ScalingGroups = map[string][]string{}
	for _, group := range u.state.ScalingGroups {
		nodes := scalingGroupNodes(u.state, group)
		for _, node := range nodes {
			// A rollback leaves the nodes that the upgrade never replaced.
			if slices.Contains(r.Groups, group.Name) && (!u.rollback || node.Kubelet != u.Upgrade.To) {
				r.Nodes = append(r.Nodes, node.Name)
			}
		}
		if slices.Contains(r.Groups, group.Name) || slices.Contains(r.Forced, group.Name) {
			r.ScalingGroups[group.Name] = plan.NodeNames(nodes)
		}
	}
	r.NonDriftingPools = u.stayingPools()
	r.Images = u.images
	r.Patched = u.patched
	r.Groups = plan.SortedUnique(r.Groups)
	r.Forced = plan.SortedUnique(r.Forced)
	r.NodeKinds = plan.SortedUnique(r.NodeKinds)
	return r
}
