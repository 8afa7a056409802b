package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const trustsEC2 = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole",` +
	`"Principal":{"Service":"ec2.amazonaws.com"}}]}`

// applyUntilCluster applies a file up to the creation of its cluster, which EKS refuses. That saves starting one.
func (h *harness) applyUntilCluster(body string, args ...string) {
	h.t.Helper()
	refusal := h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateCluster", Status: 400, Code: "InvalidParameterException",
		Message: "not today",
	})
	h.apply(body, args...).wantExit(1).wantOutput("not today")
	refusal.remove()
}

// countNetwork counts the account's VPCs, addresses and available NAT gateways.
func (h *harness) countNetwork() [3]int {
	client := ec2.NewFromConfig(h.awsConfig())
	available := []ec2types.Filter{{Name: new("state"), Values: []string{"available"}}}
	return [3]int{
		len(must(client.DescribeVpcs(h.ctx, nil))(h).Vpcs),
		len(must(client.DescribeAddresses(h.ctx, nil))(h).Addresses),
		len(must(client.DescribeNatGateways(h.ctx, &ec2.DescribeNatGatewaysInput{Filter: available}))(h).NatGateways),
	}
}

func (h *harness) roleNames() (names []string) {
	for _, role := range must(iam.NewFromConfig(h.awsConfig()).ListRoles(h.ctx, nil))(h).Roles {
		names = append(names, *role.RoleName)
	}
	return names
}

func TestTeardownLeavesATenantsVPCAndRoleWhole(t *testing.T) {
	h := setupEmptyAccount(t)
	compute, identity := ec2.NewFromConfig(h.awsConfig()), iam.NewFromConfig(h.awsConfig())
	const file = "network: {zones: [us-west-2a, us-west-2b]}\niam: {roles: [{name: node, roleName: nodes}]}\n"
	must(identity.CreateRole(h.ctx,
		&iam.CreateRoleInput{RoleName: new("Nodes"), AssumeRolePolicyDocument: new(trustsEC2)}))(h)
	h.requireNoWrites(func() { h.apply(file).wantExit(3).wantOutput("name-taken", "role/Nodes exists") })
	must(identity.DeleteRole(h.ctx, &iam.DeleteRoleInput{RoleName: new("Nodes")}))(h)
	h.applyUntilCluster(file)
	h.requireNoWrites(func() {
		h.apply("network: {cidr: 10.0.0.0/16}\niam: {}").wantExit(3).wantOutput("network.cidr", "would replace VPC")
	})

	subnet := must(compute.DescribeSubnets(h.ctx, nil))(h).Subnets[0]
	moveIn := func() *string {
		in := &ec2.CreateNetworkInterfaceInput{SubnetId: subnet.SubnetId, Description: new("orders database")}
		return must(compute.CreateNetworkInterface(h.ctx, in))(h).NetworkInterface.NetworkInterfaceId
	}
	profile := func(name string, tags ...iamtypes.Tag) {
		must(identity.CreateInstanceProfile(h.ctx,
			&iam.CreateInstanceProfileInput{InstanceProfileName: &name, Tags: tags}))(h)
		must(identity.AddRoleToInstanceProfile(h.ctx,
			&iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: new("nodes")}))(h)
	}
	profile("bastion")
	profile(h.name+"_1", iamtypes.Tag{Key: new("eks:eks-cluster-name"), Value: &h.name},
		iamtypes.Tag{Key: new("karpenter.k8s.aws/ec2nodeclass"), Value: new("default")})

	// The tenant arrives after the plan, while the cluster's role is deleted.
	held := h.addFault(scenario.Fault{Kind: scenario.Hold, Operation: "DeleteRole"})
	late := h.teardown()
	held.waitForHits(1)
	tenant := moveIn()
	held.remove()
	late.wantExit(6).wantOutput(*tenant+" (orders database)", "instance profile bastion")
	h.requireNoWrites(func() {
		h.teardown("--dry-run").wantExit(0).wantOutput("Would stay", *tenant)
		h.teardown().wantExit(0).wantOutput("Left on purpose", *tenant)
	})
	require.Equal(t, [3]int{1, 1, 1}, h.countNetwork())
	require.Equal(t, []string{"nodes"}, h.roleNames())

	must(compute.DeleteNetworkInterface(h.ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: tenant}))(h)
	must(identity.RemoveRoleFromInstanceProfile(h.ctx,
		&iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: new("bastion"), RoleName: new("nodes")}))(h)
	h.setUserPolicy(policySelection{files: []string{"plan", "teardown"}, keepSids: []string{"OptionalTeardown"}})
	h.requireNoWrites(func() { h.teardown().wantExit(3).wantOutput("created-resources", "DescribeVpcs was denied") })
	h.setUserPolicy(policySelection{
		files: []string{"plan", "teardown"}, keepSids: []string{"Optional"},
		extra: []iamStatement{
			{Effect: "Allow", Action: oneOrMany{"iam:SimulatePrincipalPolicy"}, Resource: oneOrMany{"*"}},
		},
	})
	h.requireNoWrites(func() { h.teardown().wantExit(3).wantOutput("ec2:DeleteVpc", "iam:DeleteRole") })
	must(identity.DeleteUserPolicy(h.ctx, &iam.DeleteUserPolicyInput{UserName: &h.name, PolicyName: new("eksflow")}))(h)

	must(compute.CreateLaunchTemplate(h.ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("eksflow-" + h.name + "-20gib"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{InstanceType: "m5.large"},
		TagSpecifications:  []ec2types.TagSpecification{{ResourceType: "launch-template", Tags: subnet.Tags}},
	}))(h)
	// A node group in another region shows only as an instance profile with EKS's kind of name.
	const elsewhere = "eks-0ac5b3e1-7d2f-4c6a-9b18-3e5f7a9c1d24"
	profile(elsewhere)
	h.teardown().wantExit(6).wantOutput(elsewhere, "another region")
	must(identity.RemoveRoleFromInstanceProfile(h.ctx,
		&iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: new(elsewhere), RoleName: new("nodes")}))(h)

	h.addFault(scenario.Fault{Kind: scenario.LoseReply, Operation: "RemoveRoleFromInstanceProfile", Times: 1})
	require.Empty(t, h.teardown("-o", "json").wantExit(0).decodeRun().Survivors)
	require.Zero(t, h.countNetwork())
	require.Empty(t, h.roleNames())
	require.Empty(t, must(compute.DescribeLaunchTemplates(h.ctx, nil))(h).LaunchTemplates)
	require.Len(t, must(identity.ListInstanceProfiles(h.ctx, nil))(h).InstanceProfiles, 2)
}

