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
	aws          *awsClients
	name         string
	balancerType elbv2types.LoadBalancerTypeEnum
	tags         tags
	targetType   elbv2types.TargetTypeEnum
	scheme       elbv2types.LoadBalancerSchemeEnum
	subnets      []string

	// Each is empty while the resource does not exist. A classic load balancer is identified by name, not ARN.
	securityGroup, balancer, targetGroup, listener string
	hostname                                       string
	statusWritten, protected, bound                bool
	// instances are those last registered with a classic load balancer.
	instances []string
}

func (s *stack) create(ctx context.Context) error {
	if s.subnets == nil {
		var err error
		if s.subnets, err = s.aws.balancerSubnets(ctx, s.scheme); err != nil {
			return err
		}
	}
	name := s.name
	labels := s.tags
	build := s.createV2
	if s.balancerType == "" {
		name = "k8s-elb-" + s.name
		labels = tags{s.ownedTag(): "owned"}
		build = s.createClassic
	}
	err := ensureCreated(&s.securityGroup, func() (*string, error) {
		out, err := s.aws.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			GroupName: &name, Description: new("Security group for load balancer " + s.name),
			VpcId:             &s.aws.network.VPC,
			TagSpecifications: labels.specificationFor(ec2types.ResourceTypeSecurityGroup),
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
	err := ensureCreated(&s.balancer, func() (*string, error) {
		out, err := s.aws.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
			LoadBalancerName: &s.name, Subnets: s.subnets, SecurityGroups: []string{s.securityGroup},
			Scheme: new(string(s.scheme)),
			Listeners: []elbtypes.Listener{
				{Protocol: new("TCP"), LoadBalancerPort: 80, InstancePort: new(int32(30080))},
			},
			Tags: convertTags(s.tags, func(k, v *string) elbtypes.Tag { return elbtypes.Tag{Key: k, Value: v} }),
		})
		if err != nil {
			return nil, err
		}
		s.hostname = *out.DNSName
		s.recordEvent("CreateLoadBalancer", s.name)
		return &s.name, nil
	})
	if err != nil {
		return err
	}
	return s.registerNodes(ctx)
}

func (s *stack) createV2(ctx context.Context) error {
	labels := convertTags(s.tags, func(k, v *string) elbv2types.Tag { return elbv2types.Tag{Key: k, Value: v} })
	protocol := elbv2types.ProtocolEnumHttp
	port := new(int32(80))
	if s.balancerType == elbv2types.LoadBalancerTypeEnumNetwork {
		protocol = elbv2types.ProtocolEnumTcp
	}
	err := ensureCreated(&s.targetGroup, func() (*string, error) {
		out, err := s.aws.elbv2.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{
			Name: &s.name, Protocol: protocol, Port: port, VpcId: &s.aws.network.VPC, TargetType: s.targetType,
			Tags: labels,
		})
		if err != nil {
			return nil, err
		}
		return out.TargetGroups[0].TargetGroupArn, nil
	})
	if err != nil {
		return err
	}
	err = ensureCreated(&s.balancer, func() (*string, error) {
		out, err := s.aws.elbv2.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{
			Name: &s.name, Type: s.balancerType, Scheme: s.scheme, Subnets: s.subnets,
			SecurityGroups: []string{s.securityGroup}, Tags: labels,
		})
		if err != nil {
			return nil, err
		}
		created := out.LoadBalancers[0]
		s.hostname = *created.DNSName
		s.recordEvent("CreateLoadBalancer", *created.LoadBalancerArn)
		return created.LoadBalancerArn, nil
	})
	if err != nil {
		return err
	}
	return ensureCreated(&s.listener, func() (*string, error) {
		out, err := s.aws.elbv2.CreateListener(ctx, &elbv2.CreateListenerInput{
			LoadBalancerArn: &s.balancer, Protocol: protocol, Port: port, Tags: labels,
			DefaultActions: []elbv2types.Action{
				{Type: elbv2types.ActionTypeEnumForward, TargetGroupArn: &s.targetGroup},
			},
		})
		if err != nil {
			return nil, err
		}
		return out.Listeners[0].ListenerArn, nil
	})
}

// setDeletionProtection updates the load balancer's deletion protection if its annotation has changed.
func (s *stack) setDeletionProtection(ctx context.Context, enabled bool) error {
	if enabled == s.protected {
		return nil
	}
	_, err := s.aws.elbv2.ModifyLoadBalancerAttributes(ctx, &elbv2.ModifyLoadBalancerAttributesInput{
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

// remove deletes the load balancer, target group and security group. The listener is deleted with its load balancer.
func (s *stack) remove(ctx context.Context) error {
	err := ensureDeleted(&s.balancer, func() (err error) {
		if s.balancerType == "" {
			_, err = s.aws.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: &s.balancer})
		} else {
			_, err = s.aws.elbv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: &s.balancer})
		}
		if err == nil {
			s.recordEvent("DeleteLoadBalancer", s.balancer)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = ensureDeleted(&s.targetGroup, func() error {
		_, err := s.aws.elbv2.DeleteTargetGroup(ctx, &elbv2.DeleteTargetGroupInput{TargetGroupArn: &s.targetGroup})
		if err == nil {
			s.Targets.RemoveGroup(s.targetGroup)
		}
		return err
	})
	if err != nil {
		return err
	}
	return ensureDeleted(&s.securityGroup, func() error {
		_, err := s.aws.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &s.securityGroup})
		return err
	})
}
