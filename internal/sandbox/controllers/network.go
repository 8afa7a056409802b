package controllers

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
)

// Network is where the controllers put what they create.
type Network struct {
	VPC string
	// Subnets and SecurityGroups are the cluster's.
	Subnets, SecurityGroups []string

	isDefault bool
}

// loadNetwork looks up and stores the default VPC and two of its subnets, unless the clients have a network.
func (c *awsClients) loadNetwork(ctx context.Context) error {
	if c.network.VPC != "" {
		return nil
	}
	out, err := c.ec2.DescribeSubnets(ctx,
		&ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{{Name: new("default-for-az"), Values: []string{"true"}}}})
	if err != nil {
		return err
	}
	if len(out.Subnets) < 2 {
		return fmt.Errorf("the default VPC has %d subnets, want two", len(out.Subnets))
	}
	c.network = Network{
		VPC: *out.Subnets[0].VpcId, Subnets: []string{*out.Subnets[0].SubnetId, *out.Subnets[1].SubnetId},
		isDefault: true,
	}
	return nil
}

// balancerSubnets returns the subnets for a load balancer. In a cluster's own VPC that is one in each zone, among
// those that have the role tag of its scheme.
func (c *awsClients) balancerSubnets(ctx context.Context, scheme elbv2types.LoadBalancerSchemeEnum) ([]string, error) {
	if err := c.loadNetwork(ctx); err != nil || c.network.isDefault {
		return c.network.Subnets, err
	}
	role := "kubernetes.io/role/elb"
	if scheme == elbv2types.LoadBalancerSchemeEnumInternal {
		role = "kubernetes.io/role/internal-elb"
	}
	out, err := c.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{
		{Name: new("vpc-id"), Values: []string{c.network.VPC}}, {Name: new("tag-key"), Values: []string{role}},
	}})
	if err != nil {
		return nil, err
	}
	byZone := map[string]string{}
	for _, subnet := range out.Subnets {
		byZone[*subnet.AvailabilityZone] = *subnet.SubnetId
	}
	if len(byZone) == 0 {
		return nil, fmt.Errorf("no subnet of %s has the tag %s", c.network.VPC, role)
	}
	return slices.Sorted(maps.Values(byZone)), nil
}

// schemeOf returns the scheme of an object's load balancer. The default is internal, except for a classic one.
func (k loadBalancedKind) schemeOf(o *object) elbv2types.LoadBalancerSchemeEnum {
	const public, service = "internet-facing", "service.beta.kubernetes.io/aws-load-balancer-"
	annotations := o.GetAnnotations()
	if annotations[service+"scheme"] == public || annotations["alb.ingress.kubernetes.io/scheme"] == public ||
		k.balancerType == "" && annotations[service+"internal"] != "true" {
		return elbv2types.LoadBalancerSchemeEnumInternetFacing
	}
	return elbv2types.LoadBalancerSchemeEnumInternal
}