func TestTeardownRightAfterACancelFindsAVPCThatIsNotListedYet(t *testing.T) {
	runEarly(t, func(t *testing.T) {
		h := newEmptyAccount(t, scenario.Behavior{EC2Propagation: &scenario.Duration{Duration: 10 * time.Second}})
		h.startWorker()
		h.apply("network: {}\nroleArn: ROLE/cluster")
		eventually(t, "the VPC to be created", func() bool { return len(h.awsCalls("CreateVpc")) > 0 })
		h.eksflow("cancel", h.name).wantExit(0)
		h.teardown("--lock-timeout", "1m").wantExit(0)
		require.Len(t, h.awsCalls("DeleteVpc"), 1)
	})
}

func TestNetworkAndRolesConvergeOnALiveCluster(t *testing.T) {
	h := setupEmptyAccount(t)
	identity := iam.NewFromConfig(h.awsConfig())
	const cluster = "nodeGroups: [{name: web, subnets: [public], scalingConfig: {desiredSize: 1}}]\n"
	const first = cluster + `
network: {zones: [us-west-2a, us-west-2b], nat: perZone}
iam:
  roles:
  - name: app
    serviceAccounts: [shop/app]
    policy: {Version: 2012-10-17, Statement: [{Effect: Allow, Action: "s3:GetObject", Resource: "*"}]}
addons: [{name: vpc-cni}]
`
	h.apply(first, "--dry-run").wantExit(0).wantOutput("by the hour", "2 x NAT gateway", "Create cluster")
	h.apply(first).wantExit(0).wantOutput("matches its file")
	require.Equal(t, [3]int{1, 2, 2}, h.countNetwork())
	var app string
	for _, name := range h.roleNames() {
		if strings.Contains(name, "-app-") {
			app = name
		}
	}
	trust := *must(identity.GetRole(h.ctx, &iam.GetRoleInput{RoleName: &app}))(h).Role.AssumeRolePolicyDocument
	provider := *must(identity.ListOpenIDConnectProviders(h.ctx, nil))(h).OpenIDConnectProviderList[0].Arn
	require.Contains(t, trust, provider[strings.LastIndex(provider, "/")+1:])

	const second = cluster + `
network: {nat: single, tags: {team: shop}}
iam:
  permissionsBoundary: arn:aws:iam::aws:policy/PowerUserAccess
  tags: {team: shop}
  roles: [{name: cni}, {name: app, serviceAccounts: [shop/web]}]
addons:
- name: eks-pod-identity-agent
- {name: vpc-cni, podIdentityAssociations: [{serviceAccount: aws-node, roleArn: cni}]}
`
	h.apply(second, "--prune").wantExit(0).wantOutput("matches its file")
	require.Equal(t, [3]int{1, 1, 1}, h.countNetwork())
	require.Len(t, h.awsCalls("DetachRolePolicy"), 1)
	require.Len(t, h.awsCalls("DeleteRolePolicy"), 1)

	imported := h.eksflow("import", h.name).wantExit(0).wantOutput("nat: single", "roleArn: cni").stdout.String()
	require.NotContains(t, imported, "podIdentities")
	h.requireNoWrites(func() {
		h.eksflow("apply", "-f", h.writeFile("imported.yaml", imported), "--yes", "--prune").wantExit(0).
			wantOutput("Nothing to do")
	})

	third := strings.NewReplacer("single", "none", ", {name: app, serviceAccounts: [shop/web]}", "").Replace(second)
	h.apply(third, "--prune").wantExit(0).wantOutput("matches its file")
	require.Equal(t, [3]int{1, 0, 0}, h.countNetwork())
	require.NotContains(t, h.roleNames(), app)
	require.Empty(t, must(identity.ListOpenIDConnectProviders(h.ctx, nil))(h).OpenIDConnectProviderList)

	require.Empty(t, h.teardown("-o", "json").wantExit(0).decodeRun().Survivors)
	require.Zero(t, h.countNetwork())
	require.Empty(t, h.roleNames())
}
