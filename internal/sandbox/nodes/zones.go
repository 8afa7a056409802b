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
	Launched(*corev1.Node)
	Terminated(node string)
	// Serving says whether a load balancer still sends the node traffic.
	Serving(node string) bool
}

// InstanceOf returns the ID of a node's instance.
func InstanceOf(node *corev1.Node) string { return path.Base(node.Spec.ProviderID) }

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

func perZone(members []corev1.Node) map[string]int {
	counts := map[string]int{}
	for i := range members {
		counts[zoneOf(&members[i])]++
	}
	return counts
}

// nextZones returns a zone for each of that many new nodes, each time the emptiest. Without Instances they are empty.
func (g Group) nextZones(ctx context.Context, count int) ([]string, error) {
	zones := make([]string, max(0, count))
	if g.Instances == nil || count <= 0 {
		return zones, nil
	}
	members, err := g.members(ctx)
	counts := perZone(members)
	for i := range zones {
		zones[i] = slices.MinFunc(g.Instances.Zones(), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
		counts[zones[i]]++
	}
	return zones, err
}

// surplus names the nodes that must go for the rest to be that many, each time one of the fullest zone.
func surplus(members []corev1.Node, size int) (names []string) {
	for len(members) > size {
		counts, last := perZone(members), 0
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
