package autoscaling

import (
	"slices"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/sandbox/nodes"
)

// Managed is the Auto Scaling group of a managed node group. It only mirrors what EKS does to the nodes, and its
// instances are not in moto. It implements nodes.Instances.
type Managed struct {
	group *Group
}

// AddManaged creates a managed node group's Auto Scaling group, with the name and tags that EKS gives it.
func (s *Service) AddManaged(cluster Cluster, nodegroup string, network Network) Managed {
	g := s.newGroup(cluster, "eks-"+nodegroup+"-"+uuid.NewString(), network)
	g.managed = true
	g.addTags(map[string]string{
		"eks:cluster-name": cluster.Name, "eks:nodegroup-name": nodegroup,
		"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/" + cluster.Name: "owned",
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups = append(s.groups, g)
	return Managed{g}
}

// Name returns the group's name.
func (m Managed) Name() string { return m.group.name }

// Zones returns the zones of the group's subnets.
func (m Managed) Zones() []string { return m.group.network.Zones }

// InstanceZones returns the zone of each instance, by its ID.
func (m Managed) InstanceZones() map[string]string {
	m.group.service.mu.Lock()
	defer m.group.service.mu.Unlock()
	zones := map[string]string{}
	for _, i := range m.group.instances {
		zones[i.id] = i.zone
	}
	return zones
}

// Remove deletes the group.
func (m Managed) Remove() { m.group.service.unregister(m.group) }

// Resize sets the sizes that the group reports.
func (m Managed) Resize(minSize, maxSize, desired int) {
	m.group.service.mu.Lock()
	defer m.group.service.mu.Unlock()
	m.group.size = size{minSize, maxSize, desired}
}

// Grow changes the maximum size and the desired capacity that the group reports.
func (m Managed) Grow(by int) {
	m.group.service.mu.Lock()
	defer m.group.service.mu.Unlock()
	m.group.size.max += by
	m.group.size.desired += by
}

// AddInstance adds a node's instance to the group.
func (m Managed) AddInstance(node *corev1.Node) {
	g := m.group
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	i := &instance{
		id: nodes.InstanceID(node), zone: node.Labels[corev1.LabelTopologyZone], state: inService, node: node.Name,
	}
	g.instances = append(g.instances, i)
	g.addToTargetGroups(i)
}

// IsServing reports whether a node is healthy or draining in a target group that a controller manages.
func (m Managed) IsServing(node string) bool {
	g := m.group
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	return slices.ContainsFunc(g.instances, func(i *instance) bool {
		return i.node == node && slices.ContainsFunc(g.service.Targets.GroupsOf(i.id), func(arn string) bool {
			return !slices.Contains(g.targetGroups, arn)
		})
	})
}

// RemoveInstance removes a node's instance. It leaves the attached target groups at once, as if it had drained.
func (m Managed) RemoveInstance(node string) {
	g := m.group
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	if at := slices.IndexFunc(g.instances, func(i *instance) bool { return i.node == node }); at >= 0 {
		g.service.Targets.RemoveInstance(g.cluster.Name, g.instances[at].id, g.targetGroups...)
		g.instances = slices.Delete(g.instances, at, at+1)
	}
}
