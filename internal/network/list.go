package network

import (
	"cmp"
	"context"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func newPart(kind api.AWSResourceKind, id, vpc *string, tags []types.Tag) plan.NetworkPart {
	byKey := aws.TagMap(tags)
	return plan.NetworkPart{
		PartRef: plan.PartRef{Kind: kind, ID: awssdk.ToString(id)}, Name: byKey[plan.NameTag],
		VPC: awssdk.ToString(vpc), Tags: byKey,
	}
}

func listVPCs(ctx context.Context, client *ec2.Client, filters []types.Filter) ([]plan.NetworkPart, error) {
	pages := ec2.NewDescribeVpcsPaginator(client, &ec2.DescribeVpcsInput{Filters: filters})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeVpcsOutput) (parts []plan.NetworkPart) {
		for _, vpc := range page.Vpcs {
			part := newPart(api.AWSVPC, vpc.VpcId, vpc.VpcId, vpc.Tags)
			part.CIDR = awssdk.ToString(vpc.CidrBlock)
			part.Pending = vpc.State == types.VpcStatePending
			parts = append(parts, part)
		}
		return parts
	})
}

func listInternetGateways(ctx context.Context, client *ec2.Client, filters []types.Filter) ([]plan.NetworkPart, error) {
	pages := ec2.NewDescribeInternetGatewaysPaginator(client, &ec2.DescribeInternetGatewaysInput{Filters: filters})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeInternetGatewaysOutput) (parts []plan.NetworkPart) {
		for _, gateway := range page.InternetGateways {
			part := newPart(api.AWSInternetGateway, gateway.InternetGatewayId, nil, gateway.Tags)
			for _, attachment := range gateway.Attachments {
				if attachment.State != types.AttachmentStatusDetached {
					part.VPC = awssdk.ToString(attachment.VpcId)
				}
			}
			parts = append(parts, part)
		}
		return parts
	})
}

// listAddresses takes any user of an address for a foreign one, until Read has seen the NAT gateways.
func listAddresses(
	ctx context.Context, client *ec2.Client, filters []types.Filter,
) (parts []plan.NetworkPart, _ error) {
	out, err := client.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: filters})
	if err != nil {
		return nil, err
	}
	for _, address := range out.Addresses {
		part := newPart(api.AWSAddress, address.AllocationId, nil, address.Tags)
		part.ForeignUser = cmp.Or(awssdk.ToString(address.InstanceId), awssdk.ToString(address.NetworkInterfaceId))
		parts = append(parts, part)
	}
	return parts, nil
}

func listSubnets(ctx context.Context, client *ec2.Client, filters []types.Filter) ([]plan.NetworkPart, error) {
	pages := ec2.NewDescribeSubnetsPaginator(client, &ec2.DescribeSubnetsInput{Filters: filters})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeSubnetsOutput) (parts []plan.NetworkPart) {
		for _, subnet := range page.Subnets {
			part := newPart(api.AWSSubnet, subnet.SubnetId, subnet.VpcId, subnet.Tags)
			part.CIDR, part.Zone = awssdk.ToString(subnet.CidrBlock), awssdk.ToString(subnet.AvailabilityZone)
			part.PublicIPs = awssdk.ToBool(subnet.MapPublicIpOnLaunch)
			part.Pending = subnet.State == types.SubnetStatePending
			parts = append(parts, part)
		}
		return parts
	})
}

// listRouteTables leaves out a VPC's main table, which comes and goes with the VPC.
func listRouteTables(ctx context.Context, client *ec2.Client, filters []types.Filter) ([]plan.NetworkPart, error) {
	pages := ec2.NewDescribeRouteTablesPaginator(client, &ec2.DescribeRouteTablesInput{Filters: filters})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeRouteTablesOutput) (parts []plan.NetworkPart) {
		for _, table := range page.RouteTables {
			part := newPart(api.AWSRouteTable, table.RouteTableId, table.VpcId, table.Tags)
			part.Routes, part.Associations = map[string]string{}, map[string]string{}
			for _, route := range table.Routes {
				part.Routes[firstSet(route.DestinationCidrBlock, route.DestinationIpv6CidrBlock,
					route.DestinationPrefixListId)] = firstSet(route.NatGatewayId, route.GatewayId,
					route.TransitGatewayId, route.NetworkInterfaceId, route.VpcPeeringConnectionId,
					route.CoreNetworkArn, new("another target"))
			}
			isMain := false
			for _, association := range table.Associations {
				isMain = isMain || awssdk.ToBool(association.Main)
				if subnet := awssdk.ToString(association.SubnetId); subnet != "" {
					part.Associations[subnet] = awssdk.ToString(association.RouteTableAssociationId)
				}
			}
			if !isMain || part.Name != "" {
				parts = append(parts, part)
			}
		}
		return parts
	})
}

func firstSet(values ...*string) string { return cmp.Or(awssdk.ToStringSlice(values)...) }

func describeNATGateways(ctx context.Context, client *ec2.Client, filters []types.Filter) ([]types.NatGateway, error) {
	pages := ec2.NewDescribeNatGatewaysPaginator(client, &ec2.DescribeNatGatewaysInput{Filter: filters})
	return aws.AllPages(ctx, pages, func(page *ec2.DescribeNatGatewaysOutput) []types.NatGateway {
		return page.NatGateways
	})
}

func listNATGateways(ctx context.Context, client *ec2.Client, filters []types.Filter) ([]plan.NetworkPart, error) {
	gateways, err := describeNATGateways(ctx, client, filters)
	return natParts(gateways), err
}

// exists is false for a NAT gateway that was deleted or has failed, which EC2 lists for another hour.
func exists(gateway types.NatGateway) bool {
	return gateway.State != types.NatGatewayStateDeleted && gateway.State != types.NatGatewayStateFailed
}

func natParts(gateways []types.NatGateway) (parts []plan.NetworkPart) {
	for _, gateway := range gateways {
		if exists(gateway) {
			part := newPart(api.AWSNATGateway, gateway.NatGatewayId, gateway.VpcId, gateway.Tags)
			part.Pending = gateway.State == types.NatGatewayStatePending
			part.Deleting = gateway.State == types.NatGatewayStateDeleting
			parts = append(parts, part)
		}
	}
	return parts
}
