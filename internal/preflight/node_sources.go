package preflight

import (
	"context"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// nodeSource is a group or a NodePool that will launch new nodes.
type nodeSource struct {
	// object names it in a finding.
	object string
	method replaceMethod
	// nodes are the present nodes that the new ones replace.
	nodes   []*node
	subnets []string
	// atOnce is the maxUnavailable of a managed roll. Otherwise it is how many nodes are added before any is removed.
	atOnce int
	// begun is set if some of the new nodes exist already.
	begun bool

	// A group boots from its template, and a NodePool from its class.
	template api.LaunchTemplate
	class    *nodeClass
}

// replaceMethod is how a source's nodes are replaced.
type replaceMethod int

const (
	managedRoll replaceMethod = iota
	// minimalRoll is a managed roll that terminates before it launches.
	minimalRoll
	selfManagedRoll
	groupReplacement
	poolDrift
)

// listNodeSources returns what launches nodes during the plan.
func (s *clusterState) listNodeSources(ctx context.Context) ([]nodeSource, error) {
	nodes, err := s.nodes()
	if err != nil {
		return nil, err
	}
	var sources []nodeSource
	for _, name := range plan.SortedUnique(slices.Concat(s.Scope.Groups, s.Scope.Forced)) {
		if slices.Contains(s.Scope.After.Leaving, name) || s.isCreated(name) {
			continue
		}
		read := s.readManagedGroup
		if _, isSelfManaged := s.Scope.ScalingGroups[name]; isSelfManaged {
			read = s.readSelfManagedGroup
		}
		source, err := read(ctx, name, nodes)
		if aws.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if version := s.Scope.TemplateVersions[name]; version != "" {
			source.template.Version = version
		}
		sources = append(sources, source)
	}
	for _, created := range s.Scope.After.Created {
		if created.Replaces != "" {
			sources = append(sources, replacementSource(created, nodes))
		}
	}
	pools, err := s.listPoolSources(nodes)
	return append(sources, pools...), err
}

func (s *clusterState) isCreated(group string) bool {
	return slices.ContainsFunc(s.Scope.After.Created, func(g plan.NewNodeGroup) bool { return g.Name == group })
}

func managedNodesOf(nodes map[string]*node, group string) []*node {
	return nodesWhere(nodes, func(n *node) bool { return n.Kind == plan.ManagedNode && n.Group == group })
}

func hasMixedKubelets(nodes []*node) bool {
	return slices.ContainsFunc(nodes, func(n *node) bool { return n.Kubelet != nodes[0].Kubelet })
}

func (s *clusterState) readManagedGroup(ctx context.Context, name string, nodes map[string]*node) (nodeSource, error) {
	described, err := s.Cluster.AWS.NodeGroup(ctx, s.Cluster.Name, name)
	if err != nil {
		return nodeSource{}, err
	}
	group := observe.NodeGroupOf(*described)
	if override, needed := plan.OverrideFor(group, s.Scope.Surges[name]); needed {
		group.Spec.UpdateConfig = plan.WithSurge(group.Spec.UpdateConfig, override.Temporary)
	}
	return managedSource(name, group.Spec, managedNodesOf(nodes, name)), nil
}

func managedSource(name string, group api.NodeGroup, nodes []*node) nodeSource {
	source := nodeSource{
		object: api.Resource{Kind: api.ResourceNodeGroup, Name: name}.String(), method: managedRoll, nodes: nodes,
		subnets: group.Subnets, atOnce: int(awssdk.ToInt32(group.UpdateConfig.MaxUnavailable)),
		begun: hasMixedKubelets(nodes), template: group.LaunchTemplate,
	}
	if percent := group.UpdateConfig.MaxUnavailablePercentage; percent != nil {
		source.atOnce = api.SurgePercent(int(*percent)).Of(len(nodes))
	}
	if group.UpdateConfig.UpdateStrategy == types.NodegroupUpdateStrategiesMinimal {
		source.method = minimalRoll
	}
	return source
}

func (s *clusterState) readSelfManagedGroup(
	ctx context.Context, name string, nodes map[string]*node,
) (nodeSource, error) {
	group, err := s.Cluster.AWS.ScalingGroup(ctx, name)
	if err != nil {
		return nodeSource{}, err
	}
	own := nodesWhere(nodes, func(n *node) bool { return slices.Contains(s.Scope.ScalingGroups[name], n.Name) })
	source := nodeSource{
		object: api.Resource{Kind: api.ResourceScalingGroup, Name: name}.String(), method: selfManagedRoll, nodes: own,
		subnets: strings.Fields(strings.ReplaceAll(awssdk.ToString(group.VPCZoneIdentifier), ",", " ")),
		atOnce:  peakOfWaves(s.Scope.Surges[name], len(own)), begun: group.Tag(observe.SurgeTag) != "",
	}
	if template := group.Template(); template != nil {
		source.template.ID = awssdk.ToString(template.LaunchTemplateId)
		source.template.Version = awssdk.ToString(template.Version)
	}
	return source, nil
}

// peakOfWaves returns the most extra nodes that eksflow's own roll has: those of the wave that drains, and of the next,
// which boot meanwhile. The canary comes first, alone.
func peakOfWaves(surge api.Surge, nodes int) int {
	wave := plan.BatchSize(surge, nodes)
	return min(max(1+wave, min(2*wave, nodes-1)), nodes)
}

// replacementSource describes a new group that starts at the size of the one that it replaces, unless it has its own.
func replacementSource(created plan.NewNodeGroup, nodes map[string]*node) nodeSource {
	old := managedNodesOf(nodes, created.Replaces)
	size := int(ptr.Deref(created.ScalingConfig.DesiredSize, int32(len(old))))
	launched := len(managedNodesOf(nodes, created.Name))
	return nodeSource{
		object: api.Resource{Kind: api.ResourceNodeGroup, Name: created.Replaces}.String(), method: groupReplacement,
		nodes: old, subnets: created.Subnets, atOnce: max(size-launched, 0), begun: launched > 0,
		template: created.LaunchTemplate,
	}
}

// listPoolSources returns Karpenter's NodePools. Auto Mode's are left out, since EKS owns their images and network.
func (s *clusterState) listPoolSources(nodes map[string]*node) ([]nodeSource, error) {
	if !movesControlPlane(s.Scope) && !slices.Contains(s.Scope.NodeKinds, plan.KarpenterNode) {
		return nil, nil
	}
	pools, err := s.nodePools()
	if err != nil || !slices.ContainsFunc(pools, func(p nodePool) bool { return !p.isAutoMode() }) {
		return nil, err
	}
	classes, err := s.nodeClasses()
	var sources []nodeSource
	for _, pool := range pools {
		className := pool.Spec.Template.Spec.NodeClassRef.Name
		class := slices.IndexFunc(classes, func(c nodeClass) bool { return c.Name == className })
		if pool.isAutoMode() || class < 0 || slices.Contains(s.Scope.NonDriftingPools, pool.Name) &&
			(classes[class].alias().Family() == "" || !movesControlPlane(s.Scope)) {
			continue
		}
		sources = append(sources, poolSource(pool, &classes[class], nodes))
	}
	return sources, err
}

func poolSource(pool nodePool, class *nodeClass, nodes map[string]*node) nodeSource {
	own := nodesWhere(nodes, func(n *node) bool { return n.Kind == plan.KarpenterNode && n.Pool == pool.Name })
	source := nodeSource{object: poolName(pool.Name), method: poolDrift, nodes: own, class: class}
	if slices.ContainsFunc(own, func(n *node) bool { return n.replaced }) {
		source.atOnce = pool.driftBudget(len(own))
	}
	for _, subnet := range class.Status.Subnets {
		source.subnets = append(source.subnets, subnet.ID)
	}
	return source
}

// driftBudget returns how many of its nodes a pool replaces at once. A budget that has a schedule does not always
// apply, and one of zero only delays the drift, so neither counts.
func (p nodePool) driftBudget(nodes int) int {
	if len(p.Spec.Disruption.Budgets) == 0 {
		return ceilDiv(nodes, 10) // Karpenter's default is 10%.
	}
	allowed := nodes
	for _, budget := range p.Spec.Disruption.Budgets {
		size := intstr.Parse(budget.Nodes)
		count, _ := intstr.GetScaledValueFromIntOrPercent(&size, nodes, true) // The CRD has checked it.
		coversDrift := len(budget.Reasons) == 0 || slices.Contains(budget.Reasons, "Drifted")
		if count > 0 && coversDrift && budget.Schedule == "" {
			allowed = min(allowed, count)
		}
	}
	return allowed
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
