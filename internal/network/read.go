// Package network reads, builds and deletes the VPC that eksflow creates for a cluster. It knows its own resources by
// their tags alone.
package network

import (
	"cmp"
	"context"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// lister lists one kind of part.
type lister func(context.Context, *ec2.Client, []types.Filter) ([]plan.NetworkPart, error)

var listers = map[api.AWSResourceKind]lister{
	api.AWSVPC: listVPCs, api.AWSInternetGateway: listInternetGateways, api.AWSAddress: listAddresses,
	api.AWSSubnet: listSubnets, api.AWSRouteTable: listRouteTables, api.AWSNATGateway: listNATGateways,
}

// taggedKinds are found by their tags. The other kinds are found by their VPC, along with other people's.
var taggedKinds = []api.AWSResourceKind{api.AWSVPC, api.AWSInternetGateway, api.AWSAddress}

func tagFilter(clusterARN string) []types.Filter {
	return aws.Filter("tag:"+spec.ClusterTag, clusterARN)
}

// Read returns what eksflow created for a cluster, and what others have added to its VPCs.
func Read(ctx context.Context, session *aws.Session, cluster string) (n plan.Network, err error) {
	client, clusterARN := session.EC2(), session.ClusterARN(cluster)
	add := func(parts []plan.NetworkPart, areInVPC bool) {
		for _, part := range parts {
			if plan.IsCreatedFor(clusterARN, part.Tags) {
				n.Parts = append(n.Parts, part)
			} else if areInVPC {
				n.Foreign = append(n.Foreign, part)
			}
		}
	}
	for _, kind := range taggedKinds {
		parts, err := listers[kind](ctx, client, tagFilter(clusterARN))
		if err != nil {
			return n, err
		}
		add(parts, false)
	}
	for _, vpc := range n.Of(api.AWSVPC) {
		inVPC := aws.Filter("vpc-id", vpc.ID)
		for _, list := range []lister{listSubnets, listRouteTables} {
			parts, err := list(ctx, client, inVPC)
			if err != nil {
				return n, err
			}
			add(parts, true)
		}
		gateways, err := describeNATGateways(ctx, client, inVPC)
		if err != nil {
			return n, err
		}
		add(natParts(gateways), true)
		for _, gateway := range gateways {
			noteGateway(&n, gateway, plan.IsCreatedFor(clusterARN, aws.TagMap(gateway.Tags)))
		}
	}
	byID := func(a, b plan.NetworkPart) int { return cmp.Compare(a.ID, b.ID) }
	slices.SortFunc(n.Parts, byID)
	slices.SortFunc(n.Foreign, byID)
	return n, nil
}

// noteGateway records a NAT gateway's interfaces, and the addresses that one of eksflow's has or has just given up.
func noteGateway(n *plan.Network, gateway types.NatGateway, owned bool) {
	for _, held := range gateway.NatGatewayAddresses {
		networkInterface := awssdk.ToString(held.NetworkInterfaceId)
		n.GatewayInterfaces = append(n.GatewayInterfaces, networkInterface)
		switch address := n.ByID(awssdk.ToString(held.AllocationId)); {
		case address == nil, !owned:
		case exists(gateway):
			address.User, address.VPC = awssdk.ToString(gateway.NatGatewayId), awssdk.ToString(gateway.VpcId)
			address.ForeignUser = ""
		case address.ForeignUser == networkInterface,
			networkInterface == "" && gateway.State == types.NatGatewayStateDeleted:
			address.ForeignUser = ""
		}
	}
}

// ReadForApply is Read, with the zones on offer and the VPC's DNS settings.
func ReadForApply(ctx context.Context, session *aws.Session, cluster string) (plan.Network, error) {
	n, err := Read(ctx, session, cluster)
	if err != nil {
		return n, err
	}
	if vpc := n.ByID(n.IDs()[plan.VPCName]); vpc != nil {
		off, err := dnsAttributesOff(ctx, session.EC2(), vpc.ID)
		if err != nil {
			return n, err
		}
		vpc.DNSOff = len(off) > 0
	}
	n.Zones, err = acceptedZones(ctx, session.EC2())
	return n, err
}

// refusedZones are the IDs of the zones in which EKS's user guide says that a cluster's subnets cannot be.
var refusedZones = []string{"use1-az3", "usw1-az2", "cac1-az3"}

func acceptedZones(ctx context.Context, client *ec2.Client) (zones []string, err error) {
	out, err := client.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, err
	}
	for _, zone := range out.AvailabilityZones {
		if awssdk.ToString(zone.ZoneType) == "availability-zone" &&
			zone.State == types.AvailabilityZoneStateAvailable &&
			!slices.Contains(refusedZones, awssdk.ToString(zone.ZoneId)) {
			zones = append(zones, awssdk.ToString(zone.ZoneName))
		}
	}
	return plan.SortedUnique(zones), nil
}

// dnsAttributesOff returns a change for each DNS attribute that a VPC lacks, in the order in which EC2 takes them.
func dnsAttributesOff(
	ctx context.Context, client *ec2.Client, vpc string,
) (changes []*ec2.ModifyVpcAttributeInput, _ error) {
	on := &types.AttributeBooleanValue{Value: new(true)}
	for _, attribute := range []types.VpcAttributeName{
		types.VpcAttributeNameEnableDnsSupport, types.VpcAttributeNameEnableDnsHostnames,
	} {
		out, err := client.DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: &vpc, Attribute: attribute})
		if err != nil {
			return nil, err
		}
		value, change := out.EnableDnsSupport, &ec2.ModifyVpcAttributeInput{VpcId: &vpc, EnableDnsSupport: on}
		if attribute == types.VpcAttributeNameEnableDnsHostnames {
			value, change = out.EnableDnsHostnames, &ec2.ModifyVpcAttributeInput{VpcId: &vpc, EnableDnsHostnames: on}
		}
		if value == nil || !awssdk.ToBool(value.Value) {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// OwnSubnets returns the subnets that eksflow created for a cluster. Unlike Read, it needs only a permission that
// every worker has.
func OwnSubnets(ctx context.Context, session *aws.Session, cluster string) ([]plan.NetworkPart, error) {
	clusterARN := session.ClusterARN(cluster)
	subnets, err := listSubnets(ctx, session.EC2(), tagFilter(clusterARN))
	return slices.DeleteFunc(subnets, func(s plan.NetworkPart) bool {
		return !plan.IsCreatedFor(clusterARN, s.Tags)
	}), err
}

// Leaves reports whether a change of a cluster's subnets would take it out of a VPC that eksflow created for it.
func Leaves(ctx context.Context, session *aws.Session, cluster string, from, to []string) (bool, error) {
	own, err := OwnSubnets(ctx, session, cluster)
	i := slices.IndexFunc(own, func(s plan.NetworkPart) bool { return slices.Contains(from, s.ID) })
	if err != nil || i < 0 {
		return false, err
	}
	wanted, err := listSubnets(ctx, session.EC2(), aws.Filter("subnet-id", to...))
	return slices.ContainsFunc(wanted, func(s plan.NetworkPart) bool { return s.VPC != own[i].VPC }), err
}
