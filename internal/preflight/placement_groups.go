package preflight

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	capacityTypeLabel = "eks.amazonaws.com/capacityType"
	imageLabel        = "eks.amazonaws.com/nodegroup-image"
	zoneIDLabel       = "topology.k8s.aws/zone-id"
)

// compute is the cluster's nodes, node groups and NodePools, and what the plan does to them.
type compute struct {
	scope plan.PreflightScope
	now   time.Time
	nodes map[string]*node
	// groups are the managed node groups as they are now, by their names in EKS.
	groups map[string]api.NodeGroup
	pools  []nodePool
	// zones maps each subnet to its zone. It is read only if a pod selects on zones.
	zones map[string]string
	// autoscaled is set if Cluster Autoscaler runs, and so a group can grow from zero, or into a zone.
	autoscaled bool
}

// sourceOf names the group or pool that a node belongs to.
func (c *compute) sourceOf(n *node) string {
	switch group := c.scope.GroupOf(n.Node); {
	case n.Kind == plan.ManagedNode:
		return groupName(group)
	case group != "":
		return "Auto Scaling group " + group
	case n.Pool != "":
		return poolName(n.Pool)
	}
	return "the " + string(n.Kind) + " compute"
}

func groupName(group string) string { return "node group " + group }

// destinations returns everywhere that a pod may go, other than Fargate. New nodes come first, since most pods fit
// them.
func (c *compute) destinations() (all []*destination) {
	existing := map[string]nodeSet{}
	var staying []*destination
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		n := c.nodes[name]
		if n.Kind == plan.FargateNode {
			continue
		}
		existing[c.sourceOf(n)] = append(existing[c.sourceOf(n)], n)
		if c.acceptsPods(n) {
			staying = append(staying, c.stayingNode(n))
		}
	}
	for _, group := range c.scope.After.Created {
		all = append(all, c.createdGroup(group, existing))
	}
	for _, name := range slices.Sorted(maps.Keys(c.groups)) {
		if d := c.existingGroup(name, existing[groupName(name)]); d != nil {
			all = append(all, d)
		}
	}
	for _, pool := range c.pools {
		all = append(all, pool.destination(existing[poolName(pool.Name)].settled(c.now)))
	}
	// A self-managed group, or a pool that was not listed, can only be inferred from its existing nodes.
	for _, source := range slices.Sorted(maps.Keys(existing)) {
		replaced := slices.ContainsFunc(existing[source], func(n *node) bool {
			return n.replaced && n.Kind != plan.ManagedNode
		})
		if replaced && !slices.ContainsFunc(all, func(d *destination) bool { return d.source == source }) {
			d := &destination{name: source, source: source, labels: labels.Set{corev1.LabelHostname: unknownValue}}
			d.assumeFrom(existing[source].settled(c.now), func(key string) bool {
				return key == corev1.LabelTopologyZone
			})
			d.limitLabel(corev1.LabelTopologyZone, existing[source].valuesOf(corev1.LabelTopologyZone))
			all = append(all, d)
		}
	}
	return append(all, staying...)
}

func (c *compute) acceptsPods(n *node) bool {
	config, configured := c.scope.After.Configured[n.Group]
	emptied := configured && *config.ScalingConfig.DesiredSize == 0
	return !n.replaced && n.Ready && !n.cordoned && !emptied && !slices.Contains(c.scope.After.Leaving, n.Group)
}

// stayingNode describes a node that stays, with what was set on it by hand. EKS applies a group's new labels and
// taints to its nodes in place.
func (c *compute) stayingNode(n *node) *destination {
	d := &destination{name: c.sourceOf(n), node: n.Name, labels: n.labels, taints: permanentTaints(n.taints)}
	if config, configured := c.scope.After.Configured[n.Group]; configured {
		old := c.groups[n.Group]
		d.labels = maps.Clone(d.labels)
		maps.DeleteFunc(d.labels, func(key, _ string) bool { return labels.Set(old.Labels).Has(key) })
		maps.Copy(d.labels, config.Labels)
		d.taints = slices.DeleteFunc(d.taints, func(t corev1.Taint) bool { return hasTaint(taintsOf(old.Taints), t) })
		d.taints = append(d.taints, taintsOf(config.Taints)...)
	}
	return d
}

// existingGroup describes the nodes that a managed group will launch. It returns nil if it will launch none, since its
// existing nodes are destinations of their own.
func (c *compute) existingGroup(name string, existing nodeSet) *destination {
	old := c.groups[name]
	group := old
	if config, configured := c.scope.After.Configured[name]; configured {
		group.NodeConfig = config
	}
	size := plan.ScalingWithDefaults(group.ScalingConfig)
	ready := len(slices.DeleteFunc(slices.Clone(existing), func(n *node) bool { return !n.Ready || n.replaced }))
	launches := ready < int(*size.DesiredSize) || c.autoscaled && *size.DesiredSize < *size.MaxSize
	if slices.Contains(c.scope.After.Leaving, name) || !launches && *size.DesiredSize > 0 {
		return nil
	}
	zones := existing.valuesOf(corev1.LabelTopologyZone)
	shrinks := len(existing) > 0 && restrictionOn(existing[0], c.scope).RemovedNodes > 0
	if !shrinks || c.autoscaled {
		zones = append(zones, c.zonesOf(group.Subnets)...)
	}
	d := c.managedGroup(name, group, old, existing, zones)
	if !shrinks {
		d.maxZones = 0 // A roll brings a new node up in each zone that has an old one.
	}
	return d
}

