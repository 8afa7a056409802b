// Package roles reads, writes and deletes the IAM roles and the OIDC provider that eksflow creates for a cluster.
package roles

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// Client works on one cluster's roles.
type Client struct {
	session             *aws.Session
	iam                 *iam.Client
	cluster, clusterARN string
}

// New returns a Client for a cluster, which need not exist.
func New(session *aws.Session, cluster string) Client {
	return Client{session: session, iam: session.IAM(), cluster: cluster, clusterARN: session.ClusterARN(cluster)}
}

// description is that of each of the cluster's roles. IAM lists roles with it, and without their tags.
func (c Client) description() string { return "Created by eksflow for " + c.clusterARN }

// Listing is the account's roles, as IAM lists them.
type Listing []types.Role

// List lists the account's roles.
func (c Client) List(ctx context.Context) (Listing, error) {
	pages := iam.NewListRolesPaginator(c.iam, &iam.ListRolesInput{MaxItems: new(int32(1000))})
	return aws.AllPages(ctx, pages, func(page *iam.ListRolesOutput) []types.Role { return page.Roles })
}

// Trusting returns the ARNs of the roles whose trust policy names a principal.
func (l Listing) Trusting(principal string) (arns []string, _ error) {
	for _, role := range l {
		trust, err := decodeTrust(role)
		if err != nil {
			return nil, err
		}
		if strings.Contains(trust, `"`+principal+`"`) {
			arns = append(arns, awssdk.ToString(role.Arn))
		}
	}
	return arns, nil
}

// Read returns the cluster's roles in a listing, and the roles with the names of some ARNs, whoever created them.
func (c Client) Read(ctx context.Context, listing Listing, arns []string) (found []plan.Role, _ error) {
	named := map[string]bool{}
	for _, role := range listing {
		name := awssdk.ToString(role.RoleName)
		if awssdk.ToString(role.Description) == c.description() || c.HasDefaultName(name) {
			named[name] = false
		}
	}
	for _, arn := range arns {
		_, name := plan.SplitRoleARN(arn)
		for _, role := range listing {
			if strings.EqualFold(awssdk.ToString(role.RoleName), name) {
				name = *role.RoleName
			}
		}
		named[name] = true
	}
	for _, name := range spec.SortedKeys(named) {
		role, err := c.Get(ctx, name)
		if err != nil {
			return nil, err
		}
		if role != nil && (role.Owned || named[name]) {
			found = append(found, *role)
		}
	}
	return found, nil
}

// HasDefaultName reports whether a role's name starts like those that eksflow gives this cluster's roles.
func (c Client) HasDefaultName(name string) bool {
	example := spec.RoleName(api.Cluster{Name: c.cluster, Region: c.session.Region()}, api.Role{Name: "?"})
	prefix, _, _ := strings.Cut(example, "?")
	return strings.HasPrefix(name, prefix)
}

// IsOwned reports whether a role exists and has eksflow's tags for the cluster. It needs only iam:GetRole.
func (c Client) IsOwned(ctx context.Context, name string) (bool, error) {
	out, err := c.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if err != nil || out.Role == nil {
		return false, aws.IgnoreAnyNotFound(err)
	}
	return plan.IsCreatedFor(c.clusterARN, tagMap(out.Role.Tags)), nil
}

// Get returns a role, or nil if there is none.
func (c Client) Get(ctx context.Context, name string) (*plan.Role, error) {
	out, err := c.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if err != nil {
		return nil, aws.IgnoreAnyNotFound(err)
	}
	trust, err := decodeTrust(*out.Role)
	if err != nil {
		return nil, err
	}
	role := c.roleOf(*out.Role, trust)
	if role.Owned {
		err = c.readPolicies(ctx, role)
	}
	return role, aws.IgnoreAnyNotFound(err)
}

func (c Client) roleOf(described types.Role, trust string) *plan.Role {
	role := &plan.Role{
		ARN: awssdk.ToString(described.Arn), RoleName: awssdk.ToString(described.RoleName),
		Tags: tagMap(described.Tags), Inline: map[string]json.RawMessage{},
	}
	role.Owned = plan.IsCreatedFor(c.clusterARN, role.Tags)
	if boundary := described.PermissionsBoundary; boundary != nil {
		role.Boundary = awssdk.ToString(boundary.PermissionsBoundaryArn)
	}
	var own bool
	role.Trust, role.Issuer, own = plan.ParseTrust(trust, c.clusterARN)
	role.ForeignTrust = !own
	return role
}

func (c Client) readPolicies(ctx context.Context, role *plan.Role) (err error) {
	attached := iam.NewListAttachedRolePoliciesPaginator(c.iam,
		&iam.ListAttachedRolePoliciesInput{RoleName: &role.RoleName})
	role.Attached, err = aws.AllPages(ctx, attached, func(page *iam.ListAttachedRolePoliciesOutput) (arns []string) {
		for _, policy := range page.AttachedPolicies {
			arns = append(arns, awssdk.ToString(policy.PolicyArn))
		}
		return arns
	})
	if err != nil {
		return err
	}
	slices.Sort(role.Attached)
	inline := iam.NewListRolePoliciesPaginator(c.iam, &iam.ListRolePoliciesInput{RoleName: &role.RoleName})
	names, err := aws.AllPages(ctx, inline, func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames })
	for _, name := range names {
		if name != plan.FilePolicy && name != plan.CNIIPv6Policy {
			role.ForeignInline = append(role.ForeignInline, name)
			continue
		}
		out, err := c.iam.GetRolePolicy(ctx, &iam.GetRolePolicyInput{RoleName: &role.RoleName, PolicyName: &name})
		if err != nil {
			return err
		}
		document, err := url.PathUnescape(awssdk.ToString(out.PolicyDocument))
		if err != nil {
			return fmt.Errorf("read policy %s of role %s: %w", name, role.RoleName, err)
		}
		if json.Valid([]byte(document)) {
			role.Inline[name] = json.RawMessage(document)
		}
	}
	return err
}

// decodeTrust returns a role's trust policy, without the URL encoding in which IAM returns documents.
func decodeTrust(role types.Role) (string, error) {
	trust, err := url.PathUnescape(awssdk.ToString(role.AssumeRolePolicyDocument))
	if err != nil {
		return "", fmt.Errorf("read the trust policy of role %s: %w", awssdk.ToString(role.RoleName), err)
	}
	return trust, nil
}

func tagMap(tags []types.Tag) map[string]string {
	byKey := map[string]string{}
	for _, tag := range tags {
		byKey[awssdk.ToString(tag.Key)] = awssdk.ToString(tag.Value)
	}
	return byKey
}

func tagList(tags map[string]string) (list []types.Tag) {
	for _, key := range spec.SortedKeys(tags) {
		list = append(list, types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}
