package autoscaling

import (
	"cmp"
	"slices"
)

// Network holds the subnets and zones that a group launches into.
type Network struct {
	Subnets, Zones []string
}

// liveInstances returns the instances that count towards the desired capacity. The caller holds the lock.
func (g *Group) liveInstances() []*instance {
	return slices.DeleteFunc(slices.Clone(g.instances), func(i *instance) bool { return i.state == terminating })
}

func countByZone(instances []*instance) map[string]int {
	counts := map[string]int{}
	for _, i := range instances {
		counts[i.zone]++
	}
	return counts
}

// emptiestZone returns the first of the group's zones that has the fewest of the given instances.
func (g *Group) emptiestZone(instances []*instance) string {
	counts := countByZone(instances)
	return slices.MinFunc(g.network.Zones, func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
}

// spread returns how many of count new instances go to each zone, if each goes to the emptiest.
func spread(zones []string, existing []*instance, count int) map[string]int {
	counts, added := countByZone(existing), map[string]int{}
	for range count {
		zone := slices.MinFunc(zones, func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
		counts[zone]++
		added[zone]++
	}
	return added
}

// isUnbalanced reports whether one zone has at least two more instances than another. The caller holds the lock.
func (g *Group) isUnbalanced() bool {
	live := g.liveInstances()
	counts, emptiest := countByZone(live), g.emptiestZone(live)
	return slices.ContainsFunc(g.network.Zones, func(zone string) bool { return counts[zone] > counts[emptiest]+1 })
}

// scaleIn marks surplus instances as terminating. It picks the fullest zone, then the oldest template version. As in
// AWS, nothing drains them. The caller holds the lock.
func (g *Group) scaleIn() {
	for live := g.liveInstances(); len(live) > g.targetSize(); live = g.liveInstances() {
		counts := countByZone(live)
		victim := slices.MinFunc(live, func(a, b *instance) int {
			return cmp.Or(cmp.Compare(counts[b.zone], counts[a.zone]),
				cmp.Compare(len(a.templateVersion.Number), len(b.templateVersion.Number)),
				cmp.Compare(a.templateVersion.Number, b.templateVersion.Number))
		})
		victim.state = terminating
		victim.cause = cmp.Or(g.surplusCause, scaleInCause)
		g.surplusCause = ""
	}
}
