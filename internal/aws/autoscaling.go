package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// ScalingGroup is a snapshot of an Auto Scaling group. Its methods that write do not refresh it.
type ScalingGroup struct {
	types.AutoScalingGroup
	client *autoscaling.Client
}

// ScalingGroupNames lists the groups that contain any of the instances.
func (s *Session) ScalingGroupNames(ctx context.Context, instances []string) (names []string, err error) {
	const maxPerCall = 50
	for batch := range slices.Chunk(instances, maxPerCall) {
		pages := autoscaling.NewDescribeAutoScalingInstancesPaginator(autoscaling.NewFromConfig(s.config),
			&autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: batch})
		found, err := AllPages(ctx, pages,
			func(page *autoscaling.DescribeAutoScalingInstancesOutput) []types.AutoScalingInstanceDetails {
				return page.AutoScalingInstances
			})
		if err != nil {
			return nil, err
		}
		for _, instance := range found {
			names = append(names, aws.ToString(instance.AutoScalingGroupName))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// ScalingGroup describes an Auto Scaling group.
func (s *Session) ScalingGroup(ctx context.Context, name string) (*ScalingGroup, error) {
	client := autoscaling.NewFromConfig(s.config)
	out, err := client.DescribeAutoScalingGroups(ctx,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil {
		return nil, err
	}
	if len(out.AutoScalingGroups) == 0 {
		return nil, problem.New(problem.Failed, "Auto Scaling group %s was deleted during the run", name)
	}
	return &ScalingGroup{out.AutoScalingGroups[0], client}, nil
}

// NodeGroupScalingGroup describes a managed node group's Auto Scaling group. It returns nil if either does not exist.
func (s *Session) NodeGroupScalingGroup(ctx context.Context, cluster, nodeGroup string) (*ScalingGroup, error) {
	group, err := s.NodeGroup(ctx, cluster, nodeGroup)
	if IsNotFound(err) || err == nil && (group.Resources == nil || len(group.Resources.AutoScalingGroups) == 0) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	client := autoscaling.NewFromConfig(s.config)
	name := aws.ToString(group.Resources.AutoScalingGroups[0].Name)
	out, err := client.DescribeAutoScalingGroups(ctx,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil || len(out.AutoScalingGroups) == 0 {
		return nil, err
	}
	return &ScalingGroup{AutoScalingGroup: out.AutoScalingGroups[0], client: client}, nil
}

// TaggedScalingGroups describes the groups that have a cluster's tag, except those of managed node groups.
func (s *Session) TaggedScalingGroups(ctx context.Context, cluster string) ([]*ScalingGroup, error) {
	client := autoscaling.NewFromConfig(s.config)
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(client, &autoscaling.DescribeAutoScalingGroupsInput{
		Filters: []types.Filter{{Name: new("tag-key"), Values: []string{"kubernetes.io/cluster/" + cluster}}},
	})
	return AllPages(ctx, pages, func(page *autoscaling.DescribeAutoScalingGroupsOutput) (groups []*ScalingGroup) {
		for _, described := range page.AutoScalingGroups {
			// Only a group that is being deleted has a status.
			if group := (&ScalingGroup{described, client}); group.Tag("eks:nodegroup-name") == "" &&
				group.Status == nil {
				groups = append(groups, group)
			}
		}
		return groups
	})
}

// Template returns the launch template that all of the group's instances use, or nil if there is no single one.
func (g *ScalingGroup) Template() *types.LaunchTemplateSpecification {
	mixed := g.MixedInstancesPolicy
	if mixed == nil || mixed.LaunchTemplate == nil {
		return g.LaunchTemplate
	}
	if slices.ContainsFunc(mixed.LaunchTemplate.Overrides, func(o types.LaunchTemplateOverrides) bool {
		return o.LaunchTemplateSpecification != nil
	}) {
		return nil
	}
	return mixed.LaunchTemplate.LaunchTemplateSpecification
}

// InServiceInstances returns the IDs of the instances that are InService.
func (g *ScalingGroup) InServiceInstances() (ids []string) {
	for _, instance := range g.Instances {
		if instance.LifecycleState == types.LifecycleStateInService {
			ids = append(ids, aws.ToString(instance.InstanceId))
		}
	}
	return ids
}

// IsTerminating reports whether the group has started to terminate an instance.
func (g *ScalingGroup) IsTerminating(id string) bool {
	return slices.ContainsFunc(g.Instances, func(instance types.Instance) bool {
		return aws.ToString(instance.InstanceId) == id && strings.HasPrefix(string(instance.LifecycleState), "Terminat")
	})
}

// LoadBalancerIDs returns the ARNs of the attached target groups, and the names of the attached Classic Load
// Balancers. Auto Scaling itself deregisters an instance from these, and waits for that, before terminating it.
func (g *ScalingGroup) LoadBalancerIDs() []string {
	return slices.Concat(g.TargetGroupARNs, g.LoadBalancerNames)
}

// Tag returns the value of a tag, or "" if the group does not have it.
func (g *ScalingGroup) Tag(key string) string {
	for _, tag := range g.Tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

// SetTag sets a tag that instances do not inherit. An empty value deletes the tag.
func (g *ScalingGroup) SetTag(ctx context.Context, key, value string) (err error) {
	tag := types.Tag{ResourceType: new("auto-scaling-group"), ResourceId: g.AutoScalingGroupName, Key: &key}
	if value == "" {
		_, err = g.client.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: []types.Tag{tag}})
		return err
	}
	tag.Value = &value
	tag.PropagateAtLaunch = new(false)
	_, err = g.client.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: []types.Tag{tag}})
	return err
}

// SetTemplateVersion sets the launch template version for instances that are launched from now on.
func (g *ScalingGroup) SetTemplateVersion(ctx context.Context, version string) error {
	template := &types.LaunchTemplateSpecification{LaunchTemplateId: g.Template().LaunchTemplateId, Version: &version}
	in := &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: g.AutoScalingGroupName, LaunchTemplate: template,
	}
	if mixed := g.MixedInstancesPolicy; mixed != nil {
		in.LaunchTemplate = nil
		in.MixedInstancesPolicy = &types.MixedInstancesPolicy{
			LaunchTemplate: &types.LaunchTemplate{
				LaunchTemplateSpecification: template, Overrides: mixed.LaunchTemplate.Overrides,
			},
		}
	}
	_, err := g.client.UpdateAutoScalingGroup(ctx, in)
	return err
}

