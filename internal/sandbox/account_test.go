package sandbox_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const managedPolicy = "arn:aws:iam::aws:policy/"

var accountCounter atomic.Int32

// emptyAccount is one test's account, in which nothing takes time until the test says so.
type emptyAccount struct {
	t      *testing.T
	ctx    context.Context
	id     string
	config aws.Config
	ec2    *ec2.Client
	eks    *eks.Client
	iam    *iam.Client
	// subnets counts those that were created, so that each gets its own block.
	subnets int
}

// newEmptyAccount marks the test as parallel.
func newEmptyAccount(t *testing.T) *emptyAccount {
	t.Parallel()
	a := &emptyAccount{t: t, ctx: t.Context(), id: fmt.Sprintf("7%011d", accountCounter.Add(1))}
	a.setBehavior(scenario.Behavior{})
	a.config = a.addUser("admin")
	a.ec2, a.eks, a.iam = ec2.NewFromConfig(a.config), eks.NewFromConfig(a.config), iam.NewFromConfig(a.config)
	return a
}

func (a *emptyAccount) addUser(name string) aws.Config {
	user := must(testSandbox.AddUserIn(a.ctx, a.id, name))(a.t)
	return configFor(user.AccessKeyID, user.SecretAccessKey, "")
}

func (a *emptyAccount) setBehavior(b scenario.Behavior) {
	b = scenario.Behavior{NATGateway: duration(0), RolePropagation: duration(0)}.Merge(b)
	require.NoError(a.t, testSandbox.AddEmptyAccount(a.ctx, scenario.Account{ID: a.id, Behavior: b}))
}

