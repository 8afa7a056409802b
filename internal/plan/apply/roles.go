package apply

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const checkNameTaken = "name-taken"

// fileRole is a role of the file, with its ARN.
type fileRole struct {
	api.Role
	arn string
}

// RoleARNs returns the ARN of each role that a file may create, by its name in the file.
func RoleARNs(file api.Cluster, clusterARN string) map[string]string {
	cluster, _ := arn.Parse(clusterARN) // It comes from AWS.
	arns := map[string]string{}
	for _, role := range spec.Roles(file) {
		arns[role.Name], _ = spec.RoleARN(file, cluster.AccountID, cluster.Partition, role.Name)
	}
	return arns
}

// resolveRoles replaces the role names in the file with ARNs, and sets the roles to create. A field that is left out
// gets its built-in role, unless its resource exists with another.
func (a *planner) resolveRoles() {
	if a.Spec.IAM == nil {
		return
	}
	roles, arns := spec.Roles(a.Spec), RoleARNs(a.Spec, a.Cluster.ARN)
	named := map[string]bool{}
	for _, field := range spec.RoleFields(&a.Spec) {
		if *field.Value == "" && field.Default != "" {
			has := a.liveRoleOf(field)
			if role := a.live.IAM.Role(has); has == "" || has == arns[field.Default] ||
				role != nil && role.Owned && role.Tags[plan.NameTag] == field.Default {
				*field.Value = field.Default
			}
		}
		if name := *field.Value; spec.IsRoleName(name) {
			named[name] = true
			*field.Value = arns[name]
		}
	}
	for i, role := range roles {
		if i < len(a.Spec.IAM.Roles) || named[role.Name] {
			a.roles = append(a.roles, fileRole{role, arns[role.Name]})
		}
	}
}

// planRoles plans the file's roles and its OIDC provider. It must run after all that uses or stops using a role.
func (a *planner) planRoles() {
	if a.Spec.IAM == nil {
		return
	}
	uses := a.finalRoleUses()
	for _, role := range a.roles {
		needs := a.needsOf(role.Role, role.arn, uses)
		want := plan.RoleIntent{
			ARN: role.arn, Boundary: a.Spec.IAM.PermissionsBoundary, Trust: needs.trust, Inline: needs.inline,
			Attach: plan.SortedUnique(slices.Concat(needs.managed, role.PolicyARNs)),
			Tags:   plan.CreatedTags(a.Cluster.ARN, role.Name, a.Spec.IAM.Tags),
		}
		if spec.IsGiven(role.Policy) {
			want.Inline[plan.FilePolicy] = role.Policy
		}
		a.needsProvider = a.needsProvider || len(want.Trust.ServiceAccounts) > 0
		a.planRole(role, want)
	}
	a.planProvider()
}

func (a *planner) planRole(role fileRole, want plan.RoleIntent) {
	path, name := plan.SplitRoleARN(role.arn)
	target := api.Resource{Kind: api.ResourceRole, Name: name}
	switch have := a.live.IAM.Role(role.arn); {
	case have == nil:
		a.widenRole(target, "Create ", want, plan.Role{})
	case !have.Owned:
		a.Findingf(api.SeverityBlocker, checkNameTaken, target.String(),
			"give role "+role.Name+" another roleName in iam.roles, or name the existing role by its ARN",
			"%s exists, and eksflow did not create it for this cluster", have.ARN)
	case have.ARN != role.arn:
		a.Findingf(api.SeverityBlocker, checkImmutable, target.String(), "put the old iam.path and roleName back",
			"IAM cannot change %s to %s%s", have.ARN, path, name)
	default:
		a.narrowRole(target, want, *have, a.widenRole(target, "Change ", want, *have))
	}
}

