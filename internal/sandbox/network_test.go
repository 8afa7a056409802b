package sandbox_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func (a *emptyAccount) describeNAT(id *string) ec2types.NatGateway {
	in := &ec2.DescribeNatGatewaysInput{NatGatewayIds: []string{*id}}
	return must(a.ec2.DescribeNatGateways(a.ctx, in))(a.t).NatGateways[0]
}

func TestANATGatewayTakesTimeAndHoldsWhatItUses(t *testing.T) {
	a := newEmptyAccount(t)
	ctx, vpc := a.ctx, a.createVPC()
	gateway, subnet, address := a.attachGateway(vpc), a.createSubnet(vpc, "us-west-2a"), a.allocateAddress()
	slow := scenario.Behavior{NATGateway: duration(time.Hour)}
	a.setBehavior(slow)
	id := a.createNAT(subnet, address)
	require.EqualValues(t, "pending", a.describeNAT(id).State)
	a.setBehavior(scenario.Behavior{})
	require.EqualValues(t, "available", a.describeNAT(id).State)
	table := a.createTable(vpc, ec2.CreateRouteInput{NatGatewayId: id})
	held := must(a.ec2.DescribeNetworkInterfaces(ctx, nil))(t).NetworkInterfaces[0]
	require.EqualValues(t, "nat_gateway", held.InterfaceType)
	require.True(t, *held.RequesterManaged)

	a.setBehavior(slow)
	must(a.ec2.DeleteNatGateway(ctx, &ec2.DeleteNatGatewayInput{NatGatewayId: id}))(t)
	require.EqualValues(t, "deleting", a.describeNAT(id).State)
	release, deleteSubnet := &ec2.ReleaseAddressInput{AllocationId: address}, &ec2.DeleteSubnetInput{SubnetId: subnet}
	detach := &ec2.DetachInternetGatewayInput{VpcId: vpc, InternetGatewayId: gateway}
	requireAPIError(t, failure(a.ec2.ReleaseAddress(ctx, release)), "InvalidIPAddress.InUse", "")
	requireAPIError(t, failure(a.ec2.DeleteSubnet(ctx, deleteSubnet)), "DependencyViolation", *subnet)
	requireAPIError(t, failure(a.ec2.DetachInternetGateway(ctx, detach)), "DependencyViolation", "mapped public")
	requireAPIError(t, failure(a.ec2.DisassociateAddress(ctx, &ec2.DisassociateAddressInput{
		AssociationId: a.describeNAT(id).NatGatewayAddresses[0].AssociationId,
	})), "AuthFailure", "")
	requireAPIError(t, failure(a.ec2.DeleteNetworkInterface(ctx,
		&ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: held.NetworkInterfaceId})),
		"InvalidNetworkInterface.InUse", "")

	a.setBehavior(scenario.Behavior{})
	must(a.ec2.ReleaseAddress(ctx, release))(t)
	must(a.ec2.DeleteSubnet(ctx, deleteSubnet))(t)
	must(a.ec2.DetachInternetGateway(ctx, detach))(t)
	require.EqualValues(t, "deleted", a.describeNAT(id).State)
	tables := must(a.ec2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{RouteTableIds: []string{*table}}))(t)
	require.EqualValues(t, "blackhole", tables.RouteTables[0].Routes[1].State)
	requireAPIError(t, failure(a.ec2.CreateRoute(ctx, &ec2.CreateRouteInput{
		RouteTableId: table, DestinationCidrBlock: new("10.9.0.0/16"), NatGatewayId: id,
	})), "InvalidNatGatewayID.NotFound", *id)
}

func TestClientTokensAndFiltersOfNATGateways(t *testing.T) {
	a := newEmptyAccount(t)
	ctx, vpc := a.ctx, a.createVPC()
	a.attachGateway(vpc)
	in := &ec2.CreateNatGatewayInput{
		SubnetId: a.createSubnet(vpc, "us-west-2a"), AllocationId: a.allocateAddress(), ClientToken: new("once"),
		TagSpecifications: ec2Tag(ec2types.ResourceTypeNatgateway, "team", "shop"),
	}
	id := must(a.ec2.CreateNatGateway(ctx, in))(t).NatGateway.NatGatewayId
	second := a.createNAT(in.SubnetId, in.AllocationId)
	require.Equal(t, "Resource.AlreadyAssociated", *a.describeNAT(second).FailureCode)
	for name, value := range map[string]string{"tag:team": "shop", "tag-key": "team", "state": "available"} {
		found := must(a.ec2.DescribeNatGateways(ctx, &ec2.DescribeNatGatewaysInput{Filter: ec2Filter(name, value)}))(t)
		require.Len(t, found.NatGateways, 1, name)
	}

	must(a.ec2.DeleteNatGateway(ctx, &ec2.DeleteNatGatewayInput{NatGatewayId: id}))(t)
	replayed := must(a.ec2.CreateNatGateway(ctx, in))(t).NatGateway
	require.Equal(t, id, replayed.NatGatewayId)
	require.EqualValues(t, "deleted", replayed.State)
	in.AllocationId = a.allocateAddress()
	requireAPIError(t, failure(a.ec2.CreateNatGateway(ctx, in)), "IdempotentParameterMismatch", "")

	table := &ec2.CreateRouteTableInput{VpcId: vpc, ClientToken: new("once")}
	require.Equal(t, must(a.ec2.CreateRouteTable(ctx, table))(t).RouteTable.RouteTableId,
		must(a.ec2.CreateRouteTable(ctx, table))(t).RouteTable.RouteTableId)
}

