package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/eksflow/eksflow/internal/problem"
)

// ScalingGroup is an Auto Scaling group as it was just described.
type ScalingGroup struct {
	types.AutoScalingGroup
	client *autoscaling.Client
}

// ScalingGroupNames lists the groups that hold any of some instances.
func (s *Session) ScalingGroupNames(ctx context.Context, instances []string) (names []string, err error) {
	const mostPerCall = 50
	for some := range slices.Chunk(instances, mostPerCall) {
		pages := autoscaling.NewDescribeAutoScalingInstancesPaginator(autoscaling.NewFromConfig(s.config), &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: some})
		found, err := all(ctx, pages, func(page *autoscaling.DescribeAutoScalingInstancesOutput) []types.AutoScalingInstanceDetails {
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
	out, err := client.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil {
		return nil, err
	}
	if len(out.AutoScalingGroups) == 0 {
		return nil, problem.New(problem.Failed, "Auto Scaling group %s was deleted during the run", name)
	}
	return &ScalingGroup{out.AutoScalingGroups[0], client}, nil
}

// Template is nil if the group has no one launch template for all its instances.
func (g *ScalingGroup) Template() *types.LaunchTemplateSpecification {
	mixed := g.MixedInstancesPolicy
	if mixed == nil || mixed.LaunchTemplate == nil {
		return g.LaunchTemplate
	}
	if slices.ContainsFunc(mixed.LaunchTemplate.Overrides, func(o types.LaunchTemplateOverrides) bool { return o.LaunchTemplateSpecification != nil }) {
		return nil
	}
	return mixed.LaunchTemplate.LaunchTemplateSpecification
}

// Serving lists the instances that are neither on their way out nor set aside.
func (g *ScalingGroup) Serving() (ids []string) {
	for _, instance := range g.Instances {
		if instance.LifecycleState == types.LifecycleStateInService {
			ids = append(ids, aws.ToString(instance.InstanceId))
		}
	}
	return ids
}

// Tag is empty if the group has no such tag.
func (g *ScalingGroup) Tag(key string) string {
	for _, tag := range g.Tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

// SetTag deletes the tag if the value is empty. Instances do not inherit it.
func (g *ScalingGroup) SetTag(ctx context.Context, key, value string) (err error) {
	tag := types.Tag{ResourceType: new("auto-scaling-group"), ResourceId: g.AutoScalingGroupName, Key: &key}
	if value == "" {
		_, err = g.client.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: []types.Tag{tag}})
		return err
	}
	tag.Value, tag.PropagateAtLaunch = &value, new(false)
	_, err = g.client.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: []types.Tag{tag}})
	return err
}

// SetTemplateVersion affects only instances that are launched afterwards.
func (g *ScalingGroup) SetTemplateVersion(ctx context.Context, version string) error {
	template := &types.LaunchTemplateSpecification{LaunchTemplateId: g.Template().LaunchTemplateId, Version: &version}
	in := &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: g.AutoScalingGroupName, LaunchTemplate: template}
	if mixed := g.MixedInstancesPolicy; mixed != nil {
		in.LaunchTemplate, in.MixedInstancesPolicy = nil, &types.MixedInstancesPolicy{
			LaunchTemplate: &types.LaunchTemplate{LaunchTemplateSpecification: template, Overrides: mixed.LaunchTemplate.Overrides},
		}
	}
	_, err := g.client.UpdateAutoScalingGroup(ctx, in)
	return err
}

// Resize leaves the desired size alone if it is nil.
func (g *ScalingGroup) Resize(ctx context.Context, desired *int32, most int32) error {
	_, err := g.client.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: g.AutoScalingGroupName, DesiredCapacity: desired, MaxSize: &most,
	})
	return err
}

// Terminate ends an instance and makes the group one smaller.
func (g *ScalingGroup) Terminate(ctx context.Context, instance string) error {
	_, err := g.client.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &instance, ShouldDecrementDesiredCapacity: new(true),
	})
	return err
}
