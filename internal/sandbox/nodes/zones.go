package nodes

import (
	"cmp"
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Instances is the Auto Scaling group behind a managed node group's nodes.
type Instances interface {
	Zones() []string
	// Grow changes the maximum size and the desired capacity that the group reports.
	Grow(by int)
	AddInstance(*corev1.Node)
	RemoveInstance(node string)
	// IsServing reports whether a load balancer still sends the node traffic.
	IsServing(node string) bool
}

// InstanceID returns the ID of a node's EC2 instance.
func InstanceID(node *corev1.Node) string { return path.Base(node.Spec.ProviderID) }

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

func countByZone(members []corev1.Node) map[string]int {
	counts := map[string]int{}
	for i := range members {
		counts[zoneOf(&members[i])]++
	}
	return counts
}

// interleaveZones reorders nodes so that the zones take turns.
func interleaveZones(members []corev1.Node) {
	counts, turns := map[string]int{}, map[string]int{}
	for i := range members {
		turns[members[i].Name] = counts[zoneOf(&members[i])]
		counts[zoneOf(&members[i])]++
	}
	slices.SortStableFunc(members, func(a, b corev1.Node) int { return cmp.Compare(turns[a.Name], turns[b.Name]) })
}

// nextZones returns a zone for each of count new nodes, picking the emptiest each time. If Instances is nil, the zones
// are empty strings.
func (g Group) nextZones(ctx context.Context, count int) ([]string, error) {
	zones := make([]string, max(0, count))
	if g.Instances == nil || count <= 0 {
		return zones, nil
	}
	members, err := g.listNodes(ctx)
	counts := countByZone(members)
	for i := range zones {
		zones[i] = slices.MinFunc(g.Instances.Zones(), func(a, b string) int {
			return cmp.Compare(counts[a], counts[b])
		})
		counts[zones[i]]++
	}
	return zones, err
}

// pickSurplus returns the nodes to terminate so that size remain, picking from the fullest zone each time.
func pickSurplus(members []corev1.Node, size int) (names []string) {
	for len(members) > size {
		counts, last := countByZone(members), 0
		for i := range members {
			if counts[zoneOf(&members[i])] >= counts[zoneOf(&members[last])] {
				last = i
			}
		}
		names = append(names, members[last].Name)
		members = slices.Delete(members, last, last+1)
	}
	return names
}