// createdGroup describes the nodes of a new group. What its configuration does not say is inferred from the group that
// it replaces or, if the file renames a group, from one that is pruned.
func (c *compute) createdGroup(created plan.NewNodeGroup, existing map[string]nodeSet) *destination {
	group := created.NodeGroup
	model := created.Replaces
	for _, name := range slices.Concat(c.scope.After.Leaving, slices.Sorted(maps.Keys(c.groups))) {
		if model == "" && len(existing[groupName(name)]) > 0 {
			model = name
		}
	}
	old := c.groups[model]
	nodes := existing[groupName(model)]
	if created.Replaces != "" && group.ScalingConfig.DesiredSize == nil {
		group.ScalingConfig.DesiredSize = old.ScalingConfig.DesiredSize
	}
	zones := c.zonesOf(group.Subnets)
	if len(old.Subnets) > 0 && !slices.ContainsFunc(old.Subnets, func(id string) bool {
		return !slices.Contains(group.Subnets, id)
	}) {
		zones = append(zones, nodes.valuesOf(corev1.LabelTopologyZone)...)
	}
	d := c.managedGroup(group.Name, group, old, nodes, zones)
	d.source = groupName(model)
	if created.Replaces == "" {
		d.assumedTaints = nil
	}
	return d
}

// managedGroup describes the nodes that EKS launches for a group. existing are the nodes of old, which may be the same
// group.
func (c *compute) managedGroup(name string, group, old api.NodeGroup, existing nodeSet, zones []string) *destination {
	d := &destination{
		name: groupName(name), source: groupName(name), taints: taintsOf(group.Taints), isFreeLabel: isInstanceLabel,
	}
	d.labels = labels.Merge(group.Labels, labels.Set{
		kube.NodeGroupLabel: name, corev1.LabelHostname: unknownValue, imageLabel: unknownValue,
		capacityTypeLabel: cmp.Or(string(group.CapacityType), "ON_DEMAND"),
	})
	sameTemplate := group.LaunchTemplate.ID == old.LaunchTemplate.ID
	if ami := string(group.AMIType); ami != "CUSTOM" && (ami != "" || group.LaunchTemplate == api.LaunchTemplate{}) {
		d.labels[corev1.LabelOSStable], d.labels[corev1.LabelArchStable] = platformOf(ami)
	}
	d.limitLabel(corev1.LabelTopologyZone, zones)
	d.limitLabel(corev1.LabelInstanceTypeStable, group.InstanceTypes)
	d.assumeFrom(existing.settled(c.now), func(key string) bool {
		fromTemplate := key == corev1.LabelInstanceTypeStable && len(group.InstanceTypes) == 0 ||
			key == corev1.LabelArchStable
		lostUserData := group.LaunchTemplate == api.LaunchTemplate{} && old.LaunchTemplate.ID != "" &&
			existing.isKubeletLabel(key)
		return labels.Set(old.Labels).Has(key) || lostUserData ||
			isInstanceLabel(key) && (!fromTemplate || !sameTemplate)
	})
	// Only user data can taint a node beyond its group's taints.
	d.assumedTaints = slices.DeleteFunc(d.assumedTaints, func(t corev1.Taint) bool {
		return old.LaunchTemplate.ID == "" || !sameTemplate || hasTaint(taintsOf(old.Taints), t)
	})
	switch size := int(*plan.ScalingWithDefaults(group.ScalingConfig).DesiredSize); {
	case c.autoscaled:
	case size == 0:
		d.whyEmpty = "will have size zero, and no Cluster Autoscaler runs to grow it"
	default:
		d.maxZones = size
	}
	return d
}

func platformOf(amiType string) (os, arch string) {
	switch {
	case strings.HasPrefix(amiType, "WINDOWS"):
		return "windows", "amd64"
	case strings.Contains(amiType, "ARM_64"):
		return "linux", "arm64"
	}
	return "linux", "amd64"
}

// isInstanceLabel reports whether every node gets the label from its EC2 instance.
func isInstanceLabel(key string) bool {
	return slices.Contains([]string{
		corev1.LabelTopologyZone, corev1.LabelTopologyRegion, zoneIDLabel, corev1.LabelInstanceTypeStable,
		corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelWindowsBuild,
	}, key)
}

// limitLabel limits a label to some values, if any are known.
func (d *destination) limitLabel(key string, values []string) {
	if len(values) > 0 {
		d.choices = append(d.choices, oneOf(key, values...))
	}
}

func (c *compute) zonesOf(subnets []string) (zones []string) {
	for _, id := range subnets {
		if zone := c.zones[id]; zone != "" {
			zones = append(zones, zone)
		}
	}
	return zones
}
