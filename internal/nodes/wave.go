package nodes

import (
	"slices"

	"github.com/eksflow/eksflow/internal/kube"
)

// Wave is the nodes that eksflow itself removes together from a managed node group or an Auto Scaling group.
type Wave struct {
	Group string    `json:"group"`
	Nodes []OldNode `json:"nodes"`
	// Managed is set for a managed node group, all of whose nodes stay cordoned.
	Managed bool `json:"managed,omitempty"`
	// Force ignores PodDisruptionBudgets.
	Force bool `json:"force,omitempty"`
	// Surplus is set if no new node replaces these, so that the wave does not count as a canary.
	Surplus bool `json:"surplus,omitempty"`
}

// OldNode is a node of a wave.
type OldNode struct {
	// Name is empty for an instance that never joined.
	Name     string `json:"name,omitempty"`
	Instance string `json:"instance,omitempty"`
	// The other fields are set only in a managed node group.
	Zone string `json:"zone,omitempty"`
	// HasPods is set if a drain would evict any pod.
	HasPods bool `json:"hasPods,omitempty"`
	// HasPodsThatRespectCordon is set if one of those pods does not tolerate a cordon.
	HasPodsThatRespectCordon bool `json:"heedCordon,omitempty"`
}

// Names lists the wave's nodes that have joined the cluster.
func (w Wave) Names() (names []string) {
	for _, node := range w.Nodes {
		if node.Name != "" {
			names = append(names, node.Name)
		}
	}
	return names
}

// String names the wave's nodes.
func (w Wave) String() string { return kube.NameNodes(w.Names()) }

func (w Wave) instances() (ids []string) {
	for _, node := range w.Nodes {
		ids = append(ids, node.Instance)
	}
	return ids
}

// pickAcrossZones picks up to limit items that take accepts, each from the zone that has had the fewest. Otherwise it
// keeps their order. It offers each item at most once.
func pickAcrossZones[T any](items []T, limit int, zoneOf func(T) string, take func(T) bool) (picked []T) {
	items = slices.Clone(items)
	fromZone := map[string]int{}
	for len(items) > 0 && len(picked) < limit {
		next := 0
		for i, item := range items {
			if fromZone[zoneOf(item)] < fromZone[zoneOf(items[next])] {
				next = i
			}
		}
		if item := items[next]; take(item) {
			picked = append(picked, item)
			fromZone[zoneOf(item)]++
		}
		items = slices.Delete(items, next, next+1)
	}
	return picked
}