// Resize sets the maximum size, and the desired capacity unless that is nil.
func (g *ScalingGroup) Resize(ctx context.Context, desired *int32, maxSize int32) error {
	_, err := g.client.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: g.AutoScalingGroupName, DesiredCapacity: desired, MaxSize: &maxSize,
	})
	return err
}

// Launch requests capacity in one zone, which raises the desired capacity. If nothing was launched, it returns AWS's
// reason.
func (g *ScalingGroup) Launch(
	ctx context.Context, zone string, capacity int32, token *string,
) (shortage string, err error) {
	out, err := g.client.LaunchInstances(ctx, &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: g.AutoScalingGroupName, RequestedCapacity: &capacity, AvailabilityZones: []string{zone},
		ClientToken: token,
	})
	switch {
	case err != nil, len(out.Instances) > 0:
		return "", err
	case len(out.Errors) > 0:
		return cmp.Or(aws.ToString(out.Errors[0].ErrorCode), "no reason given"), nil
	}
	return "no reason given", nil
}

// Terminate terminates an instance once it has left the group's load balancers. Without shrink, the group replaces it.
func (g *ScalingGroup) Terminate(ctx context.Context, instance string, shrink bool) error {
	_, err := g.client.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &instance, ShouldDecrementDesiredCapacity: &shrink,
	})
	return err
}

const azRebalance = "AZRebalance"

// IsRebalanceActive reports whether the AZRebalance process is active.
func (g *ScalingGroup) IsRebalanceActive() bool {
	return !slices.ContainsFunc(g.SuspendedProcesses, func(p types.SuspendedProcess) bool {
		return aws.ToString(p.ProcessName) == azRebalance
	})
}

// SetRebalancing resumes or suspends AZRebalance, unless it is already in that state.
func (g *ScalingGroup) SetRebalancing(ctx context.Context, on bool) (err error) {
	name := g.AutoScalingGroupName
	processes := []string{azRebalance}
	switch {
	case on == g.IsRebalanceActive():
	case on:
		_, err = g.client.ResumeProcesses(ctx,
			&autoscaling.ResumeProcessesInput{AutoScalingGroupName: name, ScalingProcesses: processes})
	default:
		_, err = g.client.SuspendProcesses(ctx,
			&autoscaling.SuspendProcessesInput{AutoScalingGroupName: name, ScalingProcesses: processes})
	}
	return err
}

