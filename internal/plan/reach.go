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

	// ScalingGroups has the nodes of each self-managed group that is rolled, forced or not.
	ScalingGroups map[string][]string `json:"scalingGroups,omitempty"`
	// StayingPools are the NodePools whose nodes do not follow the control plane.
	StayingPools []string `json:"stayingPools,omitempty"`
	// Retired are the managed groups that an apply drains within budgets and deletes.
	Retired []string `json:"retired,omitempty"`
	// Squeezed are the managed groups that lose pods with no eviction, and so whatever budgets say.
	Squeezed []Squeeze `json:"squeezed,omitempty"`
	// DeletedProfiles are the Fargate profiles whose pods are evicted within budgets.
	DeletedProfiles []string `json:"deletedProfiles,omitempty"`
	// After is how the places for pods will differ from today's.
	After ComputeChanges `json:"after,omitzero"`
	// Earlier are the steps of the same apply that go first, and so may cure a finding.
	Earlier []EarlierStep `json:"earlier,omitempty"`
	// NeedsLogin is set while the run has no way into Kubernetes, whose checks must then wait.
	NeedsLogin bool `json:"needsLogin,omitempty"`
}

// Squeeze is a change to a managed group's size, taints or labels that leaves less room for pods.
type Squeeze struct {
	Group string `json:"group"`
	// Removes is how many nodes go. EKS chooses which.
	Removes int `json:"removes,omitempty"`
	// Taints are the new ones.
	Taints []spec.Taint `json:"taints,omitempty"`
}

// Displaces is true if pods may have to leave at once, and not only be unable to come back.
func (s Squeeze) Displaces() bool {
	return s.Removes > 0 || slices.ContainsFunc(s.Taints, func(t spec.Taint) bool { return t.Effect == "NO_EXECUTE" })
}

// ComputeChanges are the changes to node groups and Fargate profiles that pods will find when they move.
type ComputeChanges struct {
	Created []NewGroup `json:"created,omitempty"`
	// Configured has the whole configuration of each group that gets another.
	Configured map[string]spec.NodeConfig `json:"configured,omitempty"`
	// Leaving are the groups that are on their way out.
	Leaving         []string              `json:"leaving,omitempty"`
	CreatedProfiles []spec.FargateProfile `json:"createdProfiles,omitempty"`
}

// EarlierStep is a step that changes objects in the cluster.
type EarlierStep struct {
	Title string `json:"title"`
	// Changes and Deletes name objects as findings do: "Kind namespace/name".
	Changes []string `json:"changes,omitempty"`
	Deletes []string `json:"deletes,omitempty"`
}

// Drains is true of a node whose pods will have to be evicted within their budgets.
func (r Reach) Drains(node Node) bool {
	switch {
	case r.From == r.To && node.Kubelet == r.To && node.Kind != ManagedNode:
		return false
	case node.Kind == ManagedNode:
		return slices.Contains(r.Groups, node.Group) || slices.Contains(r.Retired, node.Group)
	case node.Kind == SelfManagedNode:
		return slices.Contains(r.Nodes, node.Name)
	}
	return slices.Contains(r.Kinds, node.Kind) && !slices.Contains(r.StayingPools, node.Pool)
}

// GroupOf returns a node's managed group, or its self-managed group if that is rolled.
func (r Reach) GroupOf(node Node) string {
	for _, group := range spec.SortedKeys(r.ScalingGroups) {
		if slices.Contains(r.ScalingGroups[group], node.Name) {
			return group
		}
	}
	return node.Group
}

// Forces is true of a node that is replaced past its pods' budgets.
func (r Reach) Forces(node Node) bool {
	current := node.Kind == SelfManagedNode && r.From == r.To && node.Kubelet == r.To
	return !current && slices.Contains(r.Forced, r.GroupOf(node))
}

func (r Reach) waives(prefix string) bool {
	return slices.ContainsFunc(r.Waivers, func(waiver string) bool { return strings.HasPrefix(waiver, prefix) })
}

func (u *upgrading) reach() Reach {
	r := Reach{From: u.Upgrade.From, To: u.Upgrade.To, ReplacesAL2: u.replacesEveryAL2Node(), Waivers: slices.Concat(u.Waive, u.Progress.Waived)}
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
			if move.Replacement != nil {
				r.After.Created = append(r.After.Created, move.Replacement.New)
				r.After.Leaving = append(r.After.Leaving, move.Name)
			}
		}
		if hop.Fargate != nil {
			r.Kinds = append(r.Kinds, FargateNode)
		}
		if hop.Await != nil {
			r.Kinds = append(r.Kinds, KarpenterNode, AutoModeNode)
		}
	}
	r.ScalingGroups = map[string][]string{}
	for _, group := range u.state.ScalingGroups {
		nodes := namesOf(u.state.nodesIn(group))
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
	r.Groups, r.Forced, r.Kinds = distinct(r.Groups), distinct(r.Forced), distinct(r.Kinds)
	return r
}

func distinct[T ~string](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}
