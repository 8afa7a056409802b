package cloud

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// Extras are what an owner has added to a managed node group's Auto Scaling group, of which EKS knows nothing.
type Extras struct {
	TargetGroups, LoadBalancers []string
	Tags                        []types.TagDescription
}

// String lists the extras. It is empty if there are none.
func (e Extras) String() string {
	var parts []string
	counts := []int{len(e.TargetGroups), len(e.LoadBalancers), len(e.Tags)}
	for i, noun := range []string{"target group", "classic load balancer", "tag"} {
		if counts[i] > 0 {
			parts = append(parts, text.Count(counts[i], noun))
		}
	}
	return strings.Join(parts, " and ")
}

// ScalingGroupOf describes a managed node group's Auto Scaling group. It is nil if there is none, or no such node group.
func (s *Session) ScalingGroupOf(ctx context.Context, cluster, nodeGroup string) (*ScalingGroup, error) {
	group, err := s.NodeGroup(ctx, cluster, nodeGroup)
	if IsNotFound(err) || err == nil && (group.Resources == nil || len(group.Resources.AutoScalingGroups) == 0) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	client := autoscaling.NewFromConfig(s.config)
	name := aws.ToString(group.Resources.AutoScalingGroups[0].Name)
	out, err := client.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil || len(out.AutoScalingGroups) == 0 {
		return nil, err
	}
	return &ScalingGroup{AutoScalingGroup: out.AutoScalingGroups[0], client: client}, nil
}

// Extras returns what the group has besides the tags that EKS gives every one of a cluster.
func (g *ScalingGroup) Extras(cluster string) Extras {
	fromEKS := []string{"kubernetes.io/cluster/" + cluster, "k8s.io/cluster-autoscaler/enabled", "k8s.io/cluster-autoscaler/" + cluster}
	tags := slices.DeleteFunc(slices.Clone(g.Tags), func(tag types.TagDescription) bool {
		key := aws.ToString(tag.Key)
		return spec.ReservedTag(key) || strings.HasPrefix(key, "eks:") || slices.Contains(fromEKS, key)
	})
	return Extras{TargetGroups: g.TargetGroupARNs, LoadBalancers: g.LoadBalancerNames, Tags: tags}
}

// Adopt gives the group those of the extras that it lacks. A tag that it has keeps its value.
func (g *ScalingGroup) Adopt(ctx context.Context, extras Extras) error {
	const mostPerCall = 10
	name := g.AutoScalingGroupName
	var tags []types.Tag
	for _, tag := range extras.Tags {
		if !slices.ContainsFunc(g.Tags, func(own types.TagDescription) bool { return aws.ToString(own.Key) == aws.ToString(tag.Key) }) {
			tags = append(tags, types.Tag{
				ResourceType: tag.ResourceType, ResourceId: name, Key: tag.Key, Value: tag.Value, PropagateAtLaunch: tag.PropagateAtLaunch,
			})
		}
	}
	if len(tags) > 0 {
		if _, err := g.client.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags}); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(lacking(g.TargetGroupARNs, extras.TargetGroups), mostPerCall) {
		in := &autoscaling.AttachLoadBalancerTargetGroupsInput{AutoScalingGroupName: name, TargetGroupARNs: some}
		if _, err := g.client.AttachLoadBalancerTargetGroups(ctx, in); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(lacking(g.LoadBalancerNames, extras.LoadBalancers), mostPerCall) {
		in := &autoscaling.AttachLoadBalancersInput{AutoScalingGroupName: name, LoadBalancerNames: some}
		if _, err := g.client.AttachLoadBalancers(ctx, in); err != nil {
			return err
		}
	}
	return nil
}

func lacking(have, want []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(item string) bool { return slices.Contains(have, item) })
}

// CheckedTargets lists the targets that a target group's health check has judged. Whether it passed them is
// no matter here: behind a Service with a Local traffic policy, a node is unhealthy until a pod moves to it.
func (s *Session) CheckedTargets(ctx context.Context, targetGroup string) (ids []string, err error) {
	out, err := elbv2.NewFromConfig(s.config).DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &targetGroup})
	if err != nil {
		return nil, err
	}
	for _, target := range out.TargetHealthDescriptions {
		if target.TargetHealth != nil && target.TargetHealth.State != elbv2types.TargetHealthStateEnumInitial {
			ids = append(ids, aws.ToString(target.Target.Id))
		}
	}
	return ids, nil
}
