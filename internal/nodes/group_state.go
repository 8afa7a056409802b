package nodes

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
)

// member is an instance that is InService or Pending. Its node has no name until it has joined the cluster.
type member struct {
	plan.Node
	zone string
	// old is set if its node must be replaced, and current if it came from the current launch template version.
	old, current bool
}

func (m member) hasJoined() bool { return m.Name != "" }

type members []member

func (ms members) filter(keep func(member) bool) members {
	return slices.DeleteFunc(slices.Clone(ms), func(m member) bool { return !keep(m) })
}

func (ms members) inZone(zone string) members {
	return ms.filter(func(m member) bool { return m.zone == zone })
}

// groupState is a snapshot of an Auto Scaling group and its nodes. Sizes count instances, not weighted capacity.
type groupState struct {
	name             string
	desired, minSize int32
	maxSize          int32
	zones            []string
	// members are in the order in which they joined.
	members members
}

func (g groupState) oldMembers() members {
	return g.members.filter(func(m member) bool { return m.old })
}

func (g groupState) has(instance string) bool {
	return slices.ContainsFunc(g.members, func(m member) bool { return m.Instance == instance })
}

// lastJoinTime returns when the newest node joined, in Unix seconds.
func (g groupState) lastJoinTime() (unix int64) {
	for _, m := range g.members.filter(member.hasJoined) {
		unix = max(unix, m.CreatedAt.Unix())
	}
	return unix
}

// replaceableFromZone returns the old nodes that a new node in a zone can replace. That includes nodes in zones that
// the group no longer uses.
func (g groupState) replaceableFromZone(zone string) members {
	return g.oldMembers().filter(func(m member) bool { return m.zone == zone || !slices.Contains(g.zones, m.zone) })
}

// zonesToLaunchIn returns the zones in which a new node could replace an old one. Zones with an old node that is not
// Ready come first, and then the emptiest.
func (g groupState) zonesToLaunchIn() []string {
	zones := slices.DeleteFunc(slices.Clone(g.zones), func(zone string) bool {
		return len(g.replaceableFromZone(zone)) == 0
	})
	notReady := g.oldMembers().filter(func(m member) bool { return !m.Ready })
	slices.SortFunc(zones, func(a, b string) int {
		return cmp.Or(len(notReady.inZone(b))-len(notReady.inZone(a)),
			len(g.members.inZone(a))-len(g.members.inZone(b)), cmp.Compare(a, b))
	})
	return zones
}

// isUnbalanced reports whether AZRebalance would move an instance to another zone.
func (g groupState) isUnbalanced() bool {
	var sizes []int
	for _, zone := range g.zones {
		sizes = append(sizes, len(g.members.inZone(zone)))
	}
	return len(sizes) > 1 && slices.Max(sizes)-slices.Min(sizes) > 1
}
