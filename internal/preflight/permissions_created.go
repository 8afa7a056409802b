package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

// ec2Permissions has, for each part of a network, its type in an ARN and the actions that create and delete it.
var ec2Permissions = map[api.AWSResourceKind]struct {
	arnType, create string
	// finish are made on the part once it exists.
	finish, remove []string
}{
	api.AWSVPC: {"vpc", "ec2:CreateVpc", []string{"ec2:ModifyVpcAttribute"}, []string{"ec2:DeleteVpc"}},
	api.AWSInternetGateway: {
		"internet-gateway", "ec2:CreateInternetGateway", []string{"ec2:AttachInternetGateway"},
		[]string{"ec2:DetachInternetGateway", "ec2:DeleteInternetGateway"},
	},
	api.AWSSubnet: {
		"subnet", "ec2:CreateSubnet", []string{"ec2:ModifySubnetAttribute"}, []string{"ec2:DeleteSubnet"},
	},
	api.AWSAddress:    {"elastic-ip", "ec2:AllocateAddress", nil, []string{"ec2:ReleaseAddress"}},
	api.AWSNATGateway: {"natgateway", "ec2:CreateNatGateway", nil, []string{"ec2:DeleteNatGateway"}},
	api.AWSRouteTable: {
		"route-table", "ec2:CreateRouteTable", []string{"ec2:CreateRoute", "ec2:AssociateRouteTable"},
		[]string{"ec2:DeleteRouteTable"},
	},
}

// checkCreatedAction is checkAction for the network, the roles and the provider.
func (a *awsChecker) checkCreatedAction(ctx context.Context) (known bool) {
	return withIntent(ctx, a.action, a.putNetworkPart, plan.PutVPC, plan.PutInternetGateway, plan.PutSubnet,
		plan.PutAddress, plan.PutNATGateway, plan.PutRouteTable) ||
		withIntent(ctx, a.action, a.deleteNetworkParts, plan.DeleteNATGateways, teardown.DeleteSubnets,
			teardown.DeleteVPC) ||
		withIntent(ctx, a.action, a.putRole, plan.PutRole, plan.PutIRSARole, plan.NarrowRole) ||
		withIntent(ctx, a.action, a.deleteRole, plan.DeleteRole) ||
		withIntent(ctx, a.action, a.putProvider, plan.PutOIDCProvider) ||
		withIntent(ctx, a.action, a.deleteProvider, plan.DeleteOIDCProvider) ||
		plan.DeleteDuplicates.Is(a.action)
}

// simulateOnCreated checks actions on a resource with its tags. Without them, a statement about any other tag would
// leave the simulator with no verdict.
func (a *awsChecker) simulateOnCreated(ctx context.Context, resource, id string, actions ...string) {
	if len(actions) > 0 {
		a.simulate(ctx, aws.Permission{Actions: actions, Resource: resource, Tags: a.tagsOf(id, nil)})
	}
}

// simulateWithTags is simulateOnCreated for actions that also send tags.
func (a *awsChecker) simulateWithTags(ctx context.Context, p aws.Permission, id string, sent map[string]string) {
	p.Tags, p.RequestTags, p.TagKeys = a.tagsOf(id, sent), sent, spec.SortedKeys(sent)
	a.simulate(ctx, p)
}

// tagsOf returns the tags of the network part, role or provider with an ID, or ifNew if there is none.
func (a *awsChecker) tagsOf(id string, ifNew map[string]string) map[string]string {
	if part := a.Network.ByID(id); part != nil {
		return part.Tags
	}
	for _, role := range a.IAM.Roles {
		if role.ARN == id {
			return role.Tags
		}
	}
	for _, provider := range a.IAM.Providers {
		if provider.ARN == id {
			return provider.Tags
		}
	}
	return ifNew
}

func (a *awsChecker) putNetworkPart(ctx context.Context, part plan.NetworkIntent) {
	needs := ec2Permissions[part.Kind]
	resource := a.regionalARN("ec2", needs.arnType+"/*")
	if id := a.Plan.NetworkIDs[part.Name]; id != "" {
		a.simulateOnCreated(ctx, resource, id, needs.finish...)
		return
	}
	actions := slices.Concat([]string{needs.create}, needs.finish)
	a.simulateWithTags(ctx, aws.Permission{Actions: actions, Resource: resource}, "", part.Tags)
}

func (a *awsChecker) deleteNetworkParts(ctx context.Context, removal plan.NetworkRemoval) {
	for _, part := range removal.Parts {
		needs := ec2Permissions[part.Kind]
		a.simulateOnCreated(ctx, a.regionalARN("ec2", needs.arnType+"/*"), part.ID, needs.remove...)
	}
}

func (a *awsChecker) putRole(ctx context.Context, role plan.RoleIntent) {
	actions := []string{"iam:TagRole"}
	if !plan.NarrowRole.Is(a.action) {
		actions = append(actions, "iam:CreateRole")
	}
	for action, needed := range map[string]int{
		"iam:AttachRolePolicy": len(role.Attach), "iam:PutRolePolicy": len(role.Inline),
		"iam:DetachRolePolicy": len(role.Detach), "iam:DeleteRolePolicy": len(role.DropInline),
	} {
		if needed > 0 {
			actions = append(actions, action)
		}
	}
	a.simulateWithTags(ctx,
		aws.Permission{Actions: plan.SortedUnique(actions), Resource: role.ARN, Boundary: role.Boundary},
		role.ARN, role.Tags)
}

// roleDeleteActions has the action that takes each kind of thing off a role, or deletes the role.
var roleDeleteActions = map[api.AWSResourceKind]string{
	api.AWSRole: "iam:DeleteRole", api.AWSAttachment: "iam:DetachRolePolicy", api.AWSRolePolicy: "iam:DeleteRolePolicy",
}

func (a *awsChecker) deleteRole(ctx context.Context, arn string) {
	var actions []string
	for _, deletion := range a.action.Deletes.Objects {
		actions = appendUnique(actions, roleDeleteActions[api.AWSResourceKind(deletion.Kind)])
	}
	a.simulateOnCreated(ctx, arn, arn, actions...)
}

func (a *awsChecker) putProvider(ctx context.Context, tags map[string]string) {
	// The issuer may not exist yet.
	issuer := "oidc.eks." + a.Cluster.AWS.Region() + ".amazonaws.com/id/*"
	a.simulateWithTags(ctx, aws.Permission{
		Actions:  []string{"iam:CreateOpenIDConnectProvider", "iam:TagOpenIDConnectProvider"},
		Resource: plan.ProviderARN(a.Plan.Cluster.ARN, issuer),
	}, "", tags)
}

func (a *awsChecker) deleteProvider(ctx context.Context, arn string) {
	a.simulateOnCreated(ctx, arn, arn, "iam:DeleteOpenIDConnectProvider")
}

// TeardownPermissions adds a finding for each permission that a teardown needs for the network and the roles, and the
// worker lacks. Those steps come last, when the cluster is already gone.
func TeardownPermissions(ctx context.Context, request PermissionsRequest) error {
	a := newAWSChecker(request)
	for _, a.action = range request.Plan.Actions {
		a.checkCreatedAction(ctx)
	}
	if a.err == nil {
		addPermissionFindings(request, a.findings(request.DryRun))
	}
	return a.err
}
