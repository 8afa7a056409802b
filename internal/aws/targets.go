package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// TargetSet is a target group with instance targets, or a Classic Load Balancer.
type TargetSet struct {
	// ID is the target group's ARN, or the classic load balancer's name.
	ID, Name string
	// States has the health of each registered instance. Those of a Classic Load Balancer count as healthy.
	States  map[string]types.TargetHealthStateEnum
	classic bool
}

func (t TargetSet) String() string {
	if t.classic {
		return "load balancer " + t.Name
	}
	return "target group " + t.Name
}

// TargetSets lists every TargetSet in a VPC.
func (s *Session) TargetSets(ctx context.Context, vpc string) ([]TargetSet, error) {
	pages := elbv2.NewDescribeTargetGroupsPaginator(s.ELBv2(), &elbv2.DescribeTargetGroupsInput{})
	sets, err := AllPages(ctx, pages, func(page *elbv2.DescribeTargetGroupsOutput) (sets []TargetSet) {
		for _, g := range page.TargetGroups {
			if aws.ToString(g.VpcId) == vpc && g.TargetType == types.TargetTypeEnumInstance {
				sets = append(sets, TargetSet{
					ID: aws.ToString(g.TargetGroupArn), Name: aws.ToString(g.TargetGroupName),
				})
			}
		}
		return sets
	})
	if err != nil {
		return nil, err
	}
	sets, err = s.RefreshTargets(ctx, sets)
	if err != nil {
		return nil, err
	}
	classicPages := elb.NewDescribeLoadBalancersPaginator(s.ELB(), &elb.DescribeLoadBalancersInput{})
	classic, err := AllPages(ctx, classicPages, func(page *elb.DescribeLoadBalancersOutput) (sets []TargetSet) {
		for _, balancer := range page.LoadBalancerDescriptions {
			if aws.ToString(balancer.VPCId) == vpc {
				sets = append(sets, classicTargets(balancer))
			}
		}
		return sets
	})
	return append(sets, classic...), err
}

func classicTargets(balancer elbtypes.LoadBalancerDescription) TargetSet {
	name := aws.ToString(balancer.LoadBalancerName)
	set := TargetSet{ID: name, Name: name, States: map[string]types.TargetHealthStateEnum{}, classic: true}
	for _, instance := range balancer.Instances {
		set.States[aws.ToString(instance.InstanceId)] = types.TargetHealthStateEnumHealthy
	}
	return set
}

// RefreshTargets reads the states again, and drops the sets that no longer exist.
func (s *Session) RefreshTargets(ctx context.Context, sets []TargetSet) (fresh []TargetSet, err error) {
	for _, set := range sets {
		set.States, err = s.targetStates(ctx, set)
		if err == nil {
			fresh = append(fresh, set)
		} else if !IsAnyNotFound(err) {
			return nil, err
		}
	}
	return fresh, nil
}

func (s *Session) targetStates(ctx context.Context, set TargetSet) (map[string]types.TargetHealthStateEnum, error) {
	if set.classic {
		in := &elb.DescribeLoadBalancersInput{LoadBalancerNames: []string{set.ID}}
		out, err := s.ELB().DescribeLoadBalancers(ctx, in)
		if err != nil || len(out.LoadBalancerDescriptions) == 0 {
			return nil, err
		}
		return classicTargets(out.LoadBalancerDescriptions[0]).States, nil
	}
	out, err := s.ELBv2().DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &set.ID})
	if err != nil {
		return nil, err
	}
	states := map[string]types.TargetHealthStateEnum{}
	for _, d := range out.TargetHealthDescriptions {
		if d.Target != nil && d.TargetHealth != nil && d.TargetHealth.State != types.TargetHealthStateEnumUnused {
			states[aws.ToString(d.Target.Id)] = d.TargetHealth.State
		}
	}
	return states, nil
}

// HealthCheckedTargets lists the targets that have had their first health check, whether or not they passed: behind a
// Service with a Local traffic policy, a node is unhealthy until a pod moves to it.
func (s *Session) HealthCheckedTargets(ctx context.Context, targetGroup string) (ids []string, err error) {
	out, err := s.ELBv2().DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &targetGroup})
	if err != nil {
		return nil, err
	}
	for _, target := range out.TargetHealthDescriptions {
		if target.TargetHealth != nil && target.TargetHealth.State != types.TargetHealthStateEnumInitial {
			ids = append(ids, aws.ToString(target.Target.Id))
		}
	}
	return ids, nil
}