// widenRole gives a role what it lacks, and takes nothing away. It returns the trust that the role then has.
func (a *planner) widenRole(target api.Resource, verb string, want plan.RoleIntent, have plan.Role) plan.Trust {
	if a.live.Exists {
		want.Trust = want.Trust.With(have.Trust)
	}
	var fields []api.FieldChange
	irsa := len(want.Trust.ServiceAccounts) > 0
	switch from, to := have.Trust.String(), want.Trust.String(); {
	case have.ForeignTrust:
		fields = append(fields, api.FieldChange{Path: "trust", From: "a policy that somebody has edited", To: to})
	case from != to:
		fields = append(fields, api.FieldChange{Path: "trust", From: from, To: to})
	case irsa && have.Issuer != a.live.Issuer:
		fields = append(fields, api.FieldChange{Path: "trusted issuer", From: have.Issuer, To: "this cluster's"})
	}
	if want.Boundary != "" && want.Boundary != have.Boundary {
		fields = append(fields, api.FieldChange{Path: "permissionsBoundary", From: have.Boundary, To: want.Boundary})
	}
	for _, policy := range without(want.Attach, have.Attached) {
		fields = append(fields, api.FieldChange{Path: "policyArns", To: policy})
	}
	for _, name := range spec.SortedKeys(want.Inline) {
		fields = append(fields, plan.PolicyDiff("policy", have.Inline[name], want.Inline[name])...)
	}
	fields = append(fields, plan.DiffTags(a.Spec.IAM.Tags, have.Tags)...)
	want.Tags = withPolicyRecord(want.Tags, slices.Concat(want.Attach, have.OwnPolicies()))
	if len(fields) == 0 {
		fields = plan.DiffTags(want.Tags, have.Tags)
	}
	kind := plan.PutRole
	if irsa {
		kind = plan.PutIRSARole
	}
	if len(fields) > 0 {
		a.Add(kind.New(target, want,
			plan.WithFields(api.Change{Title: verb + target.String()}, fields, plan.MaxFields)))
	}
	return want.Trust
}

// narrowRole takes from a role what eksflow gave it and it no longer needs. Other people's policies stay.
func (a *planner) narrowRole(target api.Resource, want plan.RoleIntent, have plan.Role, widened plan.Trust) {
	want.Detach = without(have.OwnPolicies(), want.Attach)
	want.DropInline = without(spec.SortedKeys(have.Inline), spec.SortedKeys(want.Inline))
	want.Tags = withPolicyRecord(want.Tags, want.Attach)
	change := api.Change{Title: "Take from " + target.String() + " what it no longer needs"}
	if from, to := widened.String(), want.Trust.String(); from != to {
		change.Fields = []api.FieldChange{{Path: "trust", From: from, To: to}}
	}
	deletions := plan.PolicyDeletions(target.Name, want.Detach, want.DropInline)
	if len(deletions)+len(change.Fields) > 0 {
		a.Add(plan.WithDeletes(plan.NarrowRole.New(target, want, change), plan.NewDeletes(deletions)))
	}
}

func withPolicyRecord(tags map[string]string, policies []string) map[string]string {
	tags = maps.Clone(tags)
	tags[plan.PoliciesTag] = plan.PolicyRecord(policies)
	return tags
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

// wantsProvider reports whether the file has eksflow create the OIDC provider.
func (a *planner) wantsProvider() bool { return ptr.Deref(a.Spec.IAM.OIDCProvider, a.needsProvider) }

func (a *planner) planProvider() {
	target := api.Resource{Kind: api.ResourceOIDCProvider}
	have := a.live.IAM.Provider(a.live.Issuer)
	tags := plan.CreatedTags(a.Cluster.ARN, "oidc-provider", a.Spec.IAM.Tags)
	switch {
	case !a.wantsProvider():
		if a.needsProvider && have == nil {
			a.Findingf(api.SeverityBlocker, checkReference, "iam.oidcProvider", "remove it, or set it to true",
				"it is false, but a role has service accounts, and the cluster has no OIDC provider")
		}
	case have == nil:
		a.Add(plan.PutOIDCProvider.New(target, tags, api.Change{Title: "Create the cluster's OIDC provider"}))
	case !have.Owned:
		a.Findingf(api.SeverityBlocker, checkNameTaken, "the OIDC provider",
			"set iam.oidcProvider to false; roles then trust the existing one",
			"%s exists, and eksflow did not create it", have.ARN)
	default:
		if fields := plan.DiffTags(a.Spec.IAM.Tags, have.Tags); len(fields) > 0 {
			a.Add(plan.PutOIDCProvider.New(target, tags,
				plan.WithFields(api.Change{Title: "Tag " + target.String()}, fields, plan.MaxFields)))
		}
	}
}
