package controllers

import (
	"context"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// stack is the AWS resources behind one Service, Ingress or Gateway.
type stack struct {
	Cluster
	cloud      *cloud
	name       string
	flavor     elbv2types.LoadBalancerTypeEnum
	tags       tags
	targetType elbv2types.TargetTypeEnum

	// Each is empty while the resource does not exist. A classic balancer goes by its name.
	group, balancer, targets, listener string
	hostname                           string
	published, protected, bound        bool
	// instances are those that a classic balancer was last given.
	instances []string
}

func (s *stack) create(ctx context.Context) error {
	if err := s.cloud.findNetwork(ctx); err != nil {
		return err
	}
	name, labels, build := s.name, s.tags, s.createModern
	if s.flavor == "" {
		name, labels, build = "k8s-elb-"+s.name, tags{s.ownedTag(): "owned"}, s.createClassic
	}
	err := ensure(&s.group, func() (*string, error) {
		out, err := s.cloud.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			GroupName: &name, Description: new("Security group for load balancer " + s.name), VpcId: &s.cloud.vpc,
			TagSpecifications: labels.on(ec2types.ResourceTypeSecurityGroup),
		})
		if err != nil {
			return nil, err
		}
		return out.GroupId, nil
	})
	if err != nil {
		return err
	}
	return build(ctx)
}

func (s *stack) createClassic(ctx context.Context) error {
	err := ensure(&s.balancer, func() (*string, error) {
		out, err := s.cloud.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
			LoadBalancerName: &s.name, Subnets: s.cloud.subnets, SecurityGroups: []string{s.group},
			Listeners: []elbtypes.Listener{{Protocol: new("TCP"), LoadBalancerPort: 80, InstancePort: new(int32(30080))}},
			Tags:      convertTags(s.tags, func(k, v *string) elbtypes.Tag { return elbtypes.Tag{Key: k, Value: v} }),
		})
		if err != nil {
			return nil, err
		}
		s.hostname = *out.DNSName
		s.record("CreateLoadBalancer", s.name)
		return &s.name, nil
	})
	if err != nil {
		return err
	}
	return s.registerNodes(ctx)
}

func (s *stack) createModern(ctx context.Context) error {
	labels := convertTags(s.tags, func(k, v *string) elbv2types.Tag { return elbv2types.Tag{Key: k, Value: v} })
	protocol, port := elbv2types.ProtocolEnumHttp, new(int32(80))
	if s.flavor == elbv2types.LoadBalancerTypeEnumNetwork {
		protocol = elbv2types.ProtocolEnumTcp
	}
	err := ensure(&s.targets, func() (*string, error) {
		out, err := s.cloud.elbv2.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{
			Name: &s.name, Protocol: protocol, Port: port, VpcId: &s.cloud.vpc, TargetType: s.targetType, Tags: labels,
		})
		if err != nil {
			return nil, err
		}
		return out.TargetGroups[0].TargetGroupArn, nil
	})
	if err != nil {
		return err
	}
	err = ensure(&s.balancer, func() (*string, error) {
		out, err := s.cloud.elbv2.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{
			Name: &s.name, Type: s.flavor, Subnets: s.cloud.subnets, SecurityGroups: []string{s.group}, Tags: labels,
		})
		if err != nil {
			return nil, err
		}
		created := out.LoadBalancers[0]
		s.hostname = *created.DNSName
		s.record("CreateLoadBalancer", *created.LoadBalancerArn)
		return created.LoadBalancerArn, nil
	})
	if err != nil {
		return err
	}
	return ensure(&s.listener, func() (*string, error) {
		out, err := s.cloud.elbv2.CreateListener(ctx, &elbv2.CreateListenerInput{
			LoadBalancerArn: &s.balancer, Protocol: protocol, Port: port, Tags: labels,
			DefaultActions: []elbv2types.Action{{Type: elbv2types.ActionTypeEnumForward, TargetGroupArn: &s.targets}},
		})
		if err != nil {
			return nil, err
		}
		return out.Listeners[0].ListenerArn, nil
	})
}

// protect sets the load balancer's deletion protection, if its annotation has changed.
func (s *stack) protect(ctx context.Context, enabled bool) error {
	if enabled == s.protected {
		return nil
	}
	_, err := s.cloud.elbv2.ModifyLoadBalancerAttributes(ctx, &elbv2.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: &s.balancer,
		Attributes: []elbv2types.LoadBalancerAttribute{
			{Key: new(awsapi.DeletionProtection), Value: new(strconv.FormatBool(enabled))},
		},
	})
	if err == nil {
		s.protected = enabled
	}
	return err
}

// remove leaves the listener to go with its load balancer.
func (s *stack) remove(ctx context.Context) error {
	err := discard(&s.balancer, func() (err error) {
		if s.flavor == "" {
			_, err = s.cloud.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: &s.balancer})
		} else {
			_, err = s.cloud.elbv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &s.balancer})
		}
		if err == nil {
			s.record("DeleteLoadBalancer", s.balancer)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = discard(&s.targets, func() error {
		_, err := s.cloud.elbv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &s.targets})
		if err == nil {
			s.Targets.Forget(s.targets)
		}
		return err
	})
	if err != nil {
		return err
	}
	return discard(&s.group, func() error {
		_, err := s.cloud.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &s.group})
		return err
	})
}
