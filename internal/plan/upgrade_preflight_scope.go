package plan

import (
	"slices"
	"strings"
)

func hasWaiverPrefix(r Reach, prefix string) bool {
	return slices.ContainsFunc(r.Waivers, func(waiver string) bool { return strings.HasPrefix(waiver, prefix) })
}

func (u *upgradePlanner) preflightScope() Reach {
	r := Reach{From: u.Upgrade.From, To: u.Upgrade.To, ReplacesAL2: u.replacesEveryAL2Node(), Waivers: slices.Concat(u.Waive, u.Progress.Waived)}
	for _, addon := range u.state.Addons {
		r.Addons = append(r.Addons, addon.Name)
	}
	for _, hop := range u.hops {
		for _, update := range hop.nodeGroups {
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
		if slices.ContainsFunc(hop.actions, RecreateFargatePods.Is) {
			r.Kinds = append(r.Kinds, FargateNode)
		}
		if hop.Await != nil {
			r.Kinds = append(r.Kinds, KarpenterNode, AutoModeNode)
		}
	}
	r.ScalingGroups = map[string][]string{}
	for _, group := range u.state.ScalingGroups {
		nodes := NodeNames(scalingGroupNodes(u.state, group))
		if slices.Contains(r.Groups, group.Name) {
			r.Nodes = append(r.Nodes, nodes...)
		}
		if slices.Contains(r.Groups, group.Name) || slices.Contains(r.Forced, group.Name) {
			r.ScalingGroups[group.Name] = nodes
		}
	}
	for _, pool := range u.state.Pools {
		if !Drifts(Node{Kind: KarpenterNode, Pool: pool.Name}, u.state.Pools) {
			r.StayingPools = append(r.StayingPools, pool.Name)
		}
	}
	r.Groups = SortedUnique(r.Groups)
	r.Forced = SortedUnique(r.Forced)
	r.Kinds = SortedUnique(r.Kinds)
	return r
}
