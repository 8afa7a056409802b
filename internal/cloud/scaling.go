package cloud

import (
	"cmp"
	"context"
	"slices"
	"strings"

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

// TaggedScalingGroups describes the groups that have a cluster's tag, less those of its managed node groups.
func (s *Session) TaggedScalingGroups(ctx context.Context, cluster string) ([]*ScalingGroup, error) {
	client := autoscaling.NewFromConfig(s.config)
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(client, &autoscaling.DescribeAutoScalingGroupsInput{
		Filters: []types.Filter{{Name: new("tag-key"), Values: []string{"kubernetes.io/cluster/" + cluster}}},
	})
	return all(ctx, pages, func(page *autoscaling.DescribeAutoScalingGroupsOutput) (groups []*ScalingGroup) {
		for _, described := range page.AutoScalingGroups {
			// Only a group that is being deleted has a status.
			if group := (&ScalingGroup{described, client}); group.Tag("eks:nodegroup-name") == "" && group.Status == nil {
				groups = append(groups, group)
			}
		}
		return groups
	})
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

// IsTerminating is true of an instance that the group has begun to end.
func (g *ScalingGroup) IsTerminating(id string) bool {
	return slices.ContainsFunc(g.Instances, func(instance types.Instance) bool {
		return aws.ToString(instance.InstanceId) == id && strings.HasPrefix(string(instance.LifecycleState), "Terminat")
	})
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

// Launch asks for capacity in one zone, which raises the desired size. It returns AWS's reason if the zone gave none.
func (g *ScalingGroup) Launch(ctx context.Context, zone string, capacity int32, token *string) (shortage string, err error) {
	out, err := g.client.LaunchInstances(ctx, &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: g.AutoScalingGroupName, RequestedCapacity: &capacity, AvailabilityZones: []string{zone}, ClientToken: token,
	})
	switch {
	case err != nil, len(out.Instances) > 0:
		return "", err
	case len(out.Errors) > 0:
		return cmp.Or(aws.ToString(out.Errors[0].ErrorCode), "no reason given"), nil
	}
	return "no reason given", nil
}

// IsLaunchUnsupported is true where Launch cannot be used on a group: by its purchase options, its region or the caller's policy.
func IsLaunchUnsupported(err error) bool {
	_, found := refusal(err, "UnsupportedOperation", "ValidationError", "InvalidAction", "InvalidParameterCombination")
	return found || IsDenied(err)
}

// IsLaunchUnderWay is true of a Launch whose token is that of a call that has yet to end.
func IsLaunchUnderWay(err error) bool {
	_, found := refusal(err, "IdempotentCallInProgress")
	return found
}

// Terminate ends an instance, after it has left the group's own load balancers. Without shrink, the group replaces it.
func (g *ScalingGroup) Terminate(ctx context.Context, instance string, shrink bool) error {
	_, err := g.client.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &instance, ShouldDecrementDesiredCapacity: &shrink,
	})
	return err
}

const rebalancing = "AZRebalance"

// Rebalances is true unless the process that evens out the group's zones is suspended.
func (g *ScalingGroup) Rebalances() bool {
	return !slices.ContainsFunc(g.SuspendedProcesses, func(p types.SuspendedProcess) bool { return aws.ToString(p.ProcessName) == rebalancing })
}

// SetRebalancing resumes or suspends that process, unless it is so already.
func (g *ScalingGroup) SetRebalancing(ctx context.Context, on bool) (err error) {
	name, processes := g.AutoScalingGroupName, []string{rebalancing}
	switch {
	case on == g.Rebalances():
	case on:
		_, err = g.client.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: name, ScalingProcesses: processes})
	default:
		_, err = g.client.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: name, ScalingProcesses: processes})
	}
	return err
}

// WarmPoolLimits are a warm pool's minimum size and its maximum prepared capacity, which is -1 if it is unset.
// The zero value is that of a pool that stays empty.
type WarmPoolLimits struct{ Min, Prepared int32 }

// WarmPool returns the zero value if the group has no warm pool.
func (g *ScalingGroup) WarmPool() WarmPoolLimits {
	pool := g.WarmPoolConfiguration
	if pool == nil || pool.Status == types.WarmPoolStatusPendingDelete {
		return WarmPoolLimits{}
	}
	return WarmPoolLimits{Min: aws.ToInt32(pool.MinSize), Prepared: *cmp.Or(pool.MaxGroupPreparedCapacity, new(int32(-1)))}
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
