package upgrade

import (
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// checkHybridNodes reports the hybrid nodes that stay behind, which only their owner can upgrade.
func (u *planner) checkHybridNodes() {
	hybrid := u.state.NodesWhere(func(n plan.Node) bool { return n.Kind == plan.HybridNode && u.isOffTarget(n) })
	if len(hybrid) == 0 {
		return
	}
	to := u.Upgrade.To
	at := u.mostSkewed(hybrid)
	fix := "once the control plane is on " + to.String() + ", drain each and run nodeadm upgrade " +
		to.String() + " on it"
	switch {
	case at > to:
		fix = "first drain each, and install " + to.String() + " on it with nodeadm"
	case to-at > maxSkew:
		fix = "first drain each, and run nodeadm upgrade " + u.Upgrade.From.String() + " on it"
	}
	u.reportSkew("hybrid nodes", at,
		"neither eksflow nor EKS drains or upgrades "+text.JoinFirst(plan.NodeNames(hybrid), 3), fix)
}

// checkUnmanagedNodes reports hybrid nodes, and self-managed nodes that are in no group that eksflow may roll.
func (u *planner) checkUnmanagedNodes() {
	u.checkHybridNodes()
	ungrouped := u.state.NodesWhere(func(n plan.Node) bool {
		return n.Kind == plan.SelfManagedNode && u.isOffTarget(n) &&
			!slices.ContainsFunc(u.state.ScalingGroups, func(g plan.ScalingGroup) bool {
				return slices.Contains(g.Instances, n.Instance)
			})
	})
	if len(ungrouped) == 0 {
		return
	}
	why := "eksflow has no consent to replace "
	fix := "give --roll-self-managed, or replace them yourself"
	if u.RollSelfManaged {
		why = "no Auto Scaling group holds "
		fix = "replace them yourself"
	}
	u.reportSkew("self-managed nodes", u.mostSkewed(ungrouped), why+text.JoinFirst(plan.NodeNames(ungrouped), 3), fix)
}

// isOffTarget reports whether a node is not on the target version.
func (u *planner) isOffTarget(n plan.Node) bool { return n.Kubelet != u.Upgrade.To }

// mostSkewed returns the kubelet version that is the worst match for the target: any newer one, or else the oldest.
func (u *planner) mostSkewed(nodes []plan.Node) api.Version {
	oldest, newest := versionRange(nodes, u.Upgrade.To)
	if newest > u.Upgrade.To {
		return newest
	}
	return oldest
}

// checkFargateNodes returns the nodes whose pods eksflow recreates, and adds a finding for the rest.
func (u *planner) checkFargateNodes() (movable []plan.Node) {
	var stuck []plan.Node
	var pods []string
	for _, node := range u.state.NodesWhere(func(n plan.Node) bool { return n.Kind == plan.FargateNode }) {
		onNode := func(p plan.UnevictablePod) bool { return p.Node == node.Name }
		if i := slices.IndexFunc(u.state.UnevictablePods, onNode); i < 0 {
			movable = append(movable, node)
		} else if u.isOffTarget(node) {
			stuck = append(stuck, node)
			pods = append(pods, u.state.UnevictablePods[i].Pod)
		}
	}
	u.reportSkew("bare pods and Jobs on Fargate", u.mostSkewed(stuck),
		"eksflow evicts only the pods of Deployments, ReplicaSets and StatefulSets, and so not "+
			text.JoinFirst(pods, 20),
		"recreate them yourself, or let them finish")
	return movable
}

// planFargate plans the recreation of Fargate pods. Having a profile is enough, so that the plan does not change as
// pods come and go.
func (u *planner) planFargate() {
	resource := api.Resource{Kind: api.ResourceFargatePods}
	nodes := u.checkFargateNodes()
	if len(nodes) == 0 && !u.state.HasFargateProfiles {
		return
	}
	at, _ := versionRange(nodes, u.Upgrade.From)
	if slices.Contains(u.Progress.Skipped, resource) {
		u.reportSkew(resource.String(), at, "they are skipped", "recreate them yourself")
		return
	}
	for i := range u.hops {
		hop := &u.hops[i]
		hop.recordLag(at)
		if u.mustRoll(hop, at) {
			hop.actions = append(hop.actions, fargateRecreation(plan.VersionUpdate{
				Resource: resource, From: at.String(), To: hop.Version.String(), MaxSurge: u.MaxSurge,
			}))
			at = hop.Version
			u.replaced += len(nodes)
		}
	}
}

func fargateRecreation(update plan.VersionUpdate) api.Action {
	return draftUpdate{
		VersionUpdate: update, kind: plan.RecreateFargatePods, deletes: plan.NewDeletes(nil, guard.Evictions),
	}.action()
}