func TestGatewaysAndTablesMustFitTheirVPC(t *testing.T) {
	a := newEmptyAccount(t)
	ctx, vpc, other := a.ctx, a.createVPC(), a.createVPC()
	subnet, foreign := a.createSubnet(vpc, "us-west-2a"), a.attachGateway(other)
	failed := a.describeNAT(a.createNAT(subnet, a.allocateAddress()))
	require.EqualValues(t, "failed", failed.State)
	require.Equal(t, "Gateway.NotAttached", *failed.FailureCode)

	a.createTable(vpc, ec2.CreateRouteInput{GatewayId: a.attachGateway(vpc)}, subnet)
	table := must(a.ec2.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: vpc}))(t).RouteTable.RouteTableId
	requireAPIError(t, failure(a.ec2.CreateRoute(ctx, &ec2.CreateRouteInput{
		RouteTableId: table, DestinationCidrBlock: new("0.0.0.0/0"), GatewayId: foreign,
	})), "InvalidParameterValue", "different networks")
	requireAPIError(t, failure(a.ec2.AssociateRouteTable(ctx,
		&ec2.AssociateRouteTableInput{RouteTableId: table, SubnetId: subnet})), "Resource.AlreadyAssociated", "")
	second := must(a.ec2.CreateInternetGateway(ctx, nil))(t).InternetGateway.InternetGatewayId
	requireAPIError(t, failure(a.ec2.AttachInternetGateway(ctx,
		&ec2.AttachInternetGatewayInput{VpcId: vpc, InternetGatewayId: second})),
		"InvalidParameterValue", "already has")
	requireAPIError(t, failure(a.ec2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
		VpcId: vpc, CidrBlock: new("10.0.99.0/24"), AvailabilityZone: new("eu-west-1a"),
	})), "InvalidParameterValue", "eu-west-1a")
}

func TestAVPCIsDeletedOnlyFromTheInsideOut(t *testing.T) {
	a := newEmptyAccount(t)
	ctx, vpc := a.ctx, a.createVPC()
	main := must(a.ec2.DescribeRouteTables(ctx, nil))(t).RouteTables[0].RouteTableId
	defaultGroup := must(a.ec2.DescribeSecurityGroups(ctx, nil))(t).SecurityGroups[0].GroupId
	gateway, first, second := a.attachGateway(vpc), a.createSubnet(vpc, "us-west-2a"), a.createSubnet(vpc, "us-west-2b")
	table := a.createTable(vpc, ec2.CreateRouteInput{GatewayId: gateway}, first)
	balancers := elbv2.NewFromConfig(a.config)
	balancer := must(balancers.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{
		Name: new("web"), Subnets: []string{*first, *second}, Scheme: "internet-facing",
	}))(t).LoadBalancers[0].LoadBalancerArn
	deleteTable := func(id *string) error {
		return failure(a.ec2.DeleteRouteTable(ctx, &ec2.DeleteRouteTableInput{RouteTableId: id}))
	}
	deleteGroup := func(id *string) error {
		return failure(a.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: id}))
	}
	deleteSubnet := func(id *string) error {
		return failure(a.ec2.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: id}))
	}
	deleteVPC := func() error { return failure(a.ec2.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: vpc})) }
	detach := &ec2.DetachInternetGatewayInput{VpcId: vpc, InternetGatewayId: gateway}
	for _, err := range []error{
		deleteSubnet(first), deleteTable(table), deleteTable(main), deleteVPC(),
		failure(a.ec2.DetachInternetGateway(ctx, detach)),
		failure(a.ec2.DeleteInternetGateway(ctx, &ec2.DeleteInternetGatewayInput{InternetGatewayId: gateway})),
	} {
		requireAPIError(t, err, "DependencyViolation", "")
	}
	requireAPIError(t, deleteGroup(defaultGroup), "CannotDelete", "")

	must(balancers.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: balancer}))(t)
	require.NoError(t, deleteSubnet(first))
	require.NoError(t, deleteSubnet(second))
	require.NoError(t, deleteTable(table), "its association went with the subnet")
	requireAPIError(t, deleteVPC(), "DependencyViolation", *vpc)
	must(a.ec2.DetachInternetGateway(ctx, detach))(t)
	group := must(a.ec2.CreateSecurityGroup(ctx,
		&ec2.CreateSecurityGroupInput{GroupName: new("web"), Description: new("web"), VpcId: vpc}))(t).GroupId
	requireAPIError(t, deleteVPC(), "DependencyViolation", *vpc)
	require.NoError(t, deleteGroup(group))
	require.NoError(t, deleteVPC())
	a.requireNoNetwork()
}

func TestANewResourceIsUnknownUntilItHasPropagated(t *testing.T) {
	a := newEmptyAccount(t)
	ctx := a.ctx
	a.setBehavior(scenario.Behavior{EC2Propagation: duration(time.Hour)})
	vpc := must(a.ec2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")}))(t).Vpc.VpcId
	a.allocateAddress()
	must(a.ec2.CreateInternetGateway(ctx, nil))(t)
	a.requireNoNetwork()
	require.Empty(t, must(a.ec2.DescribeAddresses(ctx, nil))(t).Addresses)
	require.Empty(t, must(a.ec2.DescribeInternetGateways(ctx, nil))(t).InternetGateways)
	byID := &ec2.DescribeVpcsInput{VpcIds: []string{*vpc}}
	requireAPIError(t, failure(a.ec2.DescribeVpcs(ctx, byID)), "InvalidVpcID.NotFound", *vpc)
	requireAPIError(t, failure(a.ec2.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: vpc})),
		"InvalidVpcID.NotFound", *vpc)

	a.setBehavior(scenario.Behavior{})
	require.Len(t, must(a.ec2.DescribeVpcs(ctx, byID))(t).Vpcs, 1)
	require.Len(t, must(a.ec2.DescribeAddresses(ctx, nil))(t).Addresses, 1)
}
