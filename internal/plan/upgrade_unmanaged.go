package plan

import (
	"slices"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	checkPinnedAMI  = "karpenter-pinned-ami"
	checkPoolBudget = "nodepool-budget"
)

// checkHybridNodes covers machines outside AWS, which only their owner can move.
func (u *upgrading) checkHybridNodes() {
	hybrid := u.state.nodesWhere(func(n Node) bool { return n.Kind == HybridNode && u.strays(n) })
	if len(hybrid) == 0 {
		return
	}
	to, at := u.Upgrade.To, u.furthest(hybrid)
	fix := "once the control plane is on " + to.String() + ", drain each and run nodeadm upgrade " + to.String() + " on it"
	switch {
	case at > to:
		fix = "first drain each, and install " + to.String() + " on it with nodeadm"
	case to-at > maxSkew:
		fix = "first drain each, and run nodeadm upgrade " + u.Upgrade.From.String() + " on it"
	}
	u.checkLag("hybrid nodes", at, "neither eksflow nor EKS drains or upgrades "+text.Some(namesOf(hybrid), 3), fix)
}

// checkLooseNodes covers hybrid nodes, and self-managed ones that are in no group that eksflow may roll.
func (u *upgrading) checkLooseNodes() {
	u.checkHybridNodes()
	loose := u.state.nodesWhere(func(n Node) bool {
		return n.Kind == SelfManagedNode && u.strays(n) &&
			!slices.ContainsFunc(u.state.ScalingGroups, func(g ScalingGroup) bool { return slices.Contains(g.Instances, n.Instance) })
	})
	if len(loose) == 0 {
		return
	}
	why, fix := "eksflow has no consent to replace ", "give --roll-self-managed, or replace them yourself"
	if u.RollSelfManaged {
		why, fix = "no Auto Scaling group holds ", "replace them yourself"
	}
	u.checkLag("self-managed nodes", u.furthest(loose), why+text.Some(namesOf(loose), 3), fix)
}

// strays is true of a node that must change for the cluster to be on the target.
func (u *upgrading) strays(n Node) bool { return n.Kubelet != u.Upgrade.To }

// furthest is the version that would be most out of step at the end.
func (u *upgrading) furthest(nodes []Node) spec.Version {
	oldest, newest := span(nodes, u.Upgrade.To)
	if newest > u.Upgrade.To {
		return newest
	}
	return oldest
}

func namesOf(nodes []Node) (names []string) {
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}

// movableFargate returns the nodes whose pods eksflow recreates, and reports the rest.
func (u *upgrading) movableFargate() (movable []Node) {
	var stuck []Node
	var pods []string
	for _, node := range u.state.nodesWhere(func(n Node) bool { return n.Kind == FargateNode }) {
		if i := slices.IndexFunc(u.state.Unmovable, func(p Unmovable) bool { return p.Node == node.Name }); i < 0 {
			movable = append(movable, node)
		} else if u.strays(node) {
			stuck, pods = append(stuck, node), append(pods, u.state.Unmovable[i].Pod)
		}
	}
	u.checkLag("bare pods and Jobs on Fargate", u.furthest(stuck),
		"eksflow evicts only the pods of Deployments, ReplicaSets and StatefulSets, and so not "+text.Some(pods, 20),
		"recreate them yourself, or let them finish")
	return movable
}

// addFargate goes by profiles too, so that the plan does not change as pods come and go.
func (u *upgrading) addFargate() {
	resource := Resource{Part: FargatePodsPart}
	nodes := u.movableFargate()
	if len(nodes) == 0 && !u.state.HasProfiles {
		return
	}
	at, _ := span(nodes, u.Upgrade.From)
	if slices.Contains(u.Progress.Skipped, resource) {
		u.checkLag(resource.String(), at, "they are skipped", "recreate them yourself")
		return
	}
	for i := range u.hops {
		if hop := &u.hops[i]; u.due(hop, at) {
			hop.Fargate = &Move{Resource: resource, From: at.String(), To: hop.Version.String()}
			at, u.replaced = hop.Version, u.replaced+len(nodes)
		}
	}
}

// Drifts is true of a node that will be replaced, with no help, once the control plane is on another version.
func Drifts(node Node, pools []NodePool) bool {
	return (node.Kind == KarpenterNode || node.Kind == AutoModeNode) &&
		!slices.ContainsFunc(pools, func(p NodePool) bool { return p.Name == node.Pool && (p.PinnedAMI != "" || p.Frozen) })
}

func (u *upgrading) addSelfReplacing() {
	for _, pool := range u.state.Pools {
		at, object := u.furthest(u.state.nodesWhere(func(n Node) bool { return n.Pool == pool.Name })), "NodePool "+pool.Name
		if pool.PinnedAMI != "" {
			if !slices.ContainsFunc(u.state.Nodes, func(n Node) bool { return n.Pool == pool.Name }) {
				at = u.Upgrade.From // Its next node would be on the pinned image all the same.
			}
			u.checkStay(checkPinnedAMI, object, at, "its node class pins the image "+pool.PinnedAMI,
				"select images by alias, or pin one for "+u.Upgrade.To.String()+" afterwards")
		} else if pool.Frozen {
			u.checkStay(checkPoolBudget, object, at, "its disruption budget lets no drifted node be replaced", "raise the budget above zero")
		}
	}
	resource := Resource{Part: SelfReplacingPart}
	nodes := u.state.nodesWhere(func(n Node) bool { return Drifts(n, u.state.Pools) })
	if len(nodes) == 0 && len(u.state.Pools) == 0 {
		return
	}
	if u.Upgrade.From != u.Upgrade.To {
		u.note("Karpenter and Auto Mode nodes replace themselves as soon as the control plane has moved, whatever eksflow's pauses and windows.")
	}
	if slices.Contains(u.Progress.Skipped, resource) {
		u.checkLag(resource.String(), u.furthest(nodes), "eksflow no longer waits for them", "see why they are not replaced")
		return
	}
	for i := range u.hops {
		hop := &u.hops[i]
		if hop.ControlPlane != nil || u.Upgrade.From <= u.Upgrade.To && slices.ContainsFunc(nodes, func(n Node) bool { return n.Kubelet != hop.Version }) {
			hop.Await = &Move{Resource: resource, To: hop.Version.String()}
		}
	}
}
