package sandbox_test

import (
	"cmp"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/stretchr/testify/require"
)

const emptyTrust = `{"Version":"2012-10-17","Statement":[]}`

func TestARoleWithPoliciesOrProfilesCannotBeDeleted(t *testing.T) {
	a := newEmptyAccount(t)
	ctx, name, attached := a.ctx, new("node"), new(managedPolicy+"AmazonEKSWorkerNodePolicy")
	a.createRole(*name, "ec2", "AmazonEKSWorkerNodePolicy")
	deleteRole := func() error { return failure(a.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: name})) }
	requireAPIError(t, deleteRole(), "DeleteConflict", "detach")
	must(a.iam.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: name, PolicyArn: attached}))(t)

	must(a.iam.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: name, PolicyName: name, PolicyDocument: new(
		`{"Version":"2012-10-17","Statement":{"Effect":"Allow","NotAction":"iam:*","Resource":"*"}}`)}))(t)
	requireAPIError(t, deleteRole(), "DeleteConflict", "delete policies")
	must(a.iam.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: name, PolicyName: name}))(t)

	must(a.iam.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: name}))(t)
	must(a.iam.AddRoleToInstanceProfile(ctx,
		&iam.AddRoleToInstanceProfileInput{InstanceProfileName: name, RoleName: name}))(t)
	requireAPIError(t, deleteRole(), "DeleteConflict", "instance profile")
	must(a.iam.RemoveRoleFromInstanceProfile(ctx,
		&iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: name, RoleName: name}))(t)
	require.NoError(t, deleteRole())
}

func TestIAMRefusesWhatIsUnknownOrMalformed(t *testing.T) {
	a := newEmptyAccount(t)
	unknown := new(managedPolicy + "AmazonEKSMistypedPolicy")
	a.createRole("web", "ec2")
	requireAPIError(t, failure(a.iam.AttachRolePolicy(a.ctx,
		&iam.AttachRolePolicyInput{RoleName: new("web"), PolicyArn: unknown})), "NoSuchEntity", *unknown)
	requireAPIError(t, failure(a.iam.DeleteOpenIDConnectProvider(a.ctx, &iam.DeleteOpenIDConnectProviderInput{
		OpenIDConnectProviderArn: new("arn:aws:iam::" + a.id + ":oidc-provider/example.com"),
	})), "NoSuchEntity", "")
	for code, inputs := range map[string][]iam.CreateRoleInput{
		"NoSuchEntity":            {{PermissionsBoundary: unknown}},
		"MalformedPolicyDocument": {{AssumeRolePolicyDocument: new("{")}},
		"ValidationError": {
			{RoleName: new(strings.Repeat("x", 65))}, {Path: new("/team")}, {Description: new("shop’s")},
			{Tags: []iamtypes.Tag{{Key: new("teams"), Value: new("a,b")}}},
		},
	} {
		for _, in := range inputs {
			in.RoleName = cmp.Or(in.RoleName, new("new"))
			in.AssumeRolePolicyDocument = cmp.Or(in.AssumeRolePolicyDocument, new(emptyTrust))
			requireAPIError(t, failure(a.iam.CreateRole(a.ctx, &in)), code, "")
		}
	}
}

func TestPolicyDocumentsAreURLEncoded(t *testing.T) {
	a := newEmptyAccount(t)
	const trust = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"AWS":"*"},` +
		`"Action":"sts:AssumeRole","Condition":{"StringEquals":{"sts:ExternalId":"100% <a&b>"}}}]}`
	name := new("web")
	must(a.iam.CreateRole(a.ctx, &iam.CreateRoleInput{RoleName: name, AssumeRolePolicyDocument: new(trust)}))(t)
	listed := must(a.iam.ListRoles(a.ctx, nil))(t).Roles[0]
	described := must(a.iam.GetRole(a.ctx, &iam.GetRoleInput{RoleName: name}))(t).Role
	for _, document := range []*string{listed.AssumeRolePolicyDocument, described.AssumeRolePolicyDocument} {
		require.JSONEq(t, trust, must(url.PathUnescape(*document))(t))
	}
}

func TestPoliciesSeeResourcesAndTheirTags(t *testing.T) {
	a := newEmptyAccount(t)
	ctx, limited := a.ctx, a.addUser("limited")
	must(a.iam.PutUserPolicy(ctx, &iam.PutUserPolicyInput{UserName: new("limited"), PolicyName: new("own"),
		PolicyDocument: new(`{"Version":"2012-10-17","Statement":[
{"Effect":"Allow","Action":["ec2:Create*","iam:CreateRole","iam:TagRole"],
 "Resource":["arn:*:ec2:*:vpc/*","arn:*:ec2:*:subnet/*","arn:*:iam::*:role/team/*"],
 "Condition":{"StringEquals":{"aws:RequestTag/team":"shop"},"ForAllValues:StringLike":{"aws:TagKeys":"te*"}}},
{"Effect":"Allow","Action":["ec2:CreateSubnet","ec2:DeleteVpc","iam:DeleteRole"],"Resource":"*",
 "Condition":{"StringEquals":{"aws:ResourceTag/team":"shop"}}},
{"Effect":"Allow","Action":"iam:AttachRolePolicy","Resource":"arn:*:iam::*:role/team/*",
 "Condition":{"ArnNotLike":{"iam:PolicyARN":"*Administrator*"}}}]}`)}))(t)
	compute, roles := ec2.NewFromConfig(limited), iam.NewFromConfig(limited)

	createVPC := &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")}
	requireAPIError(t, failure(compute.CreateVpc(ctx, createVPC)), "UnauthorizedOperation", "ec2:CreateVpc")
	createVPC.TagSpecifications = ec2Tag(ec2types.ResourceTypeVpc, "team", "shop")
	own, theirs := must(compute.CreateVpc(ctx, createVPC))(t).Vpc.VpcId, a.createVPC()
	requireAPIError(t, failure(compute.CreateSubnet(ctx, &ec2.CreateSubnetInput{
		VpcId: theirs, CidrBlock: new("10.0.0.0/24"),
		TagSpecifications: ec2Tag(ec2types.ResourceTypeSubnet, "team", "shop"),
	})), "UnauthorizedOperation", *theirs)
	requireAPIError(t, failure(compute.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: theirs})),
		"UnauthorizedOperation", *theirs)
	must(compute.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: own}))(t)

	createRole := &iam.CreateRoleInput{
		RoleName: new("web"), AssumeRolePolicyDocument: new(emptyTrust),
		Tags: []iamtypes.Tag{{Key: new("team"), Value: new("shop")}},
	}
	requireAPIError(t, failure(roles.CreateRole(ctx, createRole)), "AccessDenied", "role/web")
	createRole.Path = new("/team/")
	must(roles.CreateRole(ctx, createRole))(t)
	requireAPIError(t, failure(roles.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{
		RoleName: new("web"), PolicyArn: new(managedPolicy + "AdministratorAccess"),
	})), "AccessDenied", "role/team/web")
	a.createRole("theirs", "ec2")
	requireAPIError(t, failure(roles.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: new("theirs")})),
		"AccessDenied", "")
	require.NoError(t, failure(roles.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: new("web")})))

	must(a.iam.DeleteUserPolicy(ctx, &iam.DeleteUserPolicyInput{UserName: new("limited"), PolicyName: new("own")}))(t)
	require.NoError(t, failure(roles.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: new("theirs")})))
}
