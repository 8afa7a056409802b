package observe

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// State reads the cluster, its node groups, add-ons and nodes.
func (c *Cluster) State(ctx context.Context) (plan.State, error) {
	state, err := c.resources(ctx)
	if err != nil {
		return state, err
	}
	state.Nodes, err = c.Nodes(ctx, "")
	return state, err
}

// ForPlanning adds to State what is running and what EKS offers.
func (c *Cluster) ForPlanning(ctx context.Context) (plan.State, error) {
	state, err := c.resourcesAndRunning(ctx)
	if err != nil {
		return state, err
	}
	if state.Nodes, err = c.Nodes(ctx, ""); err != nil {
		return state, err
	}
	if state.Supported, err = c.Supported(ctx); err != nil {
		return state, err
	}
	state.Builds = map[string][]plan.Build{}
	for _, addon := range state.Addons {
		if state.Builds[addon.Name], err = c.Builds(ctx, addon.Name); err != nil {
			return state, err
		}
	}
	return state, nil
}

func (c *Cluster) resources(ctx context.Context) (plan.State, error) {
	described, err := c.Describe(ctx)
	if err != nil {
		return plan.State{}, err
	}
	state := plan.State{
		Identity: IdentityOf(described), Version: spec.MinorOf(aws.ToString(described.Version)), Status: string(described.Status),
	}
	groups, err := c.AWS.NodeGroups(ctx, c.Name)
	if err != nil {
		return state, err
	}
	for _, group := range groups {
		state.NodeGroups = append(state.NodeGroups, NodeGroupOf(group))
	}
	addons, err := c.AWS.Addons(ctx, c.Name)
	if err != nil {
		return state, err
	}
	for _, addon := range addons {
		state.Addons = append(state.Addons, addonOf(addon))
	}
	return state, nil
}

// NodeGroupOf keeps what planning needs of a node group.
func NodeGroupOf(described types.Nodegroup) plan.NodeGroup {
	group := plan.NodeGroup{
		Name:    aws.ToString(described.NodegroupName),
		Version: spec.MinorOf(aws.ToString(described.Version)),
		Status:  string(described.Status),
		AMIType: string(described.AmiType),
	}
	if described.ScalingConfig != nil {
		group.DesiredSize = int(aws.ToInt32(described.ScalingConfig.DesiredSize))
	}
	if described.LaunchTemplate != nil {
		group.TemplateVersion = aws.ToString(described.LaunchTemplate.Version)
	}
	return group
}

func addonOf(described types.Addon) plan.Addon {
	addon := plan.Addon{
		Name: aws.ToString(described.AddonName), Version: aws.ToString(described.AddonVersion), Status: string(described.Status),
	}
	if described.Health != nil {
		for _, issue := range described.Health.Issues {
			addon.Issues = append(addon.Issues, fmt.Sprintf("%s: %s", issue.Code, aws.ToString(issue.Message)))
		}
	}
	return addon
}

// Nodes reads one managed node group's nodes, or with no name every node.
func (c *Cluster) Nodes(ctx context.Context, group string) ([]plan.Node, error) {
	client, err := c.Kube(ctx)
	if err != nil {
		return nil, err
	}
	match := labels.Set{}
	if group != "" {
		match[kube.NodeGroupLabel] = group
	}
	var nodes []plan.Node
	err = client.EachNode(ctx, match, func(node *corev1.Node) {
		nodes = append(nodes, plan.Node{
			Name: node.Name, Group: node.Labels[kube.NodeGroupLabel],
			Kubelet: spec.MinorOf(node.Status.NodeInfo.KubeletVersion), Ready: kube.IsReady(node),
		})
	})
	return nodes, err
}

// Supported lists the versions in standard or extended support.
func (c *Cluster) Supported(ctx context.Context) ([]spec.Version, error) {
	calendar, err := c.AWS.Calendar(ctx)
	var supported []spec.Version
	for _, row := range calendar {
		if row.VersionStatus != types.VersionStatusUnsupported {
			supported = append(supported, spec.MinorOf(aws.ToString(row.ClusterVersion)))
		}
	}
	return supported, err
}

// Builds lists every version of an add-on.
func (c *Cluster) Builds(ctx context.Context, addon string) ([]plan.Build, error) {
	versions, err := c.AWS.AddonVersions(ctx, addon)
	var builds []plan.Build
	for _, version := range versions {
		build := plan.Build{Version: aws.ToString(version.AddonVersion)}
		for _, fit := range version.Compatibilities {
			v := spec.MinorOf(aws.ToString(fit.ClusterVersion))
			build.RunsOn = append(build.RunsOn, v)
			if fit.DefaultVersion {
				build.DefaultFor = append(build.DefaultFor, v)
			}
		}
		builds = append(builds, build)
	}
	return builds, err
}
