package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/assert"

	"github.com/eksflow/eksflow/internal/config/spec"
)

// accountLife creates a cluster with its network and roles in an account of its own, and tears it down.
var accountLife = life{
	name: "account",
	phases: []lifecyclePhase{
		{
			name:  "apply (create)",
			start: func(h *harness, flags ...string) *process { return h.apply(accountLifeFile, flags...) },
			orders: [][]string{
				{"^CreateVpc", "^CreateSubnet", "^CreateNatGateway", "^CreateCluster", "^CreateNodegroup"},
				{"^AttachInternetGateway", "^CreateNatGateway", "^AssociateRouteTable", "^CreateNodegroup"},
				{"^CreateCluster", "^CreateOpenIDConnectProvider"},
			},
			check: func(t *testing.T, _, after []string) {
				// Each count but the provider's includes the neighbour's one.
				want := map[string]int{
					"VPC": 2, "internet gateway": 2, "address": 2, "NAT gateway": 1, "role": 5, "OIDC provider": 1,
				}
				assert.Equal(t, want, countKinds(after, spec.SortedKeys(want)...))
			},
		},
		{
			name:    "teardown",
			prepare: (*harness).leakInterface,
			start:   (*harness).teardown,
			orders: [][]string{
				{
					"^DeleteNodegroup", "^DeleteCluster", "^DeleteNetworkInterface", "^DeleteSecurityGroup",
					"^DeleteRole ", "^DeleteNatGateway", "^ReleaseAddress", "^DeleteSubnet", "^DeleteVpc",
				},
				{"^DeleteCluster", "^DetachRolePolicy|^DeleteRolePolicy|^DeleteOpenIDConnectProvider"},
				{"^DeleteNatGateway", "^DetachInternetGateway", "^DeleteInternetGateway", "^DeleteVpc"},
			},
			check: func(t *testing.T, first, after []string) { assert.Equal(t, first, after) },
		},
	},
	newHarness: func(t *testing.T) *harness {
		h := newEmptyAccount(t, slowAccount())
		h.addNeighbour()
		return h
	},
	snapshot: (*harness).accountSnapshot,
	// The cluster's life has the other writes.
	skipsPoint: func(p writePoint) bool { return p.Kind != "ec2" && p.Kind != "iam" && p.Verb != "CreateAddon" },
	// Its runs are short, and most seeds would repeat each other.
	seedShare: 4,
}

const accountLifeFile = `version: 1.34
network: {zones: [us-west-2a, us-west-2b]}
iam:
  roles:
  - {name: storage, policyArns: ['arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy']}
  - name: web
    serviceAccounts: [shop/web]
    policy: {Version: '2012-10-17', Statement: [{Effect: Allow, Action: 's3:GetObject', Resource: '*'}]}
nodeGroups: [{name: web, scalingConfig: {minSize: 1, maxSize: 1}}]
addons:
- {name: eks-pod-identity-agent}
- {name: aws-ebs-csi-driver, podIdentityAssociations: [{serviceAccount: ebs-csi-controller-sa, roleArn: storage}]}
`

// addNeighbour creates what somebody else has in the account, and eksflow must leave alone.
func (h *harness) addNeighbour() {
	compute := ec2.NewFromConfig(h.awsConfig())
	must(compute.CreateVpc(h.ctx, &ec2.CreateVpcInput{CidrBlock: new("192.168.0.0/16")}))(h)
	must(compute.CreateInternetGateway(h.ctx, nil))(h)
	must(compute.AllocateAddress(h.ctx, nil))(h)
	must(iam.NewFromConfig(h.awsConfig()).CreateRole(h.ctx, &iam.CreateRoleInput{
		RoleName: new(h.name + "-theirs"), AssumeRolePolicyDocument: new(`{"Version":"2012-10-17","Statement":[]}`),
	}))(h)
	eventually(h.t, "EC2 to list them", func() bool {
		return len(must(compute.DescribeAddresses(h.ctx, nil))(h).Addresses) > 0
	})
}

// volatileInAccount matches the IDs and hashes that differ between any two accounts, beyond volatileValues.
var volatileInAccount = regexp.MustCompile(`-[0-9a-f]{8,17}\b|-sg-CLUSTER-\d+`)

