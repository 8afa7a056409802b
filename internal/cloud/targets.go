package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// TargetSet is a target group whose targets are instances, or a classic load balancer.
type TargetSet struct {
	// ID is the target group's ARN, or the classic load balancer's name.
	ID, Name string
	// States has each registered instance. Those of a classic load balancer count as healthy.
	States  map[string]types.TargetHealthStateEnum
	classic bool
}

func (t TargetSet) String() string {
	if t.classic {
		return "load balancer " + t.Name
	}
	return "target group " + t.Name
}

// TargetSets lists those of a VPC, whoever made them.
func (s *Session) TargetSets(ctx context.Context, vpc string) ([]TargetSet, error) {
	pages := elbv2.NewDescribeTargetGroupsPaginator(elbv2.NewFromConfig(s.config), &elbv2.DescribeTargetGroupsInput{})
	sets, err := all(ctx, pages, func(page *elbv2.DescribeTargetGroupsOutput) (sets []TargetSet) {
		for _, g := range page.TargetGroups {
			if aws.ToString(g.VpcId) == vpc && g.TargetType == types.TargetTypeEnumInstance {
				sets = append(sets, TargetSet{ID: aws.ToString(g.TargetGroupArn), Name: aws.ToString(g.TargetGroupName)})
			}
		}
		return sets
	})
	if err != nil {
		return nil, err
	}
	if sets, err = s.RefreshTargets(ctx, sets); err != nil {
		return nil, err
	}
	classicPages := elb.NewDescribeLoadBalancersPaginator(elb.NewFromConfig(s.config), &elb.DescribeLoadBalancersInput{})
	classic, err := all(ctx, classicPages, func(page *elb.DescribeLoadBalancersOutput) (sets []TargetSet) {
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

// RefreshTargets reads the states anew, and leaves out the sets that are gone.
func (s *Session) RefreshTargets(ctx context.Context, sets []TargetSet) (fresh []TargetSet, err error) {
	for _, set := range sets {
		set.States, err = s.targetStates(ctx, set)
		if err == nil {
			fresh = append(fresh, set)
		} else if !IsGone(err) {
			return nil, err
		}
	}
	return fresh, nil
}

func (s *Session) targetStates(ctx context.Context, set TargetSet) (map[string]types.TargetHealthStateEnum, error) {
	if set.classic {
		in := &elb.DescribeLoadBalancersInput{LoadBalancerNames: []string{set.ID}}
		out, err := elb.NewFromConfig(s.config).DescribeLoadBalancers(ctx, in)
		if err != nil || len(out.LoadBalancerDescriptions) == 0 {
			return nil, err
		}
		return classicTargets(out.LoadBalancerDescriptions[0]).States, nil
	}
	out, err := elbv2.NewFromConfig(s.config).DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: &set.ID})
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
