package network

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// finish gives an existing part what it lacks, and what its create call could not set.
func (b *Builder) finish(ctx context.Context, part plan.NetworkPart) (err error) {
	if len(plan.DiffTags(b.Want.Tags, part.Tags)) > 0 {
		in := &ec2.CreateTagsInput{Resources: []string{part.ID}, Tags: aws.EC2Tags(b.Want.Tags)}
		if _, err := b.client.CreateTags(ctx, in); err != nil {
			return err
		}
	}
	switch {
	case part.Kind == api.AWSVPC:
		return b.turnOnDNS(ctx, part.ID)
	case part.Kind == api.AWSRouteTable:
		if err := b.setDefaultRoute(ctx, part); err != nil {
			return err
		}
		return b.associate(ctx, part)
	case part.Kind == api.AWSInternetGateway && part.VPC == "":
		_, err = b.client.AttachInternetGateway(ctx,
			&ec2.AttachInternetGatewayInput{InternetGatewayId: &part.ID, VpcId: new(b.IDs[plan.VPCName])})
	case b.Want.PublicIPs && !part.PublicIPs:
		_, err = b.client.ModifySubnetAttribute(ctx, &ec2.ModifySubnetAttributeInput{
			SubnetId: &part.ID, MapPublicIpOnLaunch: &types.AttributeBooleanValue{Value: new(true)},
		})
	}
	return err
}

func (b *Builder) turnOnDNS(ctx context.Context, vpc string) error {
	changes, err := dnsAttributesOff(ctx, b.client, vpc)
	for _, change := range changes {
		if _, err := b.client.ModifyVpcAttribute(ctx, change); err != nil {
			return err
		}
	}
	return err
}

func (b *Builder) setDefaultRoute(ctx context.Context, table plan.NetworkPart) (err error) {
	target, current := b.IDs[b.Want.Gateway], table.Routes[plan.DefaultRoute]
	if target == "" || target == current {
		return nil
	}
	internet, nat := &target, (*string)(nil)
	if b.Want.Gateway != plan.InternetGatewayName {
		internet, nat = nil, &target
		if err := b.awaitNATGateway(ctx, target); err != nil {
			return err
		}
	}
	if current == "" {
		_, err = b.client.CreateRoute(ctx, &ec2.CreateRouteInput{
			RouteTableId: &table.ID, DestinationCidrBlock: new(plan.DefaultRoute),
			GatewayId: internet, NatGatewayId: nat,
		})
		return err
	}
	_, err = b.client.ReplaceRoute(ctx, &ec2.ReplaceRouteInput{
		RouteTableId: &table.ID, DestinationCidrBlock: new(plan.DefaultRoute), GatewayId: internet, NatGatewayId: nat,
	})
	return err
}

// awaitNATGateway waits for a gateway that an interrupted run has left pending, so that no traffic is sent to it early.
func (b *Builder) awaitNATGateway(ctx context.Context, id string) error {
	gateways, err := listNATGateways(ctx, b.client, b.inVPC())
	switch i := slices.IndexFunc(gateways, func(g plan.NetworkPart) bool { return g.ID == id }); {
	case err != nil:
		return err
	case i < 0:
		return b.awaitListing(ctx, plan.PartRef{Kind: api.AWSNATGateway, ID: id})
	case gateways[i].Pending:
		return problem.Await("%s to be available", gateways[i].PartRef)
	}
	return nil
}

func (b *Builder) associate(ctx context.Context, table plan.NetworkPart) error {
	tables, err := listRouteTables(ctx, b.client, b.inVPC())
	if err != nil {
		return err
	}
	for _, subnet := range b.IDs.Resolve(b.Want.Subnets) {
		if (plan.Network{Parts: tables}).HasRouteTable(subnet) {
			continue
		}
		in := &ec2.AssociateRouteTableInput{RouteTableId: &table.ID, SubnetId: &subnet}
		if _, err := b.client.AssociateRouteTable(ctx, in); err != nil {
			return err
		}
	}
	return nil
}
