package autoscaling

import (
	"cmp"
	"slices"
)

// Network is where a group's instances go.
type Network struct {
	Subnets, Zones []string
}

// live lists the instances that count towards the desired capacity. The caller holds the lock.
func (g *Group) live() []*instance {
	return slices.DeleteFunc(slices.Clone(g.instances), func(i *instance) bool { return i.state == terminating })
}

func perZone(instances []*instance) map[string]int {
	counts := map[string]int{}
	for _, i := range instances {
		counts[i.zone]++
	}
	return counts
}

// emptiest returns the first of the group's zones that has the fewest of those instances.
func (g *Group) emptiest(instances []*instance) string {
	counts := perZone(instances)
	return slices.MinFunc(g.network.Zones, func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
}

// unbalanced says whether one zone has at least two instances more than another. The caller holds the lock.
func (g *Group) unbalanced() bool {
	live := g.live()
	counts, emptiest := perZone(live), g.emptiest(live)
	return slices.ContainsFunc(g.network.Zones, func(zone string) bool { return counts[zone] > counts[emptiest]+1 })
}

// scaleIn marks the surplus instances: those of the fullest zone, and in it those of the oldest template version.
// As in AWS, nothing drains them. The caller holds the lock.
func (g *Group) scaleIn() {
	for live := g.live(); len(live) > g.size.desired; live = g.live() {
		counts := perZone(live)
		victim := slices.MinFunc(live, func(a, b *instance) int {
			return cmp.Or(cmp.Compare(counts[b.zone], counts[a.zone]),
				cmp.Compare(len(a.source.Number), len(b.source.Number)), cmp.Compare(a.source.Number, b.source.Number))
		})
		victim.state, victim.cause = terminating, cmp.Or(g.surplusCause, scaleInCause)
		g.surplusCause = ""
	}
}