// WarmPoolLimits are a warm pool's minimum size and its maximum prepared capacity, which is -1 if it is unset.
// The zero value is that of a pool that stays empty.
type WarmPoolLimits struct{ Min, Prepared int32 }

// WarmPool returns the warm pool's limits, or the zero value if the group has no warm pool.
func (g *ScalingGroup) WarmPool() WarmPoolLimits {
	pool := g.WarmPoolConfiguration
	if pool == nil || pool.Status == types.WarmPoolStatusPendingDelete {
		return WarmPoolLimits{}
	}
	return WarmPoolLimits{
		Min: aws.ToInt32(pool.MinSize), Prepared: *cmp.Or(pool.MaxGroupPreparedCapacity, new(int32(-1))),
	}
}

// SetWarmPool changes the limits of the group's warm pool, if it has one, and keeps its other settings.
func (g *ScalingGroup) SetWarmPool(ctx context.Context, limits WarmPoolLimits) error {
	pool := g.WarmPoolConfiguration
	if pool == nil || pool.Status == types.WarmPoolStatusPendingDelete || g.WarmPool() == limits {
		return nil
	}
	_, err := g.client.PutWarmPool(ctx, &autoscaling.PutWarmPoolInput{
		AutoScalingGroupName: g.AutoScalingGroupName, MinSize: &limits.Min, MaxGroupPreparedCapacity: &limits.Prepared,
		PoolState: pool.PoolState, InstanceReusePolicy: pool.InstanceReusePolicy,
	})
	return err
}

// Attachments are the load balancers and tags that a user added to a managed node group's Auto Scaling group. EKS does
// not know about them.
type Attachments struct {
	TargetGroups, LoadBalancers []string
	Tags                        []types.TagDescription
}

// String counts the attachments by kind. It returns "" if there are none.
func (e Attachments) String() string {
	var parts []string
	counts := []int{len(e.TargetGroups), len(e.LoadBalancers), len(e.Tags)}
	for i, noun := range []string{"target group", "classic load balancer", "tag"} {
		if counts[i] > 0 {
			parts = append(parts, text.Count(counts[i], noun))
		}
	}
	return strings.Join(parts, " and ")
}

// Attachments returns the group's load balancers, and its tags except those that EKS adds to every group.
func (g *ScalingGroup) Attachments(cluster string) Attachments {
	fromEKS := []string{
		"kubernetes.io/cluster/" + cluster, "k8s.io/cluster-autoscaler/enabled", "k8s.io/cluster-autoscaler/" + cluster,
	}
	tags := slices.DeleteFunc(slices.Clone(g.Tags), func(tag types.TagDescription) bool {
		key := aws.ToString(tag.Key)
		return spec.IsReservedTag(key) || strings.HasPrefix(key, "eks:") || slices.Contains(fromEKS, key)
	})
	return Attachments{TargetGroups: g.TargetGroupARNs, LoadBalancers: g.LoadBalancerNames, Tags: tags}
}

// AddAttachments adds the attachments that the group does not have yet. An existing tag keeps its value.
func (g *ScalingGroup) AddAttachments(ctx context.Context, attachments Attachments) error {
	const maxPerCall = 10
	name := g.AutoScalingGroupName
	var tags []types.Tag
	for _, tag := range attachments.Tags {
		if !slices.ContainsFunc(g.Tags, func(own types.TagDescription) bool {
			return aws.ToString(own.Key) == aws.ToString(tag.Key)
		}) {
			tags = append(tags, types.Tag{
				ResourceType: tag.ResourceType, ResourceId: name, Key: tag.Key, Value: tag.Value,
				PropagateAtLaunch: tag.PropagateAtLaunch,
			})
		}
	}
	if len(tags) > 0 {
		if _, err := g.client.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags}); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(missingFrom(g.TargetGroupARNs, attachments.TargetGroups), maxPerCall) {
		in := &autoscaling.AttachLoadBalancerTargetGroupsInput{AutoScalingGroupName: name, TargetGroupARNs: batch}
		if _, err := g.client.AttachLoadBalancerTargetGroups(ctx, in); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(missingFrom(g.LoadBalancerNames, attachments.LoadBalancers), maxPerCall) {
		in := &autoscaling.AttachLoadBalancersInput{AutoScalingGroupName: name, LoadBalancerNames: batch}
		if _, err := g.client.AttachLoadBalancers(ctx, in); err != nil {
			return err
		}
	}
	return nil
}

func missingFrom(have, want []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(item string) bool { return slices.Contains(have, item) })
}
