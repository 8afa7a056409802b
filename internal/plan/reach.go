package plan

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
)

// Reach is what a plan will touch, which decides what its preflight looks at.
type Reach struct {
	// From and To are the control plane's versions. They are equal if it stays, and To is lower in a rollback.
	From spec.Version `json:"from"`
	To   spec.Version `json:"to"`
	// Addons names every managed add-on, whether or not it moves.
	Addons []string `json:"addons,omitempty"`
	// Groups are the managed and self-managed groups that are drained within budgets, and Forced those that are drained past them.
	Groups []string `json:"groups,omitempty"`
	Forced []string `json:"forced,omitempty"`
	// Nodes are the self-managed nodes that are drained within budgets.
	Nodes []string `json:"nodes,omitempty"`
	// Kinds are the other kinds of node that are replaced, by eksflow or by themselves.
	Kinds       []NodeKind `json:"kinds,omitempty"`
	ReplacesAL2 bool       `json:"replacesAl2,omitempty"`
	// Mending is set while a rollback has yet to lower nodes or add-ons, or may leave them.
	// EKS's insights about their versions are then expected.
	Mending bool     `json:"mending,omitempty"`
	Waivers []string `json:"waivers,omitempty"`
}

// Drains is true of a node whose pods will have to be evicted within their budgets.
func (r Reach) Drains(node Node) bool {
	switch {
	case r.From == r.To && node.Kubelet == r.To && node.Kind != ManagedNode:
		return false
	case node.Kind == ManagedNode:
		return slices.Contains(r.Groups, node.Group)
	case node.Kind == SelfManagedNode:
		return slices.Contains(r.Nodes, node.Name)
	}
	return slices.Contains(r.Kinds, node.Kind)
}

func (r Reach) waives(prefix string) bool {
	return slices.ContainsFunc(r.Waivers, func(waiver string) bool { return strings.HasPrefix(waiver, prefix) })
}

func (u *upgrading) reach() Reach {
	r := Reach{From: u.Upgrade.From, To: u.Upgrade.To, ReplacesAL2: u.ReplaceAL2, Waivers: slices.Concat(u.Waive, u.Progress.Waived)}
	// An apply replaces a group by its file, and not by that option.
	r.ReplacesAL2 = r.ReplacesAL2 || slices.ContainsFunc(u.state.NodeGroups, func(g NodeGroup) bool { return g.leaving && g.onAL2() })
	for _, addon := range u.state.Addons {
		r.Addons = append(r.Addons, addon.Name)
	}
	for _, hop := range u.hops {
		for _, move := range hop.NodeGroups {
			if move.Force {
				r.Forced = append(r.Forced, move.Name)
			} else {
				r.Groups = append(r.Groups, move.Name)
			}
		}
		if hop.Fargate != nil {
			r.Kinds = append(r.Kinds, FargateNode)
		}
		if hop.Await != nil {
			r.Kinds = append(r.Kinds, KarpenterNode, AutoModeNode)
		}
	}
	for _, group := range u.state.ScalingGroups {
		if slices.Contains(r.Groups, group.Name) {
			r.Nodes = append(r.Nodes, namesOf(u.state.nodesIn(group))...)
		}
	}
	r.Groups, r.Forced, r.Kinds = distinct(r.Groups), distinct(r.Forced), distinct(r.Kinds)
	return r
}

func distinct[T ~string](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}
