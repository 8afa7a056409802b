package nodes

import (
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
)

// member is an instance that is InService or Pending. Its node has no name until it has joined the cluster.
type member struct {
	plan.Node
	zone string
	// weight is the capacity that it counts for.
	weight    int32
	inService bool
	// old is set if its node must be replaced, and current if it came from the current launch template version.
	old, current bool
	cordon       cordon
}

// cordon is who has cordoned a node.
type cordon int

const (
	notCordoned cordon = iota
	cordonedByOthers
	cordonedByRoll
)

func (m member) hasJoined() bool { return m.Name != "" }

func (m member) zoneName() string { return m.zone }

type members []member

func (ms members) filter(keep func(member) bool) members {
	return slices.DeleteFunc(slices.Clone(ms), func(m member) bool { return !keep(m) })
}

// firstThose moves the members that match to the front, and otherwise keeps the order.
func (ms members) firstThose(match func(member) bool) members {
	return append(ms.filter(match), ms.filter(func(m member) bool { return !match(m) })...)
}

func (ms members) reversed() members {
	reversed := slices.Clone(ms)
	slices.Reverse(reversed)
	return reversed
}

func (ms members) find(instance string) (member, bool) {
	if i := slices.IndexFunc(ms, func(m member) bool { return m.Instance == instance }); i >= 0 {
		return ms[i], true
	}
	return member{}, false
}

func (ms members) capacityByZone() zoneSizes {
	sizes := zoneSizes{}
	for _, m := range ms {
		sizes[m.zone] += m.weight
	}
	return sizes
}

// zoneSizes is an amount of capacity for each zone.
type zoneSizes map[string]int32

// total adds up the amounts above zero.
func (z zoneSizes) total() (sum int32) {
	for _, size := range z {
		sum += max(size, 0)
	}
	return sum
}

// groupState is a snapshot of an Auto Scaling group and its nodes. Sizes are in the group's own unit, which is an
// instance unless it has weights.
type groupState struct {
	name                      string
	desired, minSize, maxSize int32
	// weight is the most that one instance counts for.
	weight int32
	zones  []string
	// members are in the order in which they joined.
	members members
}

func (g groupState) oldMembers() members {
	return g.members.filter(func(m member) bool { return m.old })
}

// instancesFor returns the fewest instances that make up a capacity.
func (g groupState) instancesFor(capacity int32) int {
	return int((capacity + g.weight - 1) / g.weight)
}

// unfilled returns the desired capacity that Auto Scaling has not launched.
func (g groupState) unfilled() int32 { return max(g.desired-g.members.capacityByZone().total(), 0) }

// lastJoinTime returns when the newest node joined, in Unix seconds.
func (g groupState) lastJoinTime() (unix int64) {
	for _, m := range g.members.filter(member.hasJoined) {
		unix = max(unix, m.CreatedAt.Unix())
	}
	return unix
}

// isUnbalanced reports whether AZRebalance would move an instance to another zone.
func (g groupState) isUnbalanced() bool {
	byZone := g.members.capacityByZone()
	var sizes []int32
	for _, zone := range g.zones {
		sizes = append(sizes, byZone[zone])
	}
	return len(sizes) > 1 && slices.Max(sizes)-slices.Min(sizes) > g.weight
}