func (a *emptyAccount) createVPC() *string {
	id := must(a.ec2.CreateVpc(a.ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")}))(a.t).Vpc.VpcId
	must(a.ec2.ModifyVpcAttribute(a.ctx, &ec2.ModifyVpcAttributeInput{
		VpcId: id, EnableDnsHostnames: &ec2types.AttributeBooleanValue{Value: new(true)},
	}))(a.t)
	return id
}

func (a *emptyAccount) createSubnet(vpc *string, zone string) *string {
	a.subnets++
	return must(a.ec2.CreateSubnet(a.ctx, &ec2.CreateSubnetInput{
		VpcId: vpc, AvailabilityZone: &zone, CidrBlock: new(fmt.Sprintf("10.0.%d.0/24", a.subnets)),
	}))(a.t).Subnet.SubnetId
}

func (a *emptyAccount) attachGateway(vpc *string) *string {
	id := must(a.ec2.CreateInternetGateway(a.ctx, nil))(a.t).InternetGateway.InternetGatewayId
	must(a.ec2.AttachInternetGateway(a.ctx, &ec2.AttachInternetGatewayInput{VpcId: vpc, InternetGatewayId: id}))(a.t)
	return id
}

func (a *emptyAccount) allocateAddress() *string {
	return must(a.ec2.AllocateAddress(a.ctx, nil))(a.t).AllocationId
}

func (a *emptyAccount) createNAT(subnet, address *string) *string {
	in := &ec2.CreateNatGatewayInput{SubnetId: subnet, AllocationId: address}
	return must(a.ec2.CreateNatGateway(a.ctx, in))(a.t).NatGateway.NatGatewayId
}

// createTable returns a route table that has a default route, and that the subnets use.
func (a *emptyAccount) createTable(vpc *string, route ec2.CreateRouteInput, subnets ...*string) *string {
	id := must(a.ec2.CreateRouteTable(a.ctx, &ec2.CreateRouteTableInput{VpcId: vpc}))(a.t).RouteTable.RouteTableId
	route.RouteTableId, route.DestinationCidrBlock = id, new("0.0.0.0/0")
	must(a.ec2.CreateRoute(a.ctx, &route))(a.t)
	for _, subnet := range subnets {
		must(a.ec2.AssociateRouteTable(a.ctx, &ec2.AssociateRouteTableInput{RouteTableId: id, SubnetId: subnet}))(a.t)
	}
	return id
}

// createRole returns the ARN of a new role that a service may assume, with those AWS-managed policies.
func (a *emptyAccount) createRole(name, service string, policies ...string) *string {
	trust := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["sts:AssumeRole","sts:TagSession"],` +
		`"Principal":{"Service":"` + service + `.amazonaws.com"}}]}`
	out := must(a.iam.CreateRole(a.ctx, &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust}))(a.t)
	for _, policy := range policies {
		in := &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: new(managedPolicy + policy)}
		must(a.iam.AttachRolePolicy(a.ctx, in))(a.t)
	}
	return out.Role.Arn
}

// failure returns the error of a call.
func failure[T any](_ T, err error) error { return err }

func ec2Filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: values}}
}

func ec2Tag(kind ec2types.ResourceType, key, value string) []ec2types.TagSpecification {
	return []ec2types.TagSpecification{{ResourceType: kind, Tags: []ec2types.Tag{{Key: &key, Value: &value}}}}
}

func (a *emptyAccount) requireNoNetwork() {
	t, ctx := a.t, a.ctx
	t.Helper()
	require.Empty(t, must(a.ec2.DescribeVpcs(ctx, nil))(t).Vpcs)
	require.Empty(t, must(a.ec2.DescribeSubnets(ctx, nil))(t).Subnets)
	require.Empty(t, must(a.ec2.DescribeRouteTables(ctx, nil))(t).RouteTables)
	require.Empty(t, must(a.ec2.DescribeSecurityGroups(ctx, nil))(t).SecurityGroups)
	require.Empty(t, must(a.ec2.DescribeNetworkAcls(ctx, nil))(t).NetworkAcls)
	require.Empty(t, must(a.ec2.DescribeNetworkInterfaces(ctx, nil))(t).NetworkInterfaces)
}

func TestAnEmptyAccountHasOnlyZones(t *testing.T) {
	a := newEmptyAccount(t)
	a.requireNoNetwork()
	require.Empty(t, must(a.iam.ListRoles(a.ctx, nil))(t).Roles)
	requireAPIError(t, failure(a.iam.GetRole(a.ctx, &iam.GetRoleInput{RoleName: new("eks-node")})), "NoSuchEntity", "")
	requireAPIError(t, failure(a.ec2.DescribeSubnets(a.ctx, &ec2.DescribeSubnetsInput{SubnetIds: subnets})),
		"InvalidSubnetID.NotFound", "")
	group := &ec2.CreateSecurityGroupInput{GroupName: new("web"), Description: new("web")}
	requireAPIError(t, failure(a.ec2.CreateSecurityGroup(a.ctx, group)), "VPCIdNotSpecified", "")
	starting := scenario.Cluster{Name: "starting", Version: "1.34", Creator: "arn:aws:iam::" + a.id + ":user/admin"}
	require.ErrorContains(t, testSandbox.AddCluster(a.ctx, starting), "is empty")

	zone := must(a.ec2.DescribeAvailabilityZones(a.ctx, nil))(t).AvailabilityZones[0]
	require.Equal(t, []string{"us-west-2a", "usw2-az2"}, []string{*zone.ZoneName, *zone.ZoneId})
	a.createSubnet(a.createVPC(), "us-west-2a")
	subnet := must(a.ec2.DescribeSubnets(a.ctx, nil))(t).Subnets[0]
	require.Equal(t, zone.ZoneId, subnet.AvailabilityZoneId)
	require.False(t, *subnet.DefaultForAz || *subnet.MapPublicIpOnLaunch)
	versions := must(a.eks.DescribeClusterVersions(a.ctx, &eks.DescribeClusterVersionsInput{DefaultOnly: new(true)}))(t)
	require.Len(t, versions.ClusterVersions, 1)
}

func TestAnEmptyAccountHasTheDefaultQuotas(t *testing.T) {
	a := newEmptyAccount(t)
	for range 5 {
		a.createVPC()
		a.allocateAddress()
	}
	requireAPIError(t, failure(a.ec2.CreateVpc(a.ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})),
		"VpcLimitExceeded", "")
	requireAPIError(t, failure(a.ec2.AllocateAddress(a.ctx, nil)), "AddressLimitExceeded", "")
}
