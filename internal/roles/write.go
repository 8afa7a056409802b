package roles

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// Put creates a role, or makes one of eksflow's match. issuer is needed only if it trusts service accounts.
func (c Client) Put(ctx context.Context, want plan.RoleIntent, issuer string) error {
	path, name := plan.SplitRoleARN(want.ARN)
	trust := want.Trust.Document(c.clusterARN, issuer)
	have, err := c.Get(ctx, name)
	switch {
	case err != nil:
		return err
	case have == nil:
		in := &iam.CreateRoleInput{
			RoleName: &name, Path: &path, AssumeRolePolicyDocument: &trust, Description: new(c.description()),
			Tags: tagList(want.Tags),
		}
		if want.Boundary != "" {
			in.PermissionsBoundary = &want.Boundary
		}
		if _, err := c.iam.CreateRole(ctx, in); err != nil {
			return err
		}
		return c.grant(ctx, want, plan.Role{RoleName: name})
	case !have.Owned:
		return problem.New(problem.Refused,
			"%s has been made by something else since the plan; run again to plan from there", have.ARN)
	}
	if want.Boundary != "" && want.Boundary != have.Boundary {
		in := &iam.PutRolePermissionsBoundaryInput{RoleName: &name, PermissionsBoundary: &want.Boundary}
		if _, err := c.iam.PutRolePermissionsBoundary(ctx, in); err != nil {
			return err
		}
	}
	if have.ForeignTrust || have.Trust.Document(c.clusterARN, have.Issuer) != trust {
		in := &iam.UpdateAssumeRolePolicyInput{RoleName: &name, PolicyDocument: &trust}
		if _, err := c.iam.UpdateAssumeRolePolicy(ctx, in); err != nil {
			return err
		}
	}
	// The tags record which policies are eksflow's, so they change after a detach and before an attach.
	if err := c.revoke(ctx, *have, want.Detach, want.DropInline); err != nil {
		return err
	}
	if len(plan.DiffTags(want.Tags, have.Tags)) > 0 {
		if _, err := c.iam.TagRole(ctx, &iam.TagRoleInput{RoleName: &name, Tags: tagList(want.Tags)}); err != nil {
			return err
		}
	}
	return c.grant(ctx, want, *have)
}

func (c Client) grant(ctx context.Context, want plan.RoleIntent, have plan.Role) error {
	for _, arn := range want.Attach {
		if slices.Contains(have.Attached, arn) {
			continue
		}
		in := &iam.AttachRolePolicyInput{RoleName: &have.RoleName, PolicyArn: &arn}
		if _, err := c.iam.AttachRolePolicy(ctx, in); err != nil {
			return err
		}
	}
	for _, name := range spec.SortedKeys(want.Inline) {
		if len(plan.PolicyDiff(name, have.Inline[name], want.Inline[name])) == 0 {
			continue
		}
		in := &iam.PutRolePolicyInput{
			RoleName: &have.RoleName, PolicyName: &name, PolicyDocument: new(string(want.Inline[name])),
		}
		if _, err := c.iam.PutRolePolicy(ctx, in); err != nil {
			return err
		}
	}
	return nil
}

// revoke takes some managed and inline policies off a role, if it has them.
func (c Client) revoke(ctx context.Context, role plan.Role, attached, inline []string) error {
	for _, arn := range attached {
		if !slices.Contains(role.Attached, arn) {
			continue
		}
		in := &iam.DetachRolePolicyInput{RoleName: &role.RoleName, PolicyArn: &arn}
		if _, err := c.iam.DetachRolePolicy(ctx, in); aws.IgnoreAnyNotFound(err) != nil {
			return err
		}
	}
	for _, name := range inline {
		if role.Inline[name] == nil {
			continue
		}
		in := &iam.DeleteRolePolicyInput{RoleName: &role.RoleName, PolicyName: &name}
		if _, err := c.iam.DeleteRolePolicy(ctx, in); aws.IgnoreAnyNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Delete deletes a role with its policies and the cluster's instance profiles. It returns why not, if the role has
// gained a user or anything else since the plan.
func (c Client) Delete(ctx context.Context, arn string) (kept string, _ error) {
	_, name := plan.SplitRoleARN(arn)
	role, err := c.Get(ctx, name)
	if err != nil || role == nil || !role.Owned {
		return "", err
	}
	// Another cluster's nodes would show as an instance profile by now.
	if err := c.ReadUsers(ctx, role, nil); err != nil {
		return "", err
	}
	if reason := role.ReasonToKeep(); reason != "" {
		return reason, nil
	}
	// This cluster's node groups took their instance profiles with them.
	if i := slices.IndexFunc(role.Profiles, func(p plan.InstanceProfile) bool { return p.Untagged }); i >= 0 {
		return "it is still in instance profile " + role.Profiles[i].Name +
			", so a node group in another region may use it", nil
	}
	for _, deletion := range role.Deletions() {
		if !guard.Names(ctx, deletion.ResourceRef) {
			return "it has gained " + deletion.String() + " since the plan; run again", nil
		}
	}
	for _, profile := range role.Profiles {
		if err := c.deleteProfile(ctx, profile.Name, name); err != nil {
			return "", err
		}
	}
	if err := c.revoke(ctx, *role, role.Attached, spec.SortedKeys(role.Inline)); err != nil {
		return "", err
	}
	_, err = c.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: &name})
	return "", aws.IgnoreAnyNotFound(err)
}

// profileTag on a role names the instance profile that is being deleted. Once the role is out of it, nothing else would
// lead a later attempt there.
const profileTag = spec.TagPrefix + "deleting-profile"

func (c Client) deleteProfile(ctx context.Context, profile, role string) error {
	out, err := c.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &profile})
	if err != nil {
		return aws.IgnoreAnyNotFound(err)
	}
	if len(out.InstanceProfile.Roles) > 0 {
		tags := tagList(map[string]string{spec.ClusterTag: c.clusterARN, profileTag: profile})
		if _, err := c.iam.TagRole(ctx, &iam.TagRoleInput{RoleName: &role, Tags: tags}); err != nil {
			return err
		}
		in := &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &profile, RoleName: &role}
		if _, err := c.iam.RemoveRoleFromInstanceProfile(ctx, in); aws.IgnoreAnyNotFound(err) != nil {
			return err
		}
	}
	_, err = c.iam.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &profile})
	return aws.IgnoreAnyNotFound(err)
}