// accountSnapshot describes the account's network, roles and add-on identities in sorted lines. Each begins with a kind
// and a colon.
func (h *harness) accountSnapshot() (lines []string) {
	h.t.Helper()
	note := func(kind string, tags any, values ...any) {
		sorted := map[string]string{}
		for _, tag := range spec.Reshape[[]struct{ Key, Value string }](tags) {
			sorted[tag.Key] = tag.Value
		}
		line := h.maskNames(fmt.Sprintf("%s: %s", kind, must(json.Marshal(append(values, sorted)))(h)))
		lines = append(lines, volatileInAccount.ReplaceAllString(volatileValues.ReplaceAllString(line, "*"), "*"))
	}
	h.snapshotNetwork(note)
	h.snapshotIAM(note)
	if h.clusterExists() {
		note("cluster", nil, h.cluster().Status, h.nodeGroups())
		list := &eks.ListPodIdentityAssociationsInput{ClusterName: &h.name}
		for _, p := range must(h.eks.ListPodIdentityAssociations(h.ctx, list))(h).Associations {
			in := &eks.DescribePodIdentityAssociationInput{ClusterName: &h.name, AssociationId: p.AssociationId}
			note("pod identity", nil, must(h.eks.DescribePodIdentityAssociation(h.ctx, in))(h).Association)
		}
	}
	slices.Sort(lines)
	return lines
}

func (h *harness) snapshotNetwork(note func(kind string, tags any, values ...any)) {
	ctx, compute := h.ctx, ec2.NewFromConfig(h.awsConfig())
	for _, vpc := range must(compute.DescribeVpcs(ctx, nil))(h).Vpcs {
		in := &ec2.DescribeVpcAttributeInput{VpcId: vpc.VpcId, Attribute: "enableDnsHostnames"}
		note("VPC", vpc.Tags, vpc.CidrBlock, must(compute.DescribeVpcAttribute(ctx, in))(h).EnableDnsHostnames)
	}
	for _, subnet := range must(compute.DescribeSubnets(ctx, nil))(h).Subnets {
		note("subnet", subnet.Tags, subnet.AvailabilityZone, subnet.CidrBlock, subnet.MapPublicIpOnLaunch)
	}
	for _, gateway := range must(compute.DescribeInternetGateways(ctx, nil))(h).InternetGateways {
		note("internet gateway", gateway.Tags, gateway.Attachments)
	}
	for _, address := range must(compute.DescribeAddresses(ctx, nil))(h).Addresses {
		note("address", address.Tags, address.AssociationId != nil)
	}
	for _, gateway := range must(compute.DescribeNatGateways(ctx, nil))(h).NatGateways {
		if gateway.State != "deleted" {
			note("NAT gateway", gateway.Tags, gateway.State)
		}
	}
	for _, table := range must(compute.DescribeRouteTables(ctx, nil))(h).RouteTables {
		note("route table", table.Tags, table.Routes, len(table.Associations))
	}
	for _, group := range must(compute.DescribeSecurityGroups(ctx, nil))(h).SecurityGroups {
		note("security group", group.Tags, group.GroupName)
	}
	for _, eni := range must(compute.DescribeNetworkInterfaces(ctx, nil))(h).NetworkInterfaces {
		note("interface", eni.TagSet, eni.Description)
	}
}

func (h *harness) snapshotIAM(note func(kind string, tags any, values ...any)) {
	ctx, roles := h.ctx, iam.NewFromConfig(h.awsConfig())
	for _, listed := range must(roles.ListRoles(ctx, nil))(h).Roles {
		name := listed.RoleName
		role := must(roles.GetRole(ctx, &iam.GetRoleInput{RoleName: name}))(h).Role
		attached := must(roles.ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: name}))(h)
		inline := must(roles.ListRolePolicies(ctx, &iam.ListRolePoliciesInput{RoleName: name}))(h)
		note("role", role.Tags, role.Arn, must(url.PathUnescape(*role.AssumeRolePolicyDocument))(h),
			attached.AttachedPolicies, inline.PolicyNames)
	}
	for _, provider := range must(roles.ListOpenIDConnectProviders(ctx, nil))(h).OpenIDConnectProviderList {
		in := &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: provider.Arn}
		out := must(roles.GetOpenIDConnectProvider(ctx, in))(h)
		note("OIDC provider", out.Tags, out.Url, out.ClientIDList)
	}
}
